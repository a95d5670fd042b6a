"""Copies, which put elements in other places and compute nothing."""

import itertools
from collections.abc import Callable
from typing import Any

from isaac.torch._aten.table import replaced, translates
from isaac.torch._indices import Index, where
from isaac.torch._sizes import Size, product, text, wrapped
from isaac.torch._source import Source
from isaac.torch._values import Tensor, cast, converted, filled, typed


@translates("clone lift_fresh_copy _to_copy prims::convert_element_type")
def clone(k: Source, x: Tensor, *_: Any) -> Tensor:
    return x if x.dtype == k.dtype else k.let(lambda *i: cast(k.dtype, x(*i)), label="cast", rounds=False)


@translates("copy.default")
def copy(k: Source, old: Tensor, new: Any, *_: Any) -> Tensor:
    if not isinstance(new, Tensor):
        return filled(k.shape, k.dtype, new)
    value = converted(new, k.dtype)
    return value if value.shape == k.shape else value.view(k.shape, lambda *i: i)


@translates("cat.default")
def cat(k: Source, tensors: list[Tensor], dim: int) -> Tensor:
    parts = [converted(x, k.dtype) for x in tensors if product(x.shape) != 0]
    dim = parts[0].axis(dim)
    starts = list(itertools.accumulate((x.shape[dim] for x in parts), initial=0))

    # Halving keeps the expression shallow however many parts there are.
    def pick(i: tuple[Index, ...], first: int, end: int) -> str:
        if end - first == 1:
            return parts[first](*replaced(i, dim, i[dim] - starts[first]))
        middle = (first + end) // 2
        return where([i[dim].below(starts[middle])], pick(i, first, middle), pick(i, middle, end))

    return parts[0] if len(parts) == 1 else k.let(lambda *i: pick(i, 0, len(parts)), rounds=False)


def _margins(x: Tensor, padding: list[Size]) -> list[Size]:
    """What comes before each dimension."""
    return [0] * (x.rank - len(padding) // 2) + list(padding[-2::-2])


@translates("constant_pad_nd")
def pad(k: Source, x: Tensor, padding: list[Size], value: Any) -> Tensor:
    read, margins = k.padded(x, value), _margins(x, padding)
    return k.let(lambda *i: read(*(index - margin for index, margin in zip(i, margins, strict=True))), rounds=False)


def _pad_from_inside(k: Source, x: Tensor, padding: list[Size], formula: str) -> Tensor:
    def subscript(index: Index, margin: Size, size: Size) -> Index:
        index -= margin
        return index if index.within(size) else Index.opaque(formula.format(i=index, last=text(size - 1)), size)

    return k.let(lambda *i: x(*map(subscript, i, _margins(x, padding), x.shape)), rounds=False)


@translates("reflection_pad1d reflection_pad2d reflection_pad3d")
def reflect(k: Source, x: Tensor, padding: list[Size]) -> Tensor:
    return _pad_from_inside(k, x, padding, "max({last} - abs({last} - abs({i})), 0)")


@translates("replication_pad1d replication_pad2d replication_pad3d")
def replicate(k: Source, x: Tensor, padding: list[Size]) -> Tensor:
    return _pad_from_inside(k, x, padding, "min(max({i}, 0), {last})")


@translates("flip")
def flip(k: Source, x: Tensor, dims: list[int]) -> Tensor:
    flipped = set(map(x.axis, dims))
    return x.view(x.shape, lambda *i: [-j + (x.shape[d] - 1) if d in flipped else j for d, j in enumerate(i)])


@translates("roll")
def roll(k: Source, x: Tensor, shifts: list[Size], dims: list[int]) -> Tensor:
    if not dims:
        return roll(k, x.reshape([product(x.shape)]), shifts, [0])

    def subscript(d: int, index: Index) -> Index:
        shift = sum(by for by, dim in zip(shifts, dims, strict=True) if x.axis(dim) == d)
        return divmod(index - shift, x.shape[d])[1] if shift != 0 else index

    return k.let(lambda *i: x(*map(subscript, range(x.rank), i)), x.shape, rounds=False)


@translates("repeat")
def repeat(k: Source, x: Tensor, counts: list[Size]) -> Tensor:
    return x.view(k.shape, lambda *i: [divmod(j, n)[1] for j, n in zip(i[len(i) - x.rank :], x.shape, strict=True)])


def _triangle(k: Source, x: Tensor, keeps: Callable[[Index, Index], str]) -> Tensor:
    return k.let(lambda *i: where([keeps(*i[-2:])], x(*i), typed(0, x.dtype)), rounds=False)


@translates("tril")
def tril(k: Source, x: Tensor, offset: Size) -> Tensor:
    return _triangle(k, x, lambda i, j: f"{j} <= {i + offset}")


@translates("triu")
def triu(k: Source, x: Tensor, offset: Size) -> Tensor:
    return _triangle(k, x, lambda i, j: f"{j} >= {i + offset}")


@translates("slice_scatter")
def slice_scatter(k: Source, x: Tensor, new: Tensor, dim: int, start: Size | None, end: Any, step: Size) -> Tensor:
    dim, new = x.axis(dim), converted(new, x.dtype)
    start = wrapped(start or 0, x.shape[dim])
    if new.shape == x.shape or product(new.shape) == 0:
        return new if new.shape == x.shape else x
    if k.operation.is_in_place:
        return k.scatter(x, lambda *i: replaced(i, dim, i[dim] * step + start), "=", new)

    def body(*i: Index) -> str:
        position, phase = divmod(i[dim] - start, step)
        conditions = position.inside(new.shape[dim]) + ([] if step == 1 else [f"{phase} == 0"])
        return where(conditions, new(*replaced(i, dim, position)), x(*i))

    return k.let(body, rounds=False)


@translates("select_scatter")
def select_scatter(k: Source, x: Tensor, new: Tensor, dim: int, position: Size) -> Tensor:
    return slice_scatter(k, x, new.reshape(replaced(x.shape, x.axis(dim), 1)), dim, position, None, 1)


@translates("diagonal_scatter")
def diagonal_scatter(k: Source, x: Tensor, new: Tensor, offset: int, first: int, second: int) -> Tensor:
    row, column, read = x.axis(first), x.axis(second), k.padded(converted(new, x.dtype))

    def body(*i: Index) -> str:
        others = [index for d, index in enumerate(i) if d not in (row, column)]
        return where([f"{i[column]} == {i[row] + offset}"], read(*others, i[row if offset >= 0 else column]), x(*i))

    return k.let(body, rounds=False)
