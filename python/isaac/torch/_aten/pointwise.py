"""Elementwise operators, as formulas over their arguments."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from isaac.torch._aten.table import translates
from isaac.torch._indices import Index
from isaac.torch._sizes import Unsupported
from isaac.torch._source import Source
from isaac.torch._values import Tensor, cast, converted, literal, operand, typed

_SAME_NAME = "sqrt rsqrt exp exp2 expm1 log log2 log1p sin cos tan asin acos atan sinh cosh tanh erf sigmoid relu silu"

#: Of the arguments in the result's type.
FORMULAS = {name: name + "({0})" for name in _SAME_NAME.split()} | {
    "neg": "-{0}",
    "mul": "{0} * {1}",
    "div.Tensor div.Scalar": "{0} / {1}",
    "reciprocal": "1 / {0}",
    "remainder": "{0} % {1}",
    "fmod": "where({0} < 0, {0} % -abs({1}), {0} % abs({1}))",
    "floor_divide": "{0} // {1}",
    "maximum clamp_min": "max({0}, {1})",
    "minimum clamp_max": "min({0}, {1})",
    "hardtanh": "min(max({0}, {1}), {2})",
    "atan2": "atan2({0}, {1})",
    "log10": "log({0}) / {ln10}",
    "conj_physical _conj_physical": "conj({0})",
    "bitwise_left_shift __lshift__": "{0} << {1}",
    "bitwise_right_shift __rshift__": "{0} >> {1}",
    "leaky_relu": "where({0} > 0, {0}, {0} * {1})",
    "elu": "where({0} > 0, {0} * {2}, expm1({0} * {3}) * {1} * {2})",
    "hardsigmoid": "min(max({0} + 3, 0), 6) / 6",
    "hardswish": "{0} * min(max({0} + 3, 0), 6) / 6",
    "threshold_backward": "where({1} <= {2}, 0, {0})",
    "silu_backward": "{0} * sigmoid({1}) * (1 + {1} * (1 - sigmoid({1})))",
}

#: For real floats only.
FLOAT_FORMULAS = {
    "acosh": "where({0} > 1e9, log({0}) + {ln2}, log1p({0} - 1 + sqrt({0} - 1) * sqrt({0} + 1)))",
    "asinh": "where({0} < 0, -1, 1) * where(abs({0}) > 1e9, log(abs({0})) + {ln2}, "
    "log1p(abs({0}) + {0} * {0} / (1 + sqrt({0} * {0} + 1))))",
    "atanh": "(log1p({0}) - log1p(-{0})) / 2",
    "hypot": "abs(complex({0}, {1}))",
}

#: For floats, and for integers.
BY_KIND = {
    "floor": ("floor({0})", "{0}"),
    "ceil": ("ceil({0})", "{0}"),
    "round.default": ("round({0})", "{0}"),
    "trunc": ("where({0} < 0, ceil({0}), floor({0}))", "{0}"),
    "fmax": ("where(isnan({0}), {1}, where(isnan({1}), {0}, max({0}, {1})))", "max({0}, {1})"),
    "fmin": ("where(isnan({0}), {1}, where(isnan({1}), {0}, min({0}, {1})))", "min({0}, {1})"),
}

#: For truth values, and for integers.
BITWISE = {
    "and": ("{0} and {1}", "{0} & {1}"),
    "or": ("{0} or {1}", "{0} | {1}"),
    "xor": ("{0} != {1}", "{0} ^ {1}"),
    "not": ("not {0}", "-1 - {0}"),
}

COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

_CONSTANTS = {"ln2": math.log(2), "ln10": math.log(10), "half": 0.5**0.5, "normal": (2 * math.pi) ** -0.5}
_CONSTANTS["cubic"] = 0.044715
_GELU_ARGUMENT = "({normal} * 2 * ({x} + {cubic} * {x} ** 3))"


def _is_float(dtype: torch.dtype) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


def apply(k: Source, formula: str, *arguments: Any) -> Tensor:
    dtype = k.dtype
    constants = {name: literal(value, dtype) for name, value in _CONSTANTS.items() if f"{{{name}}}" in formula}

    def body(*i: Index) -> str:
        result = formula.format(*(operand(value, dtype, i) for value in arguments), **constants)
        return cast(dtype, result) if dtype == torch.bool else result

    return k.let(body, rounds=not k.operation.may_stay_wide)


def _test(k: Source, formula: str, dtype: torch.dtype, *arguments: Any) -> Tensor:
    """A truth value, from arguments that are rounded to `dtype`."""
    reads: list[Callable[..., str]] = [
        converted(value, dtype) if isinstance(value, Tensor) else functools.partial(_number, value, dtype)
        for value in arguments
    ]
    return k.let(lambda *i: formula.format(*(read(*i) for read in reads)), dtype=torch.bool)


def _number(value: Any, dtype: torch.dtype, *_: Index) -> str:
    return typed(value, dtype) if dtype.is_floating_point and dtype.itemsize < 4 else literal(value, dtype)


def _formula(formula: str, k: Source, *arguments: Any) -> Tensor:
    return apply(k, formula, *arguments)


def _float_formula(formula: str, k: Source, *arguments: Any) -> Tensor:
    if k.dtype.is_complex:
        raise Unsupported("complex numbers")
    return apply(k, formula, *arguments)


def _by_kind(formulas: tuple[str, str], k: Source, *arguments: Any) -> Tensor:
    return apply(k, formulas[0] if _is_float(k.dtype) else formulas[1], *arguments)


def _bitwise(formulas: tuple[str, str], k: Source, *arguments: Any) -> Tensor:
    return _test(k, formulas[0], k.dtype, *arguments) if k.dtype == torch.bool else apply(k, formulas[1], *arguments)


def _compare(sign: str, k: Source, a: Any, b: Any) -> Tensor:
    _, common = elementwise_dtypes(*k.operation.arguments, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT)
    return _test(k, f"{{0}} {sign} {{1}}", common, a, b)


_TABLES: list[tuple[Callable[..., Tensor], dict[str, Any]]] = [
    (_formula, FORMULAS),
    (_float_formula, FLOAT_FORMULAS),
    (_by_kind, BY_KIND),
    (_bitwise, {f"bitwise_{name} logical_{name}": formulas for name, formulas in BITWISE.items()}),
    (_compare, {f"{name}.Tensor {name}.Scalar": sign for name, sign in COMPARISONS.items()}),
]
for _translation, _table in _TABLES:
    for _names, _entry in _table.items():
        translates(_names)(functools.partial(_translation, _entry))


@translates("add.Tensor add.Scalar")
def add(k: Source, a: Any, b: Any, scale: Any = 1, *, alpha: Any = 1) -> Tensor:
    return _scaled(k, "+", a, b, alpha if scale == 1 else scale)


@translates("sub.Tensor sub.Scalar")
def subtract(k: Source, a: Any, b: Any, scale: Any = 1, *, alpha: Any = 1) -> Tensor:
    return _scaled(k, "-", a, b, alpha if scale == 1 else scale)


def _scaled(k: Source, sign: str, a: Any, b: Any, scale: Any) -> Tensor:
    return apply(k, f"{{0}} {sign} {{1}}" + ("" if scale == 1 else " * {2}"), a, b, scale)


@translates("div.Tensor_mode div.Scalar_mode")
def divide(k: Source, a: Any, b: Any, *, rounding_mode: str | None) -> Tensor:
    if rounding_mode != "trunc":
        return apply(k, "{0} // {1}" if rounding_mode else "{0} / {1}", a, b)
    if _is_float(k.dtype):
        return apply(k, BY_KIND["trunc"][0].replace("{0}", cast(k.dtype, "{0} / {1}")), a, b)
    return apply(k, "{0} // {1} + ({0} % {1} != 0 and ({0} < 0) != ({1} < 0))", a, b)


@translates("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def power(k: Source, base: Any, exponent: Any) -> Tensor:
    if isinstance(exponent, int | float):
        if exponent in (0.5, -0.5):
            return apply(k, "sqrt({0})" if exponent > 0 else "rsqrt({0})", base)
        if exponent in range(64):
            return apply(k, f"{{0}} ** {int(exponent)}", base)
    if not _is_float(k.dtype):
        raise Unsupported("an integer to a varying power")
    return apply(k, "{0} ** {1}", base, exponent)


@translates("clamp")
def clamp(k: Source, x: Tensor, least: Any, most: Any) -> Tensor:
    formula = "{0}" if least is None else "max({0}, {1})"
    return apply(k, formula if most is None else f"min({formula}, {{2}})", x, least or 0, most or 0)


@translates("where.self")
def choose(k: Source, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    condition, a, b = converted(condition, torch.bool), converted(a, k.dtype), converted(b, k.dtype)
    return k.let(lambda *i: f"where({condition(*i)}, {a(*i)}, {b(*i)})", rounds=not k.operation.may_stay_wide)


@translates("abs.default")
def absolute(k: Source, x: Tensor) -> Tensor:
    return k.let(lambda *i: f"abs({x(*i)})") if x.dtype != torch.bool else x


@translates("sign")
def sign(k: Source, x: Tensor) -> Tensor:
    return apply(k, cast(k.dtype, "({0} > 0) - ({0} < 0)"), x)


@translates("angle")
def angle(k: Source, x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        return k.let(lambda *i: f"atan2(imag({x(*i)}), real({x(*i)}))")
    return apply(k, "where(isnan({0}), {0}, where({0} < 0, {1}, 0))", x, math.pi)


@translates("complex")
def from_parts(k: Source, real: Tensor, imaginary: Tensor) -> Tensor:
    return k.let(lambda *i: f"complex({real(*i)}, {imaginary(*i)})")


@translates("polar")
def polar(k: Source, size: Tensor, turn: Tensor) -> Tensor:
    return k.let(lambda *i: f"complex({size(*i)} * cos({turn(*i)}), {size(*i)} * sin({turn(*i)}))")


@translates("isnan.default")
def is_nan(k: Source, x: Tensor) -> Tensor:
    return _test(k, "isnan({0})" if _is_float(x.dtype) else "false", x.dtype, x)


@translates("isinf.default")
def is_infinite(k: Source, x: Tensor) -> Tensor:
    formula = "abs(real({0})) == inf or abs(imag({0})) == inf" if x.dtype.is_complex else "abs({0}) == inf"
    return _test(k, formula if _is_float(x.dtype) else "false", x.dtype, x)


_IS_NEGATIVE = "(to_bits(f32, {0}) >> 31 != 0)"


@translates("signbit")
def sign_bit(k: Source, x: Tensor) -> Tensor:
    return _test(k, _IS_NEGATIVE, x.dtype, x)


@translates("copysign.Tensor copysign.Scalar")
def copy_sign(k: Source, x: Tensor, other: Any) -> Tensor:
    return apply(k, f"where({_IS_NEGATIVE}, -abs({{1}}), abs({{1}}))", other, x)


@translates("round.decimals")
def round_to(k: Source, x: Tensor, *, decimals: int) -> Tensor:
    return apply(k, "round({0} * {1}) / {1}" if decimals >= 0 else "round({0} / {1}) * {1}", x, 10 ** abs(decimals))


@translates("gelu")
def gelu(k: Source, x: Tensor, *, approximate: str) -> Tensor:
    inner = _GELU_ARGUMENT.replace("{x}", "{0}")
    return apply(k, "gelu({0})" if approximate == "none" else f"{{0}} / 2 * (1 + tanh{inner})", x)


@translates("gelu_backward")
def gelu_backward(k: Source, gradient: Tensor, x: Tensor, *, approximate: str) -> Tensor:
    if approximate == "none":
        return apply(k, "{0} * ((1 + erf({1} * {half})) / 2 + {1} * {normal} * exp({1} * {1} / -2))", gradient, x)
    tanh = "tanh" + _GELU_ARGUMENT.replace("{x}", "{1}")
    slope = f"{{1}} * (1 - {tanh} ** 2) * {{normal}} * (1 + 3 * {{cubic}} * {{1}} ** 2)"
    return apply(k, f"{{0}} * ((1 + {tanh}) / 2 + {slope})", gradient, x)
