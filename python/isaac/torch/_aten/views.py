"""Views, which are only subscripts."""

import itertools
from typing import Any

import torch

from isaac.torch._aten.table import replaced, translates
from isaac.torch._indices import Index, flatten, unflatten, where
from isaac.torch._sizes import Size, Unsupported, at_most, product, size_of, wrapped
from isaac.torch._source import Source
from isaac.torch._values import Tensor, element


@translates("view.default _unsafe_view _reshape_alias squeeze unsqueeze alias detach lift_fresh")
def reshape(k: Source, x: Tensor, *_: Any) -> Tensor:
    return x.reshape(k.shape)


@translates("expand")
def expand(k: Source, x: Tensor, *_: Any) -> Tensor:
    return x if x.shape == k.shape else x.view(k.shape, lambda *i: i)


@translates("permute")
def permute(k: Source, x: Tensor, dims: list[int]) -> Tensor:
    order = list(map(x.axis, dims))
    return x.view([x.shape[d] for d in order], lambda *i: [i[order.index(d)] for d in range(x.rank)])


@translates("transpose.int t")
def transpose(k: Source, x: Tensor, first: int = 0, second: int = -1) -> Tensor:
    swap = {x.axis(first): x.axis(second), x.axis(second): x.axis(first)}
    return permute(k, x, [swap.get(d, d) for d in range(x.rank)])


def narrow(x: Tensor, dim: int, start: Size, length: Size, step: Size = 1) -> Tensor:
    return x.view(replaced(x.shape, dim, length), lambda *i: replaced(i, dim, i[dim] * step + start))


@translates("slice.Tensor")
def slice_(k: Source, x: Tensor, dim: int, start: Size | None, end: Size | None, step: Size) -> Tensor:
    dim = x.axis(dim)
    return x if x.shape == k.shape else narrow(x, dim, wrapped(start or 0, x.shape[dim]), k.shape[dim], step)


@translates("select.int")
def select(k: Source, x: Tensor, dim: int, position: Size) -> Tensor:
    dim = x.axis(dim)
    position = wrapped(position, x.shape[dim])
    return x.view(replaced(x.shape, dim), lambda *i: [*i[:dim], position, *i[dim:]])


@translates("split.Tensor split_with_sizes unsafe_split unsafe_split_with_sizes")
def split(k: Source, x: Tensor, sizes: Any, dim: int) -> list[Tensor]:
    dim = x.axis(dim)
    lengths = [shape[dim] for shape, _ in k.operation.results]
    starts = itertools.accumulate(lengths, initial=0)
    return [narrow(x, dim, start, length) for start, length in zip(starts, lengths, strict=False)]


@translates("unbind.int")
def unbind(k: Source, x: Tensor, dim: int) -> list[Tensor]:
    return [select(k, x, dim, position) for position in range(len(k.operation.results))]


@translates("diagonal.default")
def diagonal(k: Source, x: Tensor, offset: int, first: int, second: int) -> Tensor:
    def subscripts(*i: Index) -> list[Index]:
        along, others = {x.axis(first): i[-1] + max(-offset, 0), x.axis(second): i[-1] + max(offset, 0)}, iter(i)
        return [along[d] if d in along else next(others) for d in range(x.rank)]

    return x.view(k.shape, subscripts)


@translates("unfold")
def unfold(k: Source, x: Tensor, dim: int, size: int, step: int) -> Tensor:
    dim = x.axis(dim)
    return x.view(k.shape, lambda *i: replaced(i[:-1], dim, i[dim] * step + i[-1]))


def _order_in_memory(k: Source, x: Tensor) -> list[int]:
    """The dimensions of the operation's first argument, which must fill its storage, from the outermost."""
    traced = k.operation.arguments[0]
    order = list(traced.dim_order())
    sizes = [x.shape[d] for d in order]
    is_dense = all(
        size == 1 or size_of(traced.stride(order[n])) == product(sizes[n + 1 :]) for n, size in enumerate(sizes)
    )
    if not is_dense or size_of(traced.untyped_storage().nbytes()) != product([*sizes, x.dtype.itemsize]):
        raise Unsupported("strides over a part of a storage")
    return order


@translates("as_strided")
def as_strided(k: Source, x: Tensor, shape: Any, strides: list[Size], offset: Size | None) -> Tensor:
    if x.name in k.parameters:
        raise Unsupported("strides over an input, which may lie anywhere in its storage")
    order = _order_in_memory(k, x)

    def subscripts(*i: Index) -> list[Index]:
        position = sum((index * stride for index, stride in zip(i, strides, strict=True)), Index.of(offset or 0))
        parts = unflatten(position, [x.shape[d] for d in order])
        return [parts[order.index(d)] for d in range(x.rank)]

    return x.view(k.shape, subscripts)


@translates("as_strided_scatter")
def as_strided_scatter(k: Source, x: Tensor, new: Tensor, _: Any, strides: list[Size], offset: Size | None) -> Tensor:
    order = _order_in_memory(k, x)
    dims = [d for d in range(new.rank) if new.shape[d] != 1]
    dims = sorted(dims, key=lambda d: sum(at_most(strides[d], other) for other in strides))
    spans = [*(strides[d] * new.shape[d] for d in dims[1:]), 1]
    if not all(at_most(span, strides[d]) for d, span in zip(dims, spans, strict=False)):
        raise Unsupported("strides that may overlap")

    def body(*i: Index) -> str:
        rest = flatten([i[d] for d in order], [x.shape[d] for d in order]) - (offset or 0)
        at, conditions = [Index()] * new.rank, []
        for d in dims:
            at[d], rest = divmod(rest, strides[d])
            conditions += at[d].inside(new.shape[d])
        return where(conditions + rest.inside(1), new(*at), x(*i))

    return k.let(body, rounds=False)


@translates("view_as_real")
def view_as_real(k: Source, x: Tensor) -> Tensor:
    return Tensor(k.shape, k.dtype, lambda *i: where([f"{i[-1]} == 0"], f"real({x(*i[:-1])})", f"imag({x(*i[:-1])})"))


@translates("view_as_complex")
def view_as_complex(k: Source, x: Tensor) -> Tensor:
    return Tensor(k.shape, k.dtype, lambda *i: f"complex({x(*i, 0)}, {x(*i, 1)})")


@translates("view.dtype")
def view_as_type(k: Source, x: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype.itemsize != x.dtype.itemsize or any(each.is_complex or each == torch.bool for each in (dtype, x.dtype)):
        raise Unsupported(f"{x.dtype} viewed as {dtype}")
    old, new = element(x.dtype), element(dtype)
    return Tensor(x.shape, dtype, lambda *i: f"from_bits({new}, to_bits({old}, {x(*i)}))")
