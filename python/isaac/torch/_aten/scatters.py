"""Writes at positions that other tensors hold: scatters into an input, and else keyed reductions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from isaac.torch._aten.gathers import Indexing, checked, read_at
from isaac.torch._aten.table import replaced, translates
from isaac.torch._indices import Index, flatten, reduce, unflatten, where
from isaac.torch._sizes import Shape, Size, Unsupported, product, text
from isaac.torch._source import Source
from isaac.torch._values import Tensor, cast, converted, filled, literal, wide

_KINDS = {"add": "sum", "multiply": "prod", "amax": "max", "amin": "min"}
_COMBINED = {"sum": "{} + {}", "mean": "{} + {}", "prod": "{} * {}", "max": "max({}, {})", "min": "min({}, {})"}


@dataclass
class Points:
    """The places in a tensor that an operator writes."""

    shape: Shape
    subscripts: Callable[..., Sequence[Index]]
    #: For each of the tensor's dimensions whose subscript is just one of the points' indices, which one.
    plain: dict[int, int]

    @property
    def keyed(self) -> list[int]:
        return [axis for axis in range(len(self.shape)) if axis not in self.plain.values()]

    def point(self, element: Sequence[Index], keyed: Sequence[Index]) -> list[Index]:
        indices = {axis: element[d] for d, axis in self.plain.items()} | dict(zip(self.keyed, keyed, strict=True))
        return [indices[axis] for axis in range(len(self.shape))]

    def covers(self, element: Sequence[Index]) -> list[str]:
        return [test for d, axis in self.plain.items() for test in element[d].inside(self.shape[axis])]

    def reduce(self, kind: str, element: Sequence[Index], term: Callable[..., str]) -> str:
        """Over the points that name this element, where it `covers` it."""

        def names_it(*keyed: Index) -> list[str]:
            at = self.subscripts(*self.point(element, keyed))
            return [f"{at[d]} == {index}" for d, index in enumerate(element) if d not in self.plain]

        sizes = [self.shape[axis] for axis in self.keyed]
        return reduce(kind, sizes, lambda *keyed: term(*self.point(element, keyed)), names_it)


def write(k: Source, x: Tensor, points: Points, values: Any, kind: str | None, keeps_old: bool = True) -> Tensor:
    """`x` with `values` at the points. A `kind` of reduction combines them, and the old value if it `keeps_old`."""
    if product(points.shape) == 0:
        return x
    new = converted(values, x.dtype) if isinstance(values, Tensor) else filled((), x.dtype, values)
    kind = _KINDS.get(kind or "", kind)
    if k.operation.is_in_place and x.name and (kind is None or (kind == "sum" and keeps_old and x.dtype != torch.bool)):
        return k.scatter(x, points.subscripts, "+=" if kind else "=", new.view(points.shape, lambda *i: i))
    if kind is None:
        return _assign(k, x, points, new)

    def over_points(kind: str, term: Callable[..., str], dtype: torch.dtype, label: str) -> Tensor:
        def body(*i: Index) -> str:
            return where(points.covers(i), points.reduce(kind, i, term), "0")

        return k.let(body, x.shape, dtype, label=label)

    total = over_points("sum" if kind == "mean" else kind, new, wide(x.dtype), kind)
    count = over_points("sum", lambda *_: "i32(1)", torch.int32, "count")

    def combined(*i: Index) -> str:
        result = _COMBINED[kind].format(x(*i), total(*i)) if keeps_old else total(*i)
        if kind == "mean":
            result = f"({result}) {'/' if x.dtype.is_floating_point else '//'} ({count(*i)} + {int(keeps_old)})"
        result = where(points.covers(i) if keeps_old else [f"{count(*i)} > 0"], result, x(*i))
        return cast(x.dtype, result) if x.dtype == torch.bool else result

    return k.let(combined, x.shape)


def _assign(k: Source, x: Tensor, points: Points, new: Tensor) -> Tensor:
    sizes = [points.shape[axis] for axis in points.keyed]

    def number(*point: Index) -> str:
        return f"i64({flatten([point[axis] for axis in points.keyed], sizes)})"

    def last(*i: Index) -> str:
        return where(points.covers(i), points.reduce("max", i, number), "-1")

    winner = k.let(last, x.shape, torch.int64, label="last")

    def body(*i: Index) -> str:
        chosen = Index.opaque(winner(*i))
        conditions = points.covers(i) + chosen.inside(product(sizes))
        return where(conditions, new(*points.point(i, unflatten(chosen, sizes))), x(*i))

    return k.let(body, x.shape, rounds=False)


@translates("index_put.default _unsafe_index_put")
def index_put(k: Source, x: Tensor, tensors: list[Tensor | None], values: Tensor, accumulates: bool) -> Tensor:
    *_, mask = tensors
    if mask and mask.dtype == torch.bool and not any(tensors[:-1]) and product(values.shape) == 1:
        first, value = len(tensors) - 1, converted(values.reshape(()), x.dtype)

        def new(*i: Index) -> str:
            return cast(x.dtype, f"{x(*i)} + {value()}") if accumulates else value()

        return k.let(lambda *i: where([mask(*i[first : first + mask.rank])], new(*i), x(*i)), rounds=False)
    indexing = Indexing(x, tensors)
    values = values.reshape(values.shape[max(values.rank - len(indexing.shape), 0) :])
    points = Points(indexing.shape, indexing.subscripts, indexing.plain)
    return write(k, x, points, values, "sum" if accumulates else None)


def _along(x: Tensor, dim: int, shape: Sequence[Size], at: Tensor, dims: slice, wraps: bool = False) -> Points:
    """Points whose subscript for `dim` is the element of `at` at their indices `dims`."""
    return Points(
        tuple(shape),
        lambda *i: replaced(i, dim, checked(at, i[dims], x.shape[dim], wraps)),
        {d: d for d in range(x.rank) if d != dim},
    )


@translates("scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_reduce.two")
def scatter(
    k: Source,
    x: Tensor,
    dim: int,
    at: Tensor,
    values: Any,
    kind: Any = None,
    *,
    reduce: Any = None,
    include_self: bool = True,
) -> Tensor:
    x, at = x.reshape(x.shape or [1]), at.reshape(at.shape or [1])
    return write(k, x, _along(x, x.axis(dim), at.shape, at, slice(None)), values, kind or reduce, include_self)


@translates("scatter_add.default")
def scatter_add(k: Source, x: Tensor, dim: int, at: Tensor, values: Tensor) -> Tensor:
    return scatter(k, x, dim, at, values, "sum")


def _slices(x: Tensor, dim: int, at: Tensor, wraps: bool = False) -> tuple[Tensor, Points]:
    """`x` with at least one dimension, and the points of the slices that `at` names."""
    x = x.reshape(x.shape or [1])
    dim = x.axis(dim)
    return x, _along(x, dim, replaced(x.shape, dim, product(at.shape)), at, slice(dim, dim + 1), wraps)


@translates("index_copy.default index_reduce.default")
def index_copy(
    k: Source, x: Tensor, dim: int, at: Tensor, values: Any, kind: Any = None, *, include_self: bool = True
) -> Tensor:
    return write(k, *_slices(x, dim, at), values, kind, include_self)


@translates("index_fill.int_Scalar index_fill.int_Tensor")
def index_fill(k: Source, x: Tensor, dim: int, at: Tensor, value: Any) -> Tensor:
    return write(k, *_slices(x, dim, at, wraps=True), value, None)


@translates("index_add.default")
def index_add(k: Source, x: Tensor, dim: int, at: Tensor, values: Tensor, *, alpha: Any) -> Tensor:
    scaled = Tensor(values.shape, values.dtype, lambda *i: f"({values(*i)} * {literal(alpha, values.dtype)})")
    return index_copy(k, x, dim, at, values if alpha == 1 else scaled, "sum")


@translates("masked_scatter")
def masked_scatter(k: Source, x: Tensor, mask: Tensor, values: Tensor) -> Tensor:
    shape, count, values = k.shape, product(k.shape), values.reshape([product(values.shape)])

    def before(n: Index) -> str:
        return reduce(
            "sum", [count], lambda j: f"i64({mask(*unflatten(j, shape))})", lambda j: [f"{j} < {n}"], split=False
        )

    at = k.let(before, [count], torch.int64, label="at")
    return k.let(
        lambda *i: where([mask(*i)], read_at(values, [checked(at, [flatten(i, shape)], values.shape[0])]), x(*i))
    )


@translates("histc")
def histogram(k: Source, x: Tensor, bins: int, least: Any, most: Any) -> Tensor:
    if not all(isinstance(limit, int | float) for limit in (least, most)) or least >= most:
        raise Unsupported("a range that comes from the data")
    low, high, width = (literal(number, x.dtype) for number in (least, most, most - least))

    def bin_of(*i: Index) -> str:
        position = f"i64(({x(*i)} - {low}) * {bins} {'/' if x.dtype.is_floating_point else '//'} {width})"
        return f"where({low} <= {x(*i)} <= {high}, min({position}, {bins - 1}), -1)"

    key = k.let(bin_of, x.shape, torch.int64, label="bin")
    return k.let(
        lambda b: cast(k.dtype, reduce("sum", x.shape, lambda *_: "i32(1)", lambda *i: [f"{key(*i)} == {b}"])),
        rounds=False,
    )


@translates("embedding_dense_backward")
def embedding_backward(k: Source, dy: Tensor, at: Tensor, rows: Size, ignored: Size, by_frequency: bool) -> Tensor:
    def body(v: Index, d: Index) -> str:
        total = reduce(
            "mean" if by_frequency else "sum",
            at.shape,
            lambda *n: dy(*n, d),
            lambda *n: [f"{at(*n)} == {v}"],
            "nopqrstu",
        )
        conditions = [] if ignored == -1 else [f"{v} != {text(ignored)}"]
        if by_frequency:
            conditions.append(reduce("any", at.shape, lambda *_: "true", lambda *n: [f"{at(*n)} == {v}"], "nopqrstu"))
        return where(conditions, total, "0")

    return k.let(body, names="vd", label="embedding_gradient")
