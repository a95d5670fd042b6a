"""What a program must give, worked out with NumPy from the language's rules alone.

Each float carries a bound on its rounding error, which is 0 where every order of evaluation is
exact. A program whose result could turn on a rounding is `UndecidedError`, and is not used.
"""

import math
import operator
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np
from programs import kind_of
from reference import TYPES

AXES = 24
REALS = ["bool", "i32", "u32", "i64", "u64", "f32", "f64"]
PACKED = {"f4e2m1": ml_dtypes.float4_e2m1fn, "f8e8m0": ml_dtypes.float8_e8m0fnu}
PRECISION = {"c64": "f32", "c128": "f64"}
ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "max": np.maximum, "min": np.minimum}
COMPARISONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
LOGIC = {"and": np.logical_and, "or": np.logical_or, "not": np.logical_not, "isnan": np.isnan}
INTEGER = {
    "//": np.floor_divide,
    "%": np.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": np.left_shift,
    ">>": np.right_shift,
}
EXACT = {"abs": np.abs, "relu": lambda x: np.maximum(x, 0), "conj": np.conj, "real": np.real, "imag": np.imag}
STEPS = {"floor": np.floor, "ceil": np.ceil, "round": np.rint}
SMOOTH = {
    "exp": np.exp,
    "tanh": np.tanh,
    "sin": np.sin,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: x**-0.5,
    "log": np.log,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2,
}


class UndecidedError(Exception):
    """The language doesn't fix the result, or the program isn't valid."""


def need(condition):
    if not np.all(condition):
        raise UndecidedError


@dataclass(frozen=True)
class Value:
    """An array with an axis for each index in scope. `inside` is false where a read was out of bounds."""

    data: object
    dtype: str
    error: object = 0.0
    inside: object = True
    is_literal: bool = False


def epsilon(dtype):
    return float(ml_dtypes.finfo(TYPES[dtype]).eps)


def load(array, dtype, error=0.0):
    computing = dtype if dtype in REALS or dtype in PRECISION else "i32" if kind_of(dtype) == "int" else "f32"
    holder = {"float": np.float64, "complex": np.complex128}.get(kind_of(dtype), TYPES[computing])
    return Value(np.asarray(array).astype(holder), computing, error)


def rounded(data, dtype, error, slack=0.0):
    """A float result. It is exact if its operands were, `slack` is 0, and f32 holds it."""
    finite = np.isfinite(data)
    need(finite | ((np.asarray(error) == 0) | np.isnan(data)) & (dtype not in PRECISION))
    size = np.where(finite, np.abs(data), 0)
    need(size < 1e30)
    is_exact = (data.astype(np.complex64 if dtype in PRECISION else np.float32) == data) & (error + slack == 0)
    return Value(data, dtype, np.where(is_exact | ~finite, 0, error + slack + epsilon(dtype) * size + 1e-37))


def convert(value, dtype):
    result = load(value.data, dtype, value.error)
    is_rounding = kind_of(dtype) != "int" and kind_of(value.dtype) == "int"
    if is_rounding and dtype != "bool":
        result = rounded(result.data, dtype, 0.0)
        need(np.abs(result.data) < 2**53)
    return replace(result, inside=value.inside)


def join(values, least="bool"):
    def rank(value):
        if value.is_literal:
            return REALS.index("i32" if value.dtype == "i64" else "f32")
        return REALS.index(PRECISION.get(value.dtype, value.dtype))

    dtype = REALS[max(REALS.index(least), *map(rank, values))]
    if dtype == "i32" and all(value.is_literal for value in values):
        dtype = "i64"
    is_signed = any(value.dtype in ("i32", "i64") and not value.is_literal for value in values)
    if dtype == "u32" and is_signed:
        dtype = "i64"
    need(dtype != "u64" or not is_signed)
    need([dtype[0] != "u" or value.data >= 0 for value in values if value.is_literal])
    if any(value.dtype in PRECISION for value in values):
        dtype = "c128" if dtype == "f64" else "c64"
    return dtype, [convert(value, dtype) for value in values]


def cast(value, dtype):
    data, kind, source = value.data, kind_of(dtype), kind_of(value.dtype)
    need(source != "complex" or kind == "complex")
    if kind in ("bool", "int") or dtype.startswith("f8"):
        need(value.error == 0)
    if kind == "int" and source == "float":
        limits = np.iinfo(TYPES[dtype])
        whole = np.clip(np.nan_to_num(np.trunc(data)), limits.min, min(limits.max, 2**62)).astype(limits.dtype)
        data = np.where(data >= limits.max, limits.dtype.type(limits.max), whole)
    if kind in ("bool", "int"):
        return load(np.asarray(data).astype(TYPES[dtype]), dtype)

    limits = ml_dtypes.finfo(TYPES[dtype])
    value = convert(value, "c128" if kind == "complex" else "f64")
    data, is_exact = value.data, value.error == 0
    if dtype.startswith("f8"):
        need(is_exact)
        data = np.clip(data, -float(limits.max), float(limits.max))
    need(is_exact | (np.abs(data) + value.error < float(limits.max) / 2))
    error = value.error + epsilon(dtype) * np.abs(data) + float(limits.smallest_subnormal)
    result = load(data.astype(TYPES[dtype]), dtype, np.where(is_exact, 0, error))
    return replace(result, data=np.where(is_exact, result.data, data))


def choose(condition, first, second):
    dtype, (a, b) = join([first, second])
    data, error, inside = (np.where(condition, getattr(a, f), getattr(b, f)) for f in ("data", "error", "inside"))
    return Value(data, dtype, error, inside)


def apply_smooth(name, x):
    function = SMOOTH[name]
    need(x.dtype not in PRECISION and (name != "sin" or x.error < 0.1))
    need(name not in ("gelu", "silu") or x.data != -np.inf)  # The formula gives NaN, and the limit is 0.
    data = function(x.data)
    error = np.maximum(*(np.abs(function(x.data + sign * x.error) - data) for sign in (-1, 1)))
    need(np.isfinite(error) | (x.error == 0))
    size = np.nan_to_num(np.abs(x.data), posinf=0)
    slack = epsilon(x.dtype) * ((6 + 2 * size) * np.abs(data) + size * (name in ("gelu", "silu", "sin")))
    return rounded(data, x.dtype, np.where(x.error == 0, 0, error), slack + 1e-37)


def apply_float(name, dtype, operands):
    a, b = operands[0], operands[-1]
    if name in SMOOTH:
        return apply_smooth(name, a)
    if name in EXACT:
        is_magnitude = name == "abs" and dtype in PRECISION
        result = dtype if name == "conj" else PRECISION.get(dtype, dtype)
        return rounded(EXACT[name](a.data), result, a.error, 4 * epsilon(dtype) * np.abs(a.data) if is_magnitude else 0)
    if name == "complex":
        need(dtype not in PRECISION)
        return rounded(a.data + 1j * b.data, "c128" if dtype == "f64" else "c64", a.error + b.error)
    size_a, size_b = (np.nan_to_num(np.abs(x.data), posinf=1) for x in (a, b))
    if name == "/":
        need(np.abs(b.data) > 8 * b.error)
        error = (a.error + b.error * size_a / size_b) / size_b * 1.2
        return rounded(a.data / b.data, dtype, error, 4 * epsilon(dtype) * size_a / size_b)
    need(name in ARITHMETIC and (dtype not in PRECISION or name not in ("max", "min")))
    error = a.error * size_b + b.error * size_a + a.error * b.error if name == "*" else a.error + b.error
    data = ARITHMETIC[name](a.data, b.data)
    need(np.isfinite(data) | (a.error + b.error == 0) | (name != "*"))
    slack = 0.0
    if name == "*" and dtype in PRECISION:
        slack = np.where(is_round(a.data, 2**10) & is_round(b.data, 2**10), 0, 2 * epsilon(dtype) * size_a * size_b)
    return rounded(data, dtype, np.where(np.isfinite(data), error, 0), slack)


def is_round(data, limit):
    """Whether sixteenths count it, and fewer than `limit` of them."""
    return (np.round(data * 16) == data * 16) & (np.abs(data) * 16 < limit)


def draw_uniform(seed, position):
    """Philox4x32-10."""
    low = np.uint64(0xFFFFFFFF)
    seed, counter = seed.astype(np.uint64), (position // 4).astype(np.uint64)
    key, state = [seed & low, seed >> 32], [counter & low, counter >> 32, np.uint64(0), np.uint64(0)]
    for _ in range(10):
        first, second = state[0] * 0xD2511F53, state[2] * 0xCD9E8D57
        state = [second >> 32 ^ state[1] ^ key[0], second & low, first >> 32 ^ state[3] ^ key[1], first & low]
        key = [(key[0] + 0x9E3779B9) & low, (key[1] + 0xBB67AE85) & low]
    return (np.choose((position % 4).astype(int), state) >> 8) / 2**24


def recode(name, format_, value):
    """`from_bits` or `to_bits`."""
    need(format_ in PACKED or format_ in TYPES)
    dtype = np.dtype(PACKED.get(format_) or TYPES[format_])
    bits = f"u{dtype.itemsize}"
    if name == "to_bits":
        need(value.error == 0)
        need(value.data == value.data)
        need(kind_of(value.dtype) != "float" or value.data != 0)  # The sign of a zero may go either way.
        if format_ == "f8e8m0":
            return load(np.clip(np.ceil(np.log2(np.abs(value.data))), -127, 127) + 127, "u32")
        if format_ == "f4e2m1":
            return load(np.asarray(np.clip(value.data, -6, 6)).astype(dtype).view(bits), "u32")
        return load(cast(value, format_).data.astype(dtype).view(bits), "u64" if dtype.itemsize == 8 else "u32")
    need(kind_of(value.dtype) == "int")
    data = np.asarray(value.data & 15 if format_ == "f4e2m1" else value.data).astype(bits).view(dtype)
    result = load(data, format_)
    need(kind_of(format_) == "int" or (np.abs(result.data) < 1e30) & ((np.abs(result.data) > 1e-30) | (data == 0)))
    return result


def apply(name, values):
    if name in ("random", "checked"):
        need([kind_of(value.dtype) == "int" for value in values])
        a, b = (np.asarray(value.data) for value in values)
        if name == "random":
            return Value(np.asarray(draw_uniform(a, b)), "f32")
        return Value(a.astype(np.int64), "i64", inside=(a >= 0) & (a < b))
    if name == "tf32":
        need(values[0].dtype == "f32" and is_round(np.nan_to_num(values[0].data, posinf=0, neginf=0), 2**11))
        return values[0]
    need(not all(value.is_literal for value in values))
    if name in ("and", "or", "not"):
        need([value.dtype == "bool" for value in values])
    is_float = name in SMOOTH or name in STEPS or name in ("/", "complex", "isnan")
    dtype, operands = join(values, "f32" if is_float else "bool" if name in "&|^" else "i32")
    data = [operand.data for operand in operands]
    if name in COMPARISONS or name in LOGIC or name in STEPS:
        for operand in operands:
            need(operand.error == 0)
        need(dtype not in PRECISION or name in ("==", "!="))
        return Value((COMPARISONS | LOGIC | STEPS)[name](*data), dtype if name in STEPS else "bool")
    if kind_of(dtype) in ("bool", "int"):
        return load((ARITHMETIC | INTEGER | EXACT)[name](*data), dtype)
    return apply_float(name, dtype, operands)


def add_up(term, axes):
    data = term.data.sum(axes, keepdims=True)
    sizes = np.nan_to_num(np.abs(term.data), posinf=0)
    total = sizes.sum(axes, keepdims=True)
    is_exact = (is_round(term.data, np.inf) | (sizes == 0)).all(axes, keepdims=True) & (total * 16 < 2**21)
    error = np.where(np.isfinite(data), term.error.sum(axes, keepdims=True), 0)
    return rounded(data, term.dtype, error, np.where(is_exact, 0, 16 * epsilon(term.dtype) * total))


def multiply_up(term, axes):
    sizes = np.abs(term.data)
    # No partial product may overflow or underflow.
    need(np.abs(np.log2(np.where(sizes == 0, 1, sizes))).sum(axes) < 90)
    need(term.error == 0)
    data = term.data.prod(axes, keepdims=True)
    return rounded(
        data, term.dtype, 0.0, 3 * epsilon(term.dtype) * np.abs(data) * (sizes != 1).sum(axes, keepdims=True)
    )


def pick_rank(name, term, kept, axis, rank):
    need(np.where(kept, term.error, 0) == 0)
    is_integer = kind_of(term.dtype) == "int"
    least = term.data.dtype.type(np.iinfo(term.data.dtype).min if is_integer else -np.inf)
    need(term.dtype not in PRECISION and kept.shape[axis] > 0)
    order = np.lexsort([~term.data if is_integer else -term.data, term.data == term.data, ~kept], axis)
    exists = (rank >= 0) & (rank < kept.sum(axis, keepdims=True))
    index = np.take_along_axis(order, np.where(exists, rank, 0), axis)
    if name == "argtop":
        return Value(np.where(exists, index, -1), "i64")
    return Value(np.where(exists, np.take_along_axis(term.data, index, axis), least), term.dtype)


def reduce(name, term, kept, axes):
    """`term` and `kept` have the whole shape."""
    is_integer = kind_of(term.dtype) == "int"
    if name in ("any", "all"):
        need(term.dtype == "bool")
        return Value(getattr(np, name)(term.data, axes, keepdims=True, where=kept), "bool")
    error = np.where(kept, term.error, 0)
    if name == "logsumexp":
        need(term.dtype not in PRECISION)
        data = np.logaddexp.reduce(np.where(kept, term.data, -np.inf), axes, keepdims=True, initial=-np.inf)
        slack = 32 * epsilon(term.dtype) * (1 + np.nan_to_num(np.abs(data), posinf=0))
        error = np.where(np.isfinite(data), error.max(axes, keepdims=True, initial=0), 0)
        return rounded(data, term.dtype, error, slack)
    if name in ("sum", "mean", "prod"):
        term = Value(np.where(kept, term.data, int(name == "prod")), term.dtype, error)
        if is_integer:
            wide = convert(term, f"{term.dtype[0]}64")
            total = Value((np.prod if name == "prod" else np.sum)(wide.data, axes, keepdims=True), wide.dtype)
        else:
            total = (multiply_up if name == "prod" else add_up)(term, axes)
        if name != "mean":
            return total
        if is_integer:
            term = total = convert(total, "f32")
        count = kept.sum(axes, keepdims=True)
        spread = np.nan_to_num(np.abs(term.data), posinf=0).sum(axes, keepdims=True) * 4 * epsilon(term.dtype)
        return rounded(
            total.data / count, term.dtype, total.error / np.maximum(count, 1), spread / np.maximum(count, 1)
        )

    need(term.dtype not in PRECISION)
    lowest, highest = (
        (np.iinfo(term.data.dtype).min, np.iinfo(term.data.dtype).max) if is_integer else (-np.inf, np.inf)
    )
    best = getattr(np, name[-3:])(
        term.data, axes, keepdims=True, where=kept, initial=lowest if "max" in name else highest
    )
    if not name.startswith("arg"):
        return Value(best, term.dtype, np.where(np.isfinite(best), error.max(axes, keepdims=True, initial=0), 0))
    need(error == 0)
    need(kept.shape[axes[0]] > 0)
    is_best = kept & ((term.data == best) | (term.data != term.data))
    return Value(np.where(is_best.any(axes, keepdims=True), is_best.argmax(axes[0], keepdims=True), -1), "i64")


class Oracle:
    def __init__(self, program):
        self.program = program
        self.tensors = {}

    def run(self):
        """The value of each output and inout."""
        for statement in self.program.statements:
            self.tensors[statement.name] = self.define(statement)
        return {name: value for name, value in self.tensors.items() if self.program.parameter(name)}

    @np.errstate(all="ignore")
    def define(self, statement):
        if statement.update:
            return self.scatter(statement)
        value = self.evaluate(statement.value, statement.indices)
        shape = self.shape(statement.indices)
        need(np.broadcast_to(value.inside, shape))
        if dtype := (self.program.parameter(statement.name) or statement).dtype:
            need(kind_of(value.dtype) != "float" or kind_of(dtype) not in ("int", "bool"))
            value = cast(value, dtype)
        data, error = (
            np.broadcast_to(x, shape).reshape(shape[: len(statement.indices)]) for x in (value.data, value.error)
        )
        return Value(data, value.dtype, error)

    def scatter(self, statement):
        target, points = self.program.parameter(statement.name), self.shape(statement.indices)
        shape = self.program.shape(target)
        value, *subscripts = (self.evaluate(e, statement.indices) for e in (statement.value, *statement.subscripts))
        need(kind_of(value.dtype) != "float" or kind_of(target.dtype) not in ("int", "bool"))
        need(kind_of(value.dtype) != "complex" or kind_of(target.dtype) == "complex")
        named, place = np.ones(points, bool), np.zeros(points, int)
        for subscript, extent in zip(subscripts, shape, strict=True):
            need(subscript.inside)
            named &= (subscript.data >= 0) & (subscript.data < extent)
            place = place * extent + subscript.data.astype(int)
        need(value.inside | ~named)
        old = load(self.program.contents(target) if target.role == "inout" else np.zeros(shape), target.dtype)
        place = place[named]

        def by_element(function, start, values):
            result = np.array(np.broadcast_to(start, shape), values.dtype if np.ndim(start) == 0 else None).ravel()
            function(result, place, np.broadcast_to(values, points)[named])
            return result.reshape(shape)

        if statement.update == "=":
            new = cast(value, target.dtype)
            return Value(
                by_element(np.put, old.data, new.data), old.dtype, by_element(np.put, 0, np.float64(new.error))
            )
        _, (value,) = join([value], "i32")
        if kind_of(value.dtype) == "int":
            value = convert(value, f"{value.dtype[0]}64")
            sums = Value(by_element(np.add.at, 0, value.data), value.dtype)
            if kind_of(old.dtype) == "int":
                return cast(Value(old.data.astype(sums.data.dtype) + sums.data, sums.dtype), target.dtype)
        else:
            sizes = np.nan_to_num(np.abs(value.data), posinf=0)
            data, error, total = (by_element(np.add.at, 0, np.asarray(x)) for x in (value.data, value.error, sizes))
            is_exact = is_round(np.where(sizes == 0, 0, value.data), np.inf).all() & (total * 16 < 2**21)
            error = np.where(np.isfinite(data), error, 0)
            sums = rounded(data, value.dtype, error, np.where(is_exact, 0, 16 * epsilon(value.dtype) * total))
        return cast(apply("+", [old, sums]), target.dtype)

    def shape(self, scope):
        return tuple(self.program.extents[extent] for _, extent in scope) + (1,) * (AXES - len(scope))

    def look_up(self, name):
        if name in self.tensors:
            return self.tensors[name]
        parameter = self.program.parameter(name)
        need(parameter is not None and parameter.role != "output")
        return load(self.program.contents(parameter), parameter.dtype)

    def evaluate(self, expr, scope):
        if expr.form == "literal":
            return Value(np.asarray(expr.head), "i64" if isinstance(expr.head, int) else "f32", is_literal=True)
        if expr.form == "name":
            return self.evaluate_name(expr.head, scope)
        if expr.form == "reduce":
            return self.evaluate_reduction(expr, scope)
        if expr.form == "claim":
            need(np.isfinite(self.evaluate(expr.args[1], (*scope, *expr.indices)).data))
            need(0 not in self.shape(expr.indices))
            return Value(np.asarray(True), "bool")
        if expr.head in ("from_bits", "to_bits"):
            value = self.evaluate(expr.args[1], scope)
            return replace(recode(expr.head, expr.args[0].head, value), inside=value.inside)
        values = [self.evaluate(arg, scope) for arg in expr.args]
        if expr.head in ("f8e4m3", "f8e5m2") and expr.args[0].head == "/":
            # A quotient that reaches an 8-bit float is correctly rounded.
            _, (a, b) = join([self.evaluate(arg, scope) for arg in expr.args[0].args], "f32")
            is_exact = (a.error + b.error == 0) & (values[0].data == values[0].data.astype(np.complex64))
            values[0] = replace(values[0], error=np.where(is_exact, 0, values[0].error))
        if expr.head == "pad":
            return choose(values[0].inside, *values)
        if expr.head == "where":
            need(values[0].dtype == "bool")
            result = choose(values[0].data, *values[1:])
            del values[1:]
        elif expr.form == "read":
            result = self.read(self.look_up(expr.head), values)
        else:
            result = cast(values[0], expr.head) if expr.head in TYPES else apply(expr.head, values)
        for value in values:
            result = replace(result, inside=result.inside & value.inside)
        return result

    def evaluate_name(self, name, scope):
        for axis, (index, extent) in enumerate(scope):
            if index == name:
                positions = np.arange(self.program.extents[extent])
                return Value(positions.reshape([len(positions) if a == axis else 1 for a in range(AXES)]), "i64")
        if name in self.program.extents:
            return Value(np.asarray(self.program.extents[name]), "i64")
        return self.look_up(name)

    @staticmethod
    def read(tensor, subscripts):
        inside, places = np.asarray(True), []
        for subscript, extent in zip(subscripts, tensor.data.shape, strict=True):
            need(kind_of(subscript.dtype) == "int")
            fits = (subscript.data >= 0) & (subscript.data < extent)
            inside = inside & fits
            places.append(np.where(fits, subscript.data, 0))
        if tensor.data.size == 0:
            return Value(np.ones(inside.shape, tensor.data.dtype), tensor.dtype, 0.0, inside)
        data, error = (np.broadcast_to(x, tensor.data.shape)[tuple(places)] for x in (tensor.data, tensor.error))
        return Value(np.asarray(data), tensor.dtype, error, inside)

    def evaluate_reduction(self, expr, scope):
        inner = (*scope, *expr.indices)
        need(len(inner) <= AXES)
        term, *filters = (self.evaluate(arg, inner) for arg in expr.args)
        condition = filters[0] if filters else Value(np.asarray(True), "bool")
        need(condition.dtype == "bool")
        _, (term,) = join([term], {"any": "bool", "all": "bool", "logsumexp": "f32"}.get(expr.head, "i32"))
        parts = term.data, term.error, condition.data, condition.inside & (term.inside | ~condition.data)
        own = (1,) * len(scope) + self.shape(inner)[len(scope) :]
        data, error, kept, inside, _ = np.broadcast_arrays(*parts, np.broadcast_to(0, own))
        axes = tuple(range(len(scope), len(inner)))
        if expr.rank:
            rank = self.evaluate(expr.rank, scope).data
            need(bool(filters) | (rank >= 0) & (rank < kept.shape[axes[0]]))
            result = pick_rank(expr.head, Value(data, term.dtype, error), kept, axes[0], rank)
        else:
            result = reduce(expr.head, Value(data, term.dtype, error), kept, axes)
        return replace(result, inside=inside.all(axes, keepdims=True))
