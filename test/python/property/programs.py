"""A test case as data: a kernel, its arguments, and how they lie in memory."""

import math
import operator
import zlib
from dataclasses import dataclass, replace

import numpy as np
from reference import TYPES


def kind_of(dtype):
    return "bool" if dtype == "bool" else {"i": "int", "u": "int", "c": "complex"}.get(dtype[0], "float")


@dataclass(frozen=True)
class Expr:
    """`form` is literal, name, read, operator, call, reduce or claim; `head` is the value, name or operator.

    A claim is a condition that holds however its finite operand, the second argument, is rounded.
    """

    form: str
    head: object
    args: tuple = ()
    indices: tuple = ()  # A reduction's (index, extent) pairs. Its args are the term and any filter.
    rank: object = None

    def __str__(self):
        args = [str(arg) for arg in self.args]
        if self.form == "claim":
            return args[0]
        if self.form == "operator":
            return f"({f' {self.head} '.join(args)})" if len(args) > 1 else f"({self.head} {args[0]})"
        if self.form == "reduce":
            terms = " if ".join([f"{args[0]} for {bounds(self.indices)}", *args[1:]])
            return f"{self.head}({self.rank}, {terms})" if self.rank else f"{self.head}({terms})"
        brackets = {"read": "[{}]", "call": "({})"}.get(self.form, "")
        return str(self.head) + brackets.format(", ".join(args))

    def walk(self):
        yield self
        for arg in (*self.args, self.rank) if self.rank else self.args:
            yield from arg.walk()


def node(form):
    def build(head, *args):
        return Expr(form, head, tuple(map(as_expr, args)))

    return build


def as_expr(value):
    return value if isinstance(value, Expr) else Expr("name" if isinstance(value, str) else "literal", value)


op, call, read = node("operator"), node("call"), node("read")


def reduction(name, indices, *args, rank=None):
    return Expr("reduce", name, args, tuple(indices), rank)


def names(indices):
    return [index for index, _ in indices]


def bounded(index, extent):
    return f"{index} < {extent}" if extent else index


def bounds(indices):
    return ", ".join(bounded(*pair) for pair in indices)


def size_of(formula, extents):
    if not formula.args:
        return extents.get(formula.head, formula.head)
    function = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "max": max}
    return function[formula.head](*(size_of(arg, extents) for arg in formula.args))


@dataclass(frozen=True)
class Parameter:
    """`role` is input, scalar, inout or output. `layout` seeds the strides, and 0 is dense.

    One more than a multiple of 7 also broadcasts an input along some dimension.
    """

    name: str
    role: str
    dtype: str
    shape: tuple = ()
    layout: int = 0
    has_specials: bool = False
    same_as: str = ""
    is_rough: bool = False  # Its numbers fill their type's precision.


@dataclass(frozen=True)
class Statement:
    """A scatter has an `update`, = or +=, and its indices are in the order in which its subscripts name them."""

    name: str
    indices: tuple
    value: Expr
    update: str = ""
    subscripts: tuple = ()
    is_called: bool = False  # It is written in a kernel of its own.
    dtype: str = ""  # What that kernel declares for a `let`.

    def walk(self):
        for expr in (*self.subscripts, self.value):
            yield from expr.walk()

    def __str__(self):
        extents = dict(self.indices)
        left = ", ".join(bounded(s.head, extents[s.head]) if s.form == "name" else str(s) for s in self.subscripts)
        return f"{self.name}[{left if self.update else bounds(self.indices)}] {self.update or '='} {self.value}"


@dataclass(frozen=True)
class Program:
    extents: dict
    parameters: tuple
    statements: tuple
    dynamic: tuple = ()  # Run-time extents, each with the start of its declared range or None.
    # Places in the list of legal schedules, from 0 to 1. A whole part, if any, seeds an edit of that one.
    schedules: tuple = (0.0,)
    formulas: tuple = ()  # Extents that are written as expressions of earlier ones, each with its expression.
    is_terse: bool = False  # The source leaves out the bounds and the extents that can be inferred.

    def parameter(self, name):
        return next((p for p in self.parameters if p.name == name), None)

    def shape(self, parameter):
        return tuple(self.extents[extent] for extent in parameter.shape)

    def resized(self, sizes):
        extents = self.extents | sizes
        for extent, formula in self.formulas:
            extents[extent] = size_of(formula, extents)
        return replace(self, extents=extents)

    def free_extents(self):
        return [extent for extent in self.extents if extent not in dict(self.formulas)]

    def written(self, expr):
        """With the formulas in place of their extents."""
        if expr.form == "name" and (formula := dict(self.formulas).get(expr.head)):
            return self.written(formula)
        return replace(expr, args=tuple(map(self.written, expr.args)))

    def bound_extents(self, parameters=None):
        """Those that get their values from the arguments' shapes."""

        def unknowns(expr):
            return [part.head for part in expr.walk() if part.form == "name" and part.head not in known]

        def is_solvable(expr):
            if not expr.args or not unknowns(expr):
                return True
            is_lost = expr.head == "*" and size_of(expr, self.extents) == 0
            return expr.head in ("+", "-", "*") and not is_lost and all(map(is_solvable, expr.args))

        known = set()
        shapes = [p.shape for p in (self.parameters if parameters is None else parameters) if p.role != "output"]
        dimensions = [self.written(as_expr(extent)) for shape in shapes for extent in shape]
        while found := {unknowns(d)[0] for d in dimensions if len(unknowns(d)) == 1 and is_solvable(d)}:
            known |= found
        return known

    def ranges(self):
        """The argument `dynamic` of `isaac.compile`."""

        def around(size, start):
            step = math.gcd(size, start or 1)
            return range(min(start, step, size), 3 * size + 1 if start else 100000, step)

        bound = [(extent, start) for extent, start in self.dynamic if extent in self.bound_extents()]
        return {extent: None if start is None else around(self.extents[extent], start) for extent, start in bound}

    def contents(self, parameter):
        """Numbers so small and round that every type holds them, and most arithmetic on them is exact."""
        random = np.random.default_rng(zlib.crc32(parameter.name.encode()))
        shape, kind = self.shape(parameter), kind_of(parameter.dtype)
        drawn = shape
        if parameter.role == "input" and parameter.layout % 7 == 1:
            drawn = tuple(min(n, 1) if axis == parameter.layout % len(shape) else n for axis, n in enumerate(shape))
        values = random.integers(0 if parameter.dtype[0] == "u" else -4, 9 if kind == "int" else 5, drawn)
        if kind == "int" and parameter.is_rough:
            values = random.integers(2**32, size=drawn)
        elif kind == "bool":
            values = values > 0
        elif kind == "complex":
            values = values / 2 + 1j * random.integers(-2, 3, drawn)
        elif kind == "float":
            values = values / 2 + (random.random(drawn) if parameter.is_rough else 0)
        if parameter.has_specials and kind in ("int", "float"):
            limits = np.iinfo(TYPES[parameter.dtype]) if kind == "int" else None
            specials = np.array([limits.min, limits.max], limits.dtype) if limits else [np.nan, np.inf, -np.inf]
            values = values.astype(limits.dtype) if limits else values
            values = np.where(random.random(drawn) < 0.02, random.choice(specials, drawn), values)
        return np.broadcast_to(np.asarray(values).astype(TYPES[parameter.dtype]), shape)

    def place(self, parameter):
        """The contents as a view with the parameter's layout, and the bytes that it lies in."""
        contents = self.contents(parameter)
        random, size = np.random.default_rng(parameter.layout), contents.itemsize
        odd = (lambda chance: random.random() < chance) if parameter.layout else (lambda chance: False)
        strides, span, start = [0] * contents.ndim, 1, 0
        for axis in random.permutation(contents.ndim) if odd(0.6) else reversed(range(contents.ndim)):
            extent = max(contents.shape[axis], 1)
            if contents.strides[axis] == 0 and extent > 1:
                continue
            strides[axis] = span = span * (2 if odd(0.1) else 1)
            if odd(0.12):
                start, strides[axis] = start + span * (extent - 1), -span
            span *= extent
            if odd(0.4):
                span += 1 if odd(0.3) else -span % 16 + 16
        start += 32 + (int(random.integers(1, 8)) if odd(0.25) else 0)
        memory = np.full((span + 80) * size + 64, 0x55, np.uint8)
        offset = -memory.ctypes.data % 64 + start * size
        view = np.ndarray(contents.shape, contents.dtype, memory, offset, [stride * size for stride in strides])
        if parameter.role != "output":
            view[...] = contents
        return view, memory
