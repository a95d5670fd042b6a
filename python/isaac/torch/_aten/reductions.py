"""Reductions, scans and ranks."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from isaac.torch._aten.table import replaced, translates
from isaac.torch._indices import Index, reduce
from isaac.torch._sizes import Size, Unsupported, product, text
from isaac.torch._source import Source
from isaac.torch._values import Tensor, cast, converted, literal, wide


def axes(x: Tensor, dims: int | Sequence[int] | None) -> list[int]:
    """No dimensions mean all."""
    return (
        sorted(map(x.axis, [dims] if isinstance(dims, int) else dims))
        if x.rank and dims not in (None, [], ())
        else list(range(x.rank))
    )


def over(
    k: Source,
    kind: str,
    shape: Sequence[Size],
    dims: Sequence[int],
    term: Callable[..., str],
    dtype: torch.dtype,
    label: str = "",
    then: str = "{}",
) -> Tensor:
    """Reduces `term`, which takes an index for each dimension of `shape`. The result keeps `dims`, with the size 1."""

    def body(*outer: Index) -> str:
        def inner(*indices: Index) -> str:
            chosen = dict(zip(dims, indices, strict=True))
            return term(*(chosen.get(d, index) for d, index in enumerate(outer)))

        return then.format(reduce(kind, [shape[d] for d in dims], inner, split=not kind.startswith("arg")))

    return k.let(body, [1 if d in dims else size for d, size in enumerate(shape)], dtype, label=label)


def _plain(kind: str, k: Source, x: Tensor, dims: Any = None, *_: Any) -> Tensor:
    then = "bool({})" if k.dtype == torch.bool else "{}"
    return over(k, kind, x.shape, axes(x, dims), converted(x, k.dtype), k.dtype, then=then)


for _kind, _names in {
    "sum": "sum.default sum.dim_IntList",
    "prod": "prod.default prod.dim_int",
    "mean": "mean.default mean.dim",
    "max": "amax max.default",
    "min": "amin min.default",
}.items():
    translates(_names)(functools.partial(_plain, _kind))


@translates("logsumexp.default")
def log_sum_exp(k: Source, x: Tensor, dims: list[int], *_: Any) -> Tensor:
    if k.dtype.is_complex:
        raise Unsupported("complex numbers")
    return _plain("logsumexp", k, x, dims)


def _truth(kind: str, k: Source, x: Tensor, dims: Any = None, *_: Any) -> Tensor:
    return over(k, kind, x.shape, [] if dims == [] else axes(x, dims), converted(x, torch.bool), torch.bool)


def _position(kind: str, k: Source, x: Tensor, dim: int | None, *_: Any) -> Tensor:
    if dim is None or x.rank == 0:
        x, dim = x.reshape([product(x.shape)]), 0
    return over(k, "arg" + kind, x.shape, [x.axis(dim)], converted(x, wide(x.dtype)), torch.int64)


def _best(kind: str, k: Source, x: Tensor, dim: int, *_: Any) -> tuple[Tensor, Tensor]:
    return _plain(kind, k, x, dim), _position(kind, k, x, dim)


for _kind in ("any", "all"):
    translates(f"{_kind}.default {_kind}.dim {_kind}.dims")(functools.partial(_truth, _kind))
for _kind in ("max", "min"):
    translates(f"arg{_kind}")(functools.partial(_position, _kind))
    translates(f"{_kind}.dim")(functools.partial(_best, _kind))


def moments(k: Source, x: Tensor, dims: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance, unrounded."""
    dtype = wide(x.dtype)
    mean = over(k, "mean", x.shape, dims, x, dtype, "mean")
    square = "abs({} - {}) ** 2" if dtype.is_complex else "({} - {}) ** 2"
    return mean, over(k, "mean", x.shape, dims, lambda *i: square.format(x(*i), mean(*i)), dtype.to_real(), "variance")


def unbiased(x: Tensor, dims: Sequence[int], correction: Any = 1) -> str:
    """The factor that corrects a variance."""
    dtype = wide(x.dtype).to_real()
    count = cast(dtype, text(product(x.shape[d] for d in dims)))
    return f"({count} / max({count} - {literal(correction, dtype)}, 0))"


@translates("var_mean.correction")
def variance_and_mean(k: Source, x: Tensor, dims: Any, *, correction: Any) -> tuple[Tensor, Tensor]:
    mean, biased = moments(k, x, axes(x, dims))
    factor = unbiased(x, axes(x, dims), 1 if correction is None else correction)
    return k.let(lambda *i: f"{biased(*i)} * {factor}", biased.shape), mean


@translates("var.correction")
def variance(k: Source, x: Tensor, dims: Any, *, correction: Any) -> Tensor:
    return variance_and_mean(k, x, dims, correction=correction)[0]


def _scan(kind: str, k: Source, x: Tensor, dim: int) -> Tensor:
    dim, x = x.axis(dim), converted(x, k.dtype)
    if x.rank == 0:
        return x
    if kind == "logsumexp" and k.dtype.is_complex:
        raise Unsupported("complex numbers")

    def body(*i: Index) -> str:
        result = reduce(
            kind, [x.shape[dim]], lambda j: x(*replaced(i, dim, j)), lambda j: [f"{j} <= {i[dim]}"], split=False
        )
        return cast(k.dtype, result) if k.dtype == torch.bool else result

    return k.let(body)


for _kind, _names in {"sum": "cumsum.default", "prod": "cumprod.default", "logsumexp": "logcumsumexp.default"}.items():
    translates(_names)(functools.partial(_scan, _kind))


def _ranked(k: Source, x: Tensor, dim: int, first: Size, count: Size, descending: bool) -> tuple[Tensor, Tensor]:
    """The values and positions of some ranks. Ties keep their order, and NaN is the largest."""
    x = x.reshape(x.shape or [1])
    dim, key = x.axis(dim), converted(x, wide(x.dtype))
    size, shape = x.shape[dim], replaced(x.shape, dim, count)

    # The ascending order is the descending one of the reversed terms, reversed.
    def turned(index: Index) -> Index:
        return index if descending else -index + (size - 1)

    def position(*i: Index) -> str:
        rank = turned(i[dim] + first)
        found = reduce("argtop", [size], lambda j: f"{rank}, {key(*replaced(i, dim, turned(j)))}", split=False)
        return str(turned(Index.opaque(found)))

    at = k.let(position, shape, torch.int64)
    return k.let(lambda *i: x(*replaced(i, dim, Index.opaque(at(*i), size))), shape, rounds=False), at


@translates("topk")
def top_k(k: Source, x: Tensor, count: Size, dim: int, largest: bool, *_: Any) -> tuple[Tensor, Tensor]:
    return _ranked(k, x, dim, 0, count, largest)


@translates("sort.default sort.stable")
def sort(k: Source, x: Tensor, *options: Any, dim: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    dim, descending = options or (dim, descending)
    return _ranked(k, x, dim, 0, x.shape[dim] if x.rank else 1, descending)


@translates("kthvalue.default")
def kth_value(k: Source, x: Tensor, rank: Size, dim: int, *_: Any) -> tuple[Tensor, Tensor]:
    return _ranked(k, x, dim, rank - 1, 1, False)
