"""Reads at positions that other tensors hold."""

from collections.abc import Sequence
from typing import Any

import torch

from isaac.torch._aten.reductions import over
from isaac.torch._aten.table import replaced, translates
from isaac.torch._indices import Index, where
from isaac.torch._sizes import Shape, Size, Unsupported, text
from isaac.torch._source import Source
from isaac.torch._values import Tensor, filled, typed, wide


def checked(at: Tensor, indices: Sequence[Index], size: Size, wraps: bool = False) -> Index:
    """An element of `at`, as a subscript."""
    if at.formula and (known := at.formula(*at.broadcast(indices))).within(size):
        return known
    position = at(*indices)
    if wraps:
        position = f"where({position} < 0, {position} + {text(size)}, {position})"
    return Index.opaque(f"checked({position}, {text(size)})", size)


def read_at(x: Tensor, subscripts: Sequence[Index]) -> str:
    """A read that checks every position, also along a dimension that has no subscript because its size is 1."""
    unread = [f"{index} == 0" for index, size in zip(subscripts, x.shape, strict=True) if size == 1 and index.terms]
    return where(unread, x(*subscripts), typed(0, x.dtype))


@translates("embedding")
def embedding(k: Source, table: Tensor, at: Tensor, *_: Any) -> Tensor:
    return k.let(lambda *i: read_at(table, [checked(at, i[:-1], table.shape[0]), i[-1]]), rounds=False)


@translates("index_select.default")
def index_select(k: Source, x: Tensor, dim: int, at: Tensor) -> Tensor:
    x = x.reshape(x.shape or [1])
    dim = x.axis(dim)
    return k.let(
        lambda *i: read_at(x, replaced(i, dim, checked(at, [i[dim]], x.shape[dim]))), k.shape or [1], rounds=False
    )


@translates("gather.default")
def gather(k: Source, x: Tensor, dim: int, at: Tensor) -> Tensor:
    x = x.reshape(x.shape or [1])
    dim = x.axis(dim)
    return k.let(lambda *i: read_at(x, replaced(i, dim, checked(at, i, x.shape[dim]))), k.shape or [1], rounds=False)


class Indexing:
    """NumPy's advanced indexing: the tensors of positions broadcast together, and make one block of dimensions."""

    def __init__(self, x: Tensor, tensors: Sequence[Tensor | None]) -> None:
        self.x, self.tensors = x, {d: at for d, at in enumerate(tensors) if at is not None}
        if any(at.dtype in (torch.bool, torch.uint8) for at in self.tensors.values()):
            raise Unsupported("a mask as an index")
        rank = max(at.rank for at in self.tensors.values())
        shapes = [(1,) * (rank - at.rank) + at.shape for at in self.tensors.values()]
        block = [next((size for size in sizes if size != 1), 1) for sizes in zip(*shapes, strict=True)]
        first, others = min(self.tensors), [d for d in range(x.rank) if d not in self.tensors]
        start = first if max(self.tensors) - first < len(self.tensors) else 0
        self.block = slice(start, start + rank)
        self.shape: Shape = (*(x.shape[d] for d in others[:start]), *block, *(x.shape[d] for d in others[start:]))
        #: Which dimension of the result each of the other dimensions of `x` becomes.
        self.plain = {d: n if n < start else n + rank for n, d in enumerate(others)}

    def subscripts(self, *i: Index) -> list[Index]:
        return [
            i[self.plain[d]] if d in self.plain else checked(self.tensors[d], i[self.block], size, wraps=True)
            for d, size in enumerate(self.x.shape)
        ]


@translates("index.Tensor _unsafe_index.Tensor")
def index(k: Source, x: Tensor, tensors: list[Tensor | None]) -> Tensor:
    indexing = Indexing(x, tensors)
    return k.let(lambda *i: read_at(x, indexing.subscripts(*i)), rounds=False)


@translates("nll_loss_forward nll_loss2d_forward")
def negative_log_likelihood(
    k: Source, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: Size
) -> list[Tensor]:
    x = x.reshape([1, *x.shape]) if x.rank == 1 else x
    shape, dtype = replaced(x.shape, 1), wide(x.dtype)
    weight = weight or filled(x.shape[1:2], dtype, 1)

    def counted(formula: str, *i: Index) -> str:
        label = checked(target, i, x.shape[1])
        term = formula.format(x=read_at(x, [i[0], label, *i[1:]]), weight=weight(label))
        return where([f"{target(*i)} != {text(ignored)}"], term, "0")

    loss = k.let(lambda *i: counted("-{x} * {weight}", *i), shape, dtype, label="loss")
    if reduction == 0 and k.shape:
        return [loss, filled((), dtype, 0)]
    dims = range(len(shape))
    count = over(k, "sum", shape, dims, lambda *i: counted("{weight}", *i), dtype, "count").reshape(())
    return [over(k, "sum", shape, dims, loss, k.dtype, then=f"{{}} / {count()}" if reduction == 1 else "{}"), count]
