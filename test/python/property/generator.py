"""Draws random programs. Inputs and extents are made up as the expressions come to need them."""

import itertools
import math
from dataclasses import replace
from random import Random

import motifs
from oracle import Oracle, UndecidedError
from programs import Parameter, Program, Statement, as_expr, call, kind_of, names, op, read, reduction, size_of

SIZES = [
    1,
    2,
    3,
    3,
    4,
    5,
    7,
    8,
    8,
    13,
    16,
    16,
    24,
    32,
    33,
    40,
    64,
    64,
    65,
    72,
    128,
    130,
    200,
    256,
    520,
    1031,
    4100,
    20000,
]
TYPES = {
    "bool": ["bool"],
    "int": ["i8", "u8", "i32", "i32", "i64"] * 2 + ["i16", "u16", "u32", "u64"],
    "float": ["f16", "bf16", "f32"] * 3 + ["f64", "f64", "f8e4m3", "f8e5m2"],
    "complex": ["c64", "c64", "c128"],
}
KINDS = ["float"] * 8 + ["int"] * 3 + ["complex", "bool"]
# A seed that found a fault must keep its program, so forms that were added later are drawn only from here on.
ALL_FORMS_FROM = 40000


class Generator:
    """A scope is a tuple of (index, extent) pairs. `volume` caps the product of a scope's extents."""

    def __init__(self, seed):
        self.random, self.has_all_forms = Random(seed), seed >= ALL_FORMS_FROM
        # Some programs start with a product whose extents suit the tensor cores.
        self.is_matrix = self.chance(0.45)
        self.volume = self.pick(200000, 1000000) if self.is_matrix else self.pick(300, 5000, 40000, 200000)
        self.counter = itertools.count()
        self.extents, self.parameters, self.statements = {}, [], []
        self.formulas = {}
        self.readable = []  # (name, kind, shape)
        self.open_ended = []  # Extents that are compiled for a range far beyond their size.
        self.oracle = Oracle(None)

    def chance(self, probability):
        return self.random.random() < probability

    def later(self, probability):
        """The chance of a form that the early seeds lack."""
        return self.has_all_forms and self.chance(probability)

    def pick(self, *choices):
        return self.random.choice(choices)

    def some(self, items, probability=0.7):
        chosen = [item for item in items if self.chance(probability)]
        return self.random.sample(chosen, len(chosen)) if self.chance(0.4) else chosen

    def fresh(self, prefix):
        return f"{prefix}{next(self.counter)}"

    def program(self):
        formulas = tuple(pair for pair in self.formulas.items() if pair[0] in self.extents)
        return Program(dict(self.extents), tuple(self.parameters), tuple(self.statements), formulas=formulas)

    def generate(self):
        wanted = self.pick(1, 1, 1, 2, 2, 3, 4, 6)
        while len(self.statements) < wanted or not self.program().parameter(self.statements[-1].name):
            saved = dict(self.extents), [*self.parameters], [*self.statements], [*self.readable]
            try:
                if self.later(0.05 if self.statements else 0.3):
                    self.pick(*motifs.SHAPES)(self)
                elif self.is_matrix and not self.statements:
                    self.pick(*motifs.PRODUCTS)(self)
                elif self.chance(0.12):
                    motifs.normalisation(self)
                elif self.chance(0.1):
                    self.pick(*motifs.HAZARDS)(self)
                elif self.chance(0.1):
                    self.scatter()
                else:
                    self.statement(is_last=len(self.statements) + 1 >= wanted)
            except UndecidedError:
                self.extents, self.parameters, self.statements, self.readable = saved
        dynamic = self.some(list(self.extents), 0.5) if self.chance(0.3) else ()
        dynamic = [(extent, self.pick(None, 0, 1, 8)) for extent in dynamic]
        dynamic += [(extent, 0) for extent in self.open_ended if extent in self.extents]
        edits = [self.random.uniform(1, 10000) for _ in range(3)]
        schedules = 0.0, self.random.random(), self.random.random(), *edits
        return replace(self.program(), dynamic=tuple(dynamic), schedules=schedules, is_terse=self.later(0.5))

    # Extents and tensors.

    def extent(self, most, least=1):
        known = [name for name, size in self.extents.items() if least <= size <= most]
        if known and self.chance(0.25 if self.is_matrix else 0.5):
            return self.pick(*known)
        if self.later(0.2) and least <= size_of(formula := self.formula(most), self.extents) <= most:
            return self.derived(formula)
        sizes = [size for size in SIZES if least <= size <= most] or [1]
        if self.is_matrix and self.chance(0.8):
            sizes = [size for size in sizes if size % 8 == 0] or sizes
        name = self.fresh("N")
        self.extents[name] = 0 if self.chance(0.015) else self.pick(*sizes, *sizes[-4:])
        return name

    def derived(self, formula, prefix="N"):
        """A new extent that is written as this expression."""
        name = self.fresh(prefix)
        self.extents[name], self.formulas[name] = size_of(formula, self.extents), formula
        return name

    def formula(self, most):
        """Of other extents, or of a new one that may have to be solved from it."""
        a, b = (
            self.pick(*self.extents) if self.extents and self.chance(0.5) else self.extent(max(2, most**share))
            for share in (1, 0.3)
        )
        n = self.pick(1, 2, 3, 8)
        sums = [op("+", a, n), op("-", a, n), op("+", a, b), op("-", a, b), op("+", op("*", 2, a), 1)]
        quotients = [op("//", a, n), op("//", op("+", a, n - 1), n)]
        return self.pick(*sums, *quotients, op("*", a, b), op("*", a, b), op("*", a, n), call("max", a, b))

    def size(self, shape):
        return math.prod(max(self.extents[extent], 1) for extent in shape)

    def indices(self, scope, count, share=1.0):
        """New indices that take up to that `share`, by logarithm, of the volume that `scope` leaves."""
        room, new = (self.volume / self.size(extent for _, extent in scope)) ** share, []
        for left in range(count, 0, -1):
            extent = self.extent(max(2, room if self.chance(0.3) else room ** (1.2 / max(left, 1.2))))
            room /= self.size([extent])
            new.append((self.fresh("j"), extent))
        return tuple(new)

    def parameter(self, role, dtype, shape=()):
        layout = self.random.randrange(1, 10000) if shape and self.chance(0.5) else 0
        name = self.fresh({"scalar": "s", "output": "y"}.get(role, "x"))
        self.parameters.append(Parameter(name, role, dtype, tuple(shape), layout, self.chance(0.06)))
        if role == "input":
            self.readable.append((name, kind_of(dtype), tuple(shape)))
        return name

    def new_read(self, dtype, indices):
        return read(self.parameter("input", dtype, [extent for _, extent in indices]), *names(indices))

    # Statements.

    def define(self, name, scope, value, **form):
        self.statements.append(Statement(name, scope, value, **form))
        self.oracle.program = self.program()
        result = self.oracle.tensors[name] = self.oracle.define(self.statements[-1])
        target = self.oracle.program.parameter(name)
        self.readable.append((name, kind_of(result.dtype), target.shape if target else tuple(e for _, e in scope)))
        return read(name, *names(scope))

    def statement(self, is_last):
        kind = self.readable_named(self.statements[-1].name)[1] if self.statements and self.chance(0.5) else None
        kind = kind or self.pick(*KINDS)
        if self.statements and self.chance(0.9 if self.is_matrix else 0.6):
            scope = tuple(self.some(self.statements[-1].indices, 0.9 if self.is_matrix else 0.8))
        else:
            scope = self.indices((), self.pick(0, 1, 1, 2, 2, 2, 2, 3, 3, 4), self.pick(0.5, 0.7, 0.7, 1))
        value = self.expression(kind, scope, self.pick(0, 0, 1, 2) if self.is_matrix else self.pick(1, 2, 2, 3))
        if self.statements and self.chance(0.9):
            last = self.readable_named(self.statements[-1].name)
            if last[1] == kind or (kind in ("float", "complex") and last[1] != "complex"):
                value = op("&" if kind == "bool" else self.pick("+", "-", "*"), value, self.consume(last, scope))
        if self.later(0.1):  # A call with several results.
            for term in value, self.expression(kind, scope, 1):
                dtype = self.pick(*TYPES[kind])
                if is_last:
                    self.define(self.parameter("output", dtype, [e for _, e in scope]), scope, term, is_called=True)
                else:
                    self.define(self.fresh("t"), scope, term, is_called=True, dtype=dtype)
            return
        if not is_last and self.chance(0.7):
            self.define(self.fresh("t"), scope, value)
            return
        role = "inout" if self.chance(0.15) else "output"
        name = self.parameter(role, self.pick(*TYPES[kind]), [extent for _, extent in scope])
        if role == "inout":
            if scope and self.chance(0.4):  # An earlier statement sees the old values.
                old = self.define(self.fresh("t"), scope, read(name, *names(scope)))
                value = op("^" if kind == "bool" else "+", value, self.access(self.readable_named(old.head), scope))
            value = op("|" if kind == "bool" else "+", value, read(name, *names(scope)))
        elif self.chance(0.1):
            self.overwrite(scope, value)
            return
        self.define(name, scope, value, is_called=self.chance(0.1) if role == "output" else self.later(0.3))

    def scatter(self):
        """Each index subscripts the tensor itself, or is among those of a key."""
        kind, update = self.pick("float", "float", "int", "complex"), self.pick("=", "+=", "+=")
        scope = self.indices((), self.pick(1, 2, 2, 3), self.pick(0.5, 0.8))
        dimensions, rest = [], list(scope)
        while rest:
            if dimensions and self.chance(0.6):
                dimensions.append((as_expr(rest[0][0]), rest.pop(0)[1]))
                continue
            taken = self.pick(1, 1, 2)
            key = self.new_read(self.pick("i32", "i64", "u8"), [*self.some(scope[: -len(rest)], 0.3), *rest[:taken]])
            key = self.pick(key, key, op("+", op("*", key, 3), op("%", rest[0][0], self.pick(3, 50))))
            dimensions.append((key, self.extent(64)))
            del rest[:taken]
        dimensions = self.random.sample(dimensions, len(dimensions))
        named = [expr.head for subscript, _ in dimensions for expr in subscript.walk()]
        scope = tuple(sorted(scope, key=lambda index: named.index(index[0])))
        value = self.expression(kind, scope, self.pick(0, 0, 1, 2))
        role = "inout" if update == "=" or self.chance(0.4) else "output"
        name = self.parameter(role, self.pick(*TYPES[kind]), [extent for _, extent in dimensions])
        subscripts = tuple(subscript for subscript, _ in dimensions)
        is_called = self.chance(0.2) if role == "output" else self.later(0.2)
        self.define(name, scope, value, update=update, subscripts=subscripts, is_called=is_called)

    def overwrite(self, scope, value):
        """Assigns the last parameter, which a call makes the very same view as a new input."""
        output = self.parameters.pop()
        old = replace(output, name=self.fresh("x"), role="input", layout=7 * output.layout)
        self.parameters += [old, replace(output, same_as=old.name)]
        element, combine = read(old.name, *names(scope)), "^" if old.dtype == "bool" else "-"
        self.define(output.name, scope, op(combine, value, element))
        if self.chance(0.5):  # A later statement still sees the input's old values.
            later = op(combine, element, self.access(self.readable[-1], scope))
            self.define(self.parameter("output", old.dtype, old.shape), scope, later)

    def readable_named(self, name):
        return next(tensor for tensor in self.readable if tensor[0] == name)

    def consume(self, tensor, scope):
        """Reads a tensor, and reduces over its dimensions that `scope` lacks."""
        inner = tuple((self.fresh("k"), e) for e in tensor[2] if e not in [extent for _, extent in scope])
        if not inner or self.size(extent for _, extent in scope + inner) > 2 * self.volume:
            return self.access(tensor, scope)
        name = {"bool": "any", "complex": "sum"}.get(tensor[1], self.pick("sum", "sum", "max"))
        return reduction(name, inner, self.access(tensor, scope + inner))

    # Reads.

    def literal(self, kind):
        return self.pick(0, 1, 2, -3, 5) if kind in ("int", "bool") else self.pick(0, 1, -2, 0.5, 1.5)

    def affine(self, scope):
        total = as_expr(self.pick(-2, -1, -1, 0, 1))
        for index in self.random.sample(names(scope), min(len(scope), self.pick(1, 1, 2))):
            total = op(self.pick("+", "+", "+", "-"), total, self.pick(index, index, op("*", index, self.pick(2, 3))))
        return total

    def subscript(self, extent, scope, unused):
        """The subscript, and whether it may be out of bounds."""
        matching = [index for index in unused if index[1] == extent]
        if matching and self.chance(0.9):
            unused.remove(index := self.pick(*matching))
            mirrored, halved = op("-", op("-", extent, 1), index[0]), op("//", index[0], 2)
            return self.pick(*[index[0]] * 12, mirrored, halved), False
        wild = (
            self.affine(scope) if self.chance(0.7) else self.new_read(self.pick(*TYPES["int"]), self.some(scope, 0.4))
        )
        if self.extents[extent] > 0 and self.chance(0.1) and len(scope) < 6:
            among = (self.fresh("k"), extent)
            terms = self.new_read(self.pick("f32", "bf16", "i32"), [*self.some(scope, 0.4), among])
            if self.chance(0.5):
                return reduction(self.pick("argmax", "argmin"), [among], terms), False
            return reduction("argtop", [among], terms, rank=op("%", self.affine(scope), extent)), False
        if self.extents[extent] == 0 or self.chance(0.5):
            return wild, True
        return self.pick(0, op("%", wild, extent), call("min", call("max", wild, 0), op("-", extent, 1))), False

    def access(self, tensor, scope):
        name, kind, shape = tensor
        unused = list(scope)
        drawn = [(*self.subscript(extent, scope, unused), extent) for extent in shape]
        value = read(name, *(subscript for subscript, _, _ in drawn))
        risky = [(subscript, extent) for subscript, is_risky, extent in drawn if is_risky]
        fill = (
            op("<", "N0" if "N0" in self.extents else shape[0], 0) if risky and kind == "bool" else self.literal(kind)
        )
        if len(risky) == 1 and self.chance(0.4):
            ((subscript, extent),) = risky
            if subscript.form != "literal":
                if self.chance(0.3):
                    value = read(name, *(call("checked", s, e) if is_risky else s for s, is_risky, e in drawn))
                return call("where", op("and", op("<=", 0, subscript), op("<", subscript, extent)), value, fill)
        if risky and kind != "bool" and self.chance(0.3):
            value = op("+", value, 1)
        return call("pad", value, fill) if risky else value

    def leaf(self, kind, scope):
        known = [tensor for tensor in self.readable if tensor[1] == kind]
        if known and self.chance(0.5):
            return self.access(self.pick(*known[-4:]), scope)
        if self.chance(0.08):
            return as_expr(self.parameter("scalar", self.pick(*TYPES[kind])))
        if kind == "int" and scope and self.chance(0.3):
            return as_expr(self.pick(*self.pick(*scope)))
        if self.chance(0.2):
            shape = [extent for _, extent in self.some(scope)] or [self.extent(40)]
            self.parameter("input", self.pick(*TYPES[kind]), shape)
            return self.access(self.readable[-1], scope)
        return self.new_read(self.pick(*TYPES[kind]), self.some(scope, 0.85))

    # Expressions.

    def expression(self, kind, scope, depth):
        if depth <= 0:
            return self.leaf(kind, scope)

        def sub(of=kind):
            return self.expression(of, scope, depth - self.pick(1, 1, 2))

        def operand():
            return self.literal(kind) if self.chance(0.25) else sub(self.pick(kind, kind, kind, simpler))

        if kind in ("int", "float") and self.later(0.05):
            return self.bits(kind, sub)
        simpler = {"int": "bool", "float": "int", "complex": "float"}.get(kind)
        if len(scope) < 6 and self.chance(0.4):
            is_product = kind != "bool" and self.chance(0.45)
            return self.product(kind, scope) if is_product else self.any_reduction(kind, scope, depth)
        if kind == "bool":
            if self.chance(0.3):
                return self.pick(op(self.pick("and", "or", "^"), sub(), sub()), op("not", sub()))
            of = self.pick("int", "float")
            return op(self.pick("<", "<=", ">", "==", "!="), sub(of), sub(of) if self.chance(0.5) else self.literal(of))
        forms = [
            *[lambda: op(self.pick("+", "-", "*"), sub(), operand())] * 4,
            lambda: call("where", sub("bool"), sub(), operand()),
            lambda: call(self.pick(*TYPES[kind]), sub(self.pick(kind, simpler, "float"))),
        ]
        if kind == "complex":
            forms += [lambda: call("conj", sub()), lambda: call("complex", sub("float"), sub("float"))]
        else:
            forms += [
                lambda: call(self.pick("max", "min"), sub(), operand()),
                lambda: call(self.pick("abs", "relu"), sub()),
            ]
        if kind == "int":
            forms += [lambda: op(self.pick("//", "%", "&", "|", "^", "<<", ">>"), sub(), operand())] * 3
            forms.append(lambda: call("to_bits", self.pick("f16", "bf16", "f32", "i16"), sub("float")))
        else:
            forms.append(lambda: op("/", sub(), op("+", call("abs", sub()), 1)))
        if kind == "float":
            forms += [
                lambda: call(self.pick("exp", "tanh", "sin", "sigmoid", "silu", "gelu"), sub()),
                lambda: call(self.pick("floor", "ceil", "round"), sub()),
                lambda: call(self.pick("real", "imag", "abs"), sub("complex")),
                lambda: self.pick(
                    call("from_bits", "f4e2m1", sub("int")),
                    call("from_bits", "f8e8m0", op("+", op("&", sub("int"), 7), 124)),
                    call("random", self.pick(0, 1 << 40), sub("int")),
                ),
            ]
        return self.pick(*forms)()

    def bits(self, kind, sub):
        if kind == "int":
            real = self.pick("f4e2m1", "f4e2m1", "f8e8m0", "f8e8m0", *TYPES["float"])
            encoded = call("to_bits", real, op("+", sub("float"), 0.25))
            return self.pick(encoded, call("from_bits", self.pick(*TYPES["int"]), encoded))
        if self.chance(0.4):
            return call("random", self.parameter("scalar", "i64"), sub("int"))
        # The bits of 1, with others in the low end of the fraction.
        real, one = self.pick(("f8e4m3", 0x38), ("f8e5m2", 0x3C), ("f16", 0x3C00), ("bf16", 0x3F80), ("f32", 127 << 23))
        return call("from_bits", real, op("|", op("&", sub("int"), 7), one))

    def filters(self, scope, inner, probability):
        if not self.chance(probability):
            return ()
        if scope and self.later(0.25):
            first, second = (self.new_read("i32", self.some(scope, 0.5)) for _ in range(2))
            if self.chance(0.5):
                index = self.pick(*names(inner))
                return (op("and", op("<=", first, index), op("<", index, op("*", second, self.pick(1, 5, 40)))),)
            keys = [op("==", self.new_read(self.pick("i32", "i64"), inner), i) for i in names(scope[:2])]
            return (op("and", *keys) if len(keys) > 1 else keys[0],)
        if self.chance(0.4):
            return (self.expression("bool", scope + inner, self.pick(0, 1)),)
        limit = self.affine(scope) if self.chance(0.6) else self.new_read("i32", self.some(scope, 0.5))
        index = self.pick(*names(inner))
        forms = [lambda: op(self.pick("<", "<=", ">", ">="), index, limit)] * 3 + [
            lambda: op("and", op("<=", limit, index), op("<", index, op("+", limit, self.pick(2, 9, 40)))),
            lambda: op("<", call("abs", op("-", index, limit)), self.pick(2, 9, 40)),
            lambda: op("==", op("//", index, size := self.pick(4, 32)), op("//", limit, size)),
            *[lambda: op("==", self.new_read(self.pick("i32", "i64", "u8"), self.some(inner, 0.9)), limit)] * 2,
        ]
        return (self.pick(*forms)(),)

    def any_reduction(self, kind, scope, depth):
        name = self.pick(
            *{
                "bool": ["any", "all"],
                "int": ["sum", "sum", "prod", "max", "min", "argmax", "argmax", "argmin", "top", "argtop"],
                "float": ["sum", "sum", "sum", "mean", "max", "min", "prod", "logsumexp", "top"],
                "complex": ["sum", "sum", "mean", "prod"],
            }[kind]
        )
        finds_index = name.startswith("arg")
        inner = self.indices(
            scope, 1 if finds_index or name == "top" else self.pick(1, 1, 1, 2, 3), self.pick(0.5, 1, 1)
        )
        if finds_index or (name, kind) == ("mean", "float"):
            kind = self.pick("float", "int")
        # A scan's or a keyed reduction's terms don't depend on all the indices around it.
        term = self.expression(kind, tuple(self.some(scope, 0.5)) + inner, depth - 1) if self.chance(0.2) else None
        filters = self.filters(scope, inner, 0.9 if term else 0.25)
        term = term or self.expression(kind, scope + inner, depth - 1)
        rank = None
        if name.endswith("top"):
            rank = self.affine(scope) if filters else op("%", self.affine(scope), inner[0][1])
        return reduction(name, inner, term, *filters, rank=rank)

    def product(self, kind, scope):
        """A contraction: a matrix product, or with a window a convolution."""
        dtype = self.pick(*TYPES[kind], *{"float": ["f16", "bf16"] * 3, "int": ["i8"] * 3}.get(kind, []))
        sides = [0, 1, *(self.pick(0, 1, 2) for _ in scope)][: len(scope)]
        self.random.shuffle(sides)
        rows, columns, batch = (
            [index for index, s in zip(scope, sides, strict=True) if s == side] for side in range(3)
        )
        taps = tuple((self.fresh("r"), self.extent(4)) for _ in rows[:2] if self.chance(0.3))[: 6 - len(scope)]
        inner = self.indices(scope + taps, self.pick(1, 1, 1, 2))

        def arrange(*groups):
            return batch + [index for group in self.random.sample(groups, len(groups)) for index in group]

        left = self.new_read(dtype, arrange(rows, inner))
        for (row, _), (tap, _) in zip(rows, taps, strict=False):
            moved = op(
                "-", op("+", op("*", row, self.pick(1, 1, 2)), op("*", tap, self.pick(1, 1, 2))), self.pick(0, 1)
            )
            left = replace(left, args=tuple(moved if arg.head == row else arg for arg in left.args))
        if self.chance(0.2):
            left = call(dtype, op(self.pick("+", "*"), left, self.new_read(self.pick(*TYPES[kind]), self.some(inner))))
        if taps:
            left = call("pad", left, self.pick(0, 0, 0, 1))
        other = self.pick(*TYPES[kind], *TYPES["int"]) if self.chance(0.15) else dtype
        right = self.new_read(other, arrange(columns, taps + inner))
        if other != dtype and self.chance(0.6):
            right = call(dtype, right)
        name, times = self.pick(("min", "+"), ("max", "*")) if kind != "complex" and self.chance(0.08) else ("sum", "*")
        return reduction(name, taps + inner, op(times, left, right), *self.filters(scope, inner, 0.08))


def generate(seed):
    return Generator(seed).generate()
