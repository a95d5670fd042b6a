"""Sizes, which are integers or, under dynamic shapes, SymPy's expressions over PyTorch's symbols."""

import re
from collections.abc import Iterable
from typing import Any, TypeAlias

import sympy
import torch
from torch.utils._sympy import functions

Size: TypeAlias = Any
Shape: TypeAlias = tuple[Size, ...]


class Unsupported(Exception):
    """The language can't say what an operator does, so PyTorch has to run it."""

    def message(self, operator: str) -> str:
        return f"ISAAC can't translate {operator}" + (str(self) and f" with {self}")


def size_of(value: Any) -> Size:
    """In a form that is equal for equal polynomials."""
    if isinstance(value, torch.SymInt):
        value = value.node.expr
    if isinstance(value, int):
        return value
    return int(value) if value.is_Integer else sympy.expand(value)


def shape_of(sizes: Iterable[Any]) -> Shape:
    return tuple(map(size_of, sizes))


def product(sizes: Iterable[Size]) -> Size:
    result = 1
    for size in sizes:
        result = result * size
    return size_of(result)


def quotient(a: Size, b: Size) -> Size | None:
    """`a / b`, if that is always an integer."""
    if b == 0:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return a // b if a % b == 0 else None
    result = sympy.expand(a / b)
    return size_of(result) if result.is_integer else None


def floor_divide(a: Size, b: Size) -> Size:
    return size_of(functions.FloorDiv(a, b))


def at_most(a: Size, b: Size) -> bool:
    """Whether `a <= b` is known to hold."""
    slack = size_of(b - a)
    return slack >= 0 if isinstance(slack, int) else bool(slack.is_nonnegative)


def wrapped(position: Size, size: Size) -> Size:
    """A position that counts from the end if it is negative, as at the start of a slice."""
    if at_most(0, position):
        return position
    from_end = size_of(sympy.Max(position + size, 0))
    return from_end if at_most(position, -1) else sympy.Piecewise((from_end, position < 0), (position, True))


#: Finds the names that symbols get.
EXTENT = re.compile(r"\b[A-Z]+\d+\b")
_INFIX = {
    sympy.Add: "+",
    sympy.Mul: "*",
    sympy.Pow: "**",
    sympy.Mod: "%",
    functions.Mod: "%",
    functions.PythonMod: "%",
    functions.FloorDiv: "//",
    functions.CleanDiv: "//",
    sympy.StrictLessThan: "<",
    sympy.StrictGreaterThan: ">",
    sympy.LessThan: "<=",
    sympy.GreaterThan: ">=",
}
_EXTREMES = {sympy.Max: "max", functions.Max: "max", sympy.Min: "min", functions.Min: "min"}


def text(size: Size) -> str:
    """As an operand, in the syntax that the language and Python share."""
    if isinstance(size, int | sympy.Integer):
        return str(size)
    if size.is_Symbol and size.is_integer:
        return str(size).upper()
    if size.func in _INFIX and not (size.is_Pow and not size.exp.is_positive):
        return "(" + f" {_INFIX[size.func]} ".join(map(text, size.args)) + ")"
    if size.func in _EXTREMES:
        return f"{_EXTREMES[size.func]}({text(size.args[0])}, {text(size.func(*size.args[1:]))})"
    if size.is_Piecewise and len(size.args) == 2:
        (chosen, condition), (other, _) = size.args
        return f"where({text(condition)}, {text(chosen)}, {text(other)})"
    raise Unsupported(f"the size {size}")


#: What Python needs to evaluate a size's text.
SIZE_FUNCTIONS = {"min": torch.sym_min, "max": torch.sym_max, "where": lambda c, a, b: a if c else b}
