"""Tensors that are made from numbers: constants, ranges and random ones."""

import math
from collections.abc import Callable
from typing import Any

import torch

from isaac.torch._aten.table import translates
from isaac.torch._indices import flatten
from isaac.torch._sizes import Shape, Unsupported
from isaac.torch._source import Source
from isaac.torch._values import Tensor, cast, filled, from_formula, literal, operand, typed, undefined, wide


@translates("empty.memory_format empty_strided empty_permuted empty_like new_empty new_empty_strided")
def empty(k: Source, *_: Any) -> Tensor:
    return undefined(k.shape, k.dtype)


@translates("zeros.default zeros_like new_zeros zero _efficientzerotensor")
def zeros(k: Source, *_: Any) -> Tensor:
    return filled(k.shape, k.dtype, 0)


@translates("ones.default ones_like new_ones")
def ones(k: Source, *_: Any) -> Tensor:
    return filled(k.shape, k.dtype, 1)


@translates("full.default full_like new_full scalar_tensor fill")
def full(k: Source, *arguments: Any) -> Tensor:
    return filled(k.shape, k.dtype, arguments[-1])


@translates("arange")
def arange(k: Source, *limits: Any) -> Tensor:
    start, step = limits[0] if len(limits) > 1 else 0, limits[2] if len(limits) > 2 else 1
    dtype = k.dtype
    if any(isinstance(number, float | Tensor) for number in (start, step)):
        # PyTorch computes on the host in f64, where a long range in f32 would drift.
        exact = torch.float64 if dtype.is_floating_point else torch.int64
        first, by = typed(start, exact), typed(step, exact)
        return Tensor(k.shape, dtype, lambda i: cast(dtype, f"{first} + {i.operand} * {by}"))
    return from_formula(k.shape, dtype, lambda i: i * step + start)


def uniform(seed: str, shape: Shape) -> Callable[..., str]:
    """An `f32` in [0, 1) for each element."""
    return lambda *i: f"random({seed}, {flatten(i, shape)})"


def _fraction(k: Source, dtype: torch.dtype) -> Callable[..., str]:
    """In [0, 1), with as many random bits as `dtype` holds, so that rounding can't reach 1."""
    if not dtype.is_floating_point:
        raise Unsupported(f"random numbers of {dtype}")
    high = uniform(k.seed(), k.shape)
    if dtype == torch.float64:
        low = uniform(k.seed(), k.shape)
        return lambda *i: f"(f64({high(*i)}) + f64({low(*i)}) / {1 << 24})"
    steps = round(2 / torch.finfo(dtype).eps)
    return high if dtype == torch.float32 else lambda *i: f"(floor({high(*i)} * {steps}) / {steps})"


def _own_generator(generator: Any) -> None:
    if generator is not None:
        raise Unsupported("a generator")


@translates("rand.default rand_like.default")
def rand(k: Source, *_: Any) -> Tensor:
    return k.let(_fraction(k, k.dtype))


@translates("uniform")
def uniform_between(k: Source, x: Tensor, low: float, high: float, *, generator: Any) -> Tensor:
    _own_generator(generator)
    fraction = _fraction(k, k.dtype)
    return k.let(lambda *i: f"{literal(low, k.dtype)} + {fraction(*i)} * {literal(high - low, k.dtype)}")


@translates("randn.default randn_like.default normal_functional")
def normal(k: Source, x: Any, mean: float = 0, spread: float = 1, *, generator: Any = None) -> Tensor:
    _own_generator(generator)
    radius, angle = _fraction(k, wide(k.dtype)), _fraction(k, wide(k.dtype))
    turn, mean_text, scale = (literal(number, k.dtype) for number in (2 * math.pi, mean, spread))
    return k.let(lambda *i: f"{mean_text} + {scale} * sqrt(-2 * log1p(-{radius(*i)})) * cos({turn} * {angle(*i)})")


@translates("bernoulli.default bernoulli.p bernoulli.Tensor")
def bernoulli(k: Source, x: Tensor, chance: Any = None, *, generator: Any) -> Tensor:
    _own_generator(generator)
    draw, chance = uniform(k.seed(), k.shape), x if chance is None else chance
    return k.let(lambda *i: cast(k.dtype, f"{draw(*i)} < {operand(chance, torch.float32, i)}"), rounds=False)


@translates("native_dropout")
def dropout(k: Source, x: Tensor, chance: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False or chance == 0:
        return x, filled(x.shape, torch.bool, True)
    draw, scale = uniform(k.seed(), x.shape), literal(0 if chance == 1 else 1 / (1 - chance), k.dtype)
    kept = k.let(lambda *i: f"{draw(*i)} >= {literal(chance, torch.float32)}", dtype=torch.bool, label="kept")
    return k.let(lambda *i: f"{x(*i)} * {kept(*i)} * {scale}"), kept
