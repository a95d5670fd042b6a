"""Norms and the softmax, with their gradients."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from isaac.torch._aten.reductions import axes, moments, over, unbiased
from isaac.torch._aten.table import translates
from isaac.torch._indices import Index, where
from isaac.torch._sizes import Unsupported, product
from isaac.torch._source import Source
from isaac.torch._values import Tensor, converted, literal, wide


@translates("_softmax")
def softmax(k: Source, x: Tensor, dim: int, *_: Any, is_safe: bool = False) -> Tensor:
    dims, dtype = axes(x, dim), wide(x.dtype)
    best = over(k, "max", x.shape, dims, x, dtype, "best")
    e = k.let(lambda *i: f"exp({x(*i)} - {best(*i)})", dtype=dtype, label="e")
    total = over(k, "sum", x.shape, dims, e, dtype, "total")
    return k.let(lambda *i: where([f"{best(*i)} != -inf"] * is_safe, f"{e(*i)} / {total(*i)}", "0"))


@translates("_safe_softmax")
def safe_softmax(k: Source, x: Tensor, dim: int, *_: Any) -> Tensor:
    return softmax(k, converted(x, k.dtype), dim, is_safe=True)


@translates("_softmax_backward_data")
def softmax_backward(k: Source, dy: Tensor, y: Tensor, dim: int, *_: Any) -> Tensor:
    along = over(k, "sum", y.shape, axes(y, dim), lambda *i: f"{dy(*i)} * {y(*i)}", wide(y.dtype), "along")
    return k.let(lambda *i: f"{y(*i)} * ({dy(*i)} - {along(*i)})")


def _scale(k: Source, variance: Tensor, epsilon: Any) -> Tensor:
    dtype = wide(variance.dtype)
    return k.let(lambda *i: f"rsqrt({variance(*i)} + {literal(epsilon, dtype)})", variance.shape, dtype, label="scale")


def _normal(x: Tensor, mean: Tensor | None, scale: Tensor) -> Callable[..., str]:
    return lambda *i: f"({x(*i)} - {mean(*i)}) * {scale(*i)}" if mean else f"{x(*i)} * {scale(*i)}"


def _weighted(read: Callable[..., str], weight: Tensor | None, bias: Tensor | None = None) -> Callable[..., str]:
    return lambda *i: read(*i) + (f" * {weight(*i)}" if weight else "") + (f" + {bias(*i)}" if bias else "")


def _last(x: Tensor, sizes: Sequence[Any]) -> list[int]:
    return list(range(x.rank - len(sizes), x.rank))


@translates("native_layer_norm")
def layer_norm(k: Source, x: Tensor, sizes: Any, weight: Any, bias: Any, epsilon: Any) -> list[Tensor]:
    mean, variance = moments(k, x, _last(x, sizes))
    scale = _scale(k, variance, epsilon)
    return [k.let(_weighted(_normal(x, mean, scale), weight, bias), label="layer_norm"), mean, scale]


@translates("_fused_rms_norm")
def rms_norm(k: Source, x: Tensor, sizes: Any, weight: Any, epsilon: Any) -> list[Tensor]:
    power = over(k, "mean", x.shape, _last(x, sizes), lambda *i: f"{x(*i)} ** 2", wide(x.dtype), "power")
    scale = _scale(k, power, torch.finfo(wide(x.dtype)).eps if epsilon is None else epsilon)
    return [k.let(_weighted(_normal(x, None, scale), weight), label="rms_norm"), scale]


def _row_gradients(
    k: Source, dy: Tensor, x: Tensor, sizes: Any, mean: Tensor | None, scale: Tensor, weight: Tensor | None
) -> list[Tensor]:
    """Of the input, the weight and the bias."""
    dims, dtype = _last(x, sizes), wide(x.dtype)
    rows, kept = list(range(dims[0])), (*x.shape[: dims[0]], *[1] * len(dims))
    mean, scale = mean and mean.reshape(kept), scale.reshape(kept)
    normal = k.let(_normal(x, mean, scale), x.shape, dtype, label="normal")
    slope = k.let(_weighted(dy, weight), x.shape, dtype, label="slope")
    shift = over(k, "mean", x.shape, dims, slope, dtype, "shift")
    along = over(k, "mean", x.shape, dims, lambda *i: f"{slope(*i)} * {normal(*i)}", dtype, "along")

    def dx(*i: Index) -> str:
        return f"({slope(*i)}{f' - {shift(*i)}' if mean else ''} - {normal(*i)} * {along(*i)}) * {scale(*i)}"

    return [
        k.let(dx, x.shape, x.dtype, label="dx"),
        over(k, "sum", x.shape, rows, lambda *i: f"{dy(*i)} * {normal(*i)}", dtype, "dweight"),
        over(k, "sum", x.shape, rows, dy, dtype, "dbias"),
    ]


@translates("native_layer_norm_backward")
def layer_norm_backward(
    k: Source, dy: Tensor, x: Tensor, sizes: Any, mean: Tensor, scale: Tensor, weight: Any, *_: Any
) -> list[Tensor]:
    return _row_gradients(k, dy, x, sizes, mean, scale, weight)


@translates("_fused_rms_norm_backward")
def rms_norm_backward(k: Source, dy: Tensor, x: Tensor, sizes: Any, scale: Tensor, weight: Any, _: Any) -> list[Tensor]:
    return _row_gradients(k, dy, x, sizes, None, scale, weight)[:2]


def _by_channel(x: Tensor, *vectors: Tensor | None) -> list[Any]:
    return [vector and vector.reshape([1, x.shape[1], *[1] * (x.rank - 2)]) for vector in vectors]


def _all_but_channels(x: Tensor) -> list[int]:
    return [0, *range(2, x.rank)]


@translates("_native_batch_norm_legit_functional native_batch_norm")
def batch_norm(k: Source, x: Tensor, *arguments: Any) -> list[Tensor]:
    """Also gives the new running statistics, if there are any."""
    weight, bias, *running = _by_channel(x, *arguments[:4])
    is_training, momentum, epsilon = arguments[4:]
    if is_training and running[0] and len(k.operation.results) == 3:
        raise Unsupported("statistics that are updated in place")
    mean, variance = moments(k, x, _all_but_channels(x)) if is_training else running
    scale = _scale(k, variance, epsilon)
    results = [k.let(_weighted(_normal(x, mean, scale), weight, bias), label="batch_norm"), mean, scale]
    if not (is_training and running[0]):
        return results + running

    def updated(old: Tensor, new: Callable[..., str]) -> Tensor:
        share = literal(momentum, mean.dtype)
        return k.let(
            lambda *i: f"{old(*i)} * (1 - {share}) + {new(*i)} * {share}", old.shape, old.dtype, label="running"
        )

    correction = unbiased(x, _all_but_channels(x))
    return [*results, updated(running[0], mean), updated(running[1], lambda *i: f"{variance(*i)} * {correction}")]


@translates("_native_batch_norm_legit_no_training")
def frozen_batch_norm(k: Source, x: Tensor, *arguments: Any) -> list[Tensor]:
    return batch_norm(k, x, *arguments[:4], False, *arguments[4:])


@translates("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(k: Source, x: Tensor, weight: Any, bias: Any, *options: Any) -> list[Tensor]:
    return batch_norm(k, x, weight, bias, None, None, *options)


@translates("native_batch_norm_backward")
def batch_norm_backward(k: Source, dy: Tensor, x: Tensor, *arguments: Any) -> list[Tensor]:
    is_training, epsilon, _ = arguments[5:]
    weight, mean, spread = _by_channel(x, arguments[0], *(arguments[3:5] if is_training else arguments[1:3]))
    scale, dims, dtype = spread if is_training else _scale(k, spread, epsilon), _all_but_channels(x), wide(x.dtype)
    normal = k.let(_normal(x, mean, scale), x.shape, dtype, label="normal")
    dweight = over(k, "sum", x.shape, dims, lambda *i: f"{dy(*i)} * {normal(*i)}", dtype, "dweight")
    dbias = over(k, "sum", x.shape, dims, dy, dtype, "dbias")
    share = literal(product(x.shape[d] for d in dims), dtype)

    def slope(*i: Index) -> str:
        through = f" - {dbias(*i)} / {share} - {normal(*i)} * ({dweight(*i)} / {share})"
        return f"({dy(*i)}{through if is_training else ''}) * {scale(*i)}"

    return [k.let(_weighted(slope, weight), x.shape, x.dtype, label="dx"), dweight, dbias]
