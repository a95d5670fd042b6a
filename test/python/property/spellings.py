"""Writes a program in other words: factors in another order, filters as choices or factors, lets inlined or named."""

import itertools
from dataclasses import replace
from random import Random

import numpy as np
from oracle import Oracle, UndecidedError
from programs import Statement, call, names, op, read


def factors_of(term):
    return [f for arg in term.args for f in factors_of(arg)] if term.head == "*" else [term]


def regroup(expr, random):
    factors = factors_of(expr.args[0])
    if len(factors) == 1:
        return None
    random.shuffle(factors)
    while len(factors) > 1:
        at = random.randrange(len(factors) - 1)
        factors[at : at + 2] = [op("*", *factors[at : at + 2])]
    return replace(expr, args=(factors[0], *expr.args[1:]))


def unfilter(expr, random):
    if len(expr.args) == 1:
        return None
    term, kept = expr.args
    forms = call("where", kept, term, 0), call("where", op("not", kept), 0, term), op("*", term, kept)
    return replace(expr, args=(random.choice(forms),))


def rename(expr, new, suffix):
    """Puts `new` in place of its indices, and keeps those of the reductions apart from any around them."""
    if expr.form == "name":
        return new.get(expr.head, expr)
    inner = tuple((index + suffix, extent) for index, extent in expr.indices)
    new = new | {
        old: replace(expr, form="name", head=old + suffix, args=(), indices=(), rank=None)
        for old in names(expr.indices)
    }
    args = tuple(rename(arg, new, suffix) for arg in expr.args)
    return replace(expr, args=args, indices=inner, rank=expr.rank and rename(expr.rank, new, suffix))


class Speller:
    def __init__(self, program, seed):
        self.program, self.random, self.counter = program, Random(seed), itertools.count()
        self.statements = []

    def spell(self):
        for statement in self.program.statements:
            value = self.visit(statement.value, statement.indices, is_free=not statement.update)
            self.statements.append(replace(statement, value=value))
        return replace(self.program, statements=tuple(self.statements))

    def visit(self, expr, scope, is_free):
        """`is_free` says that no `pad`, choice or filter keeps the reads of `expr` in bounds."""
        if expr.form == "claim":
            return expr
        guards = expr.head in ("pad", "where", "and", "or") or (expr.form == "reduce" and len(expr.args) > 1)
        inner = (*scope, *expr.indices)
        expr = replace(expr, args=tuple(self.visit(arg, inner, is_free and not guards) for arg in expr.args))
        if expr.form == "reduce" and expr.head == "sum":
            for change in unfilter, regroup:
                expr = (self.random.random() < 0.7 and change(expr, self.random)) or expr
        if is_free and expr.form == "read" and self.random.random() < 0.5:
            return self.inline(expr)
        if is_free and expr.form in ("reduce", "operator") and self.random.random() < 0.2:
            return self.name(expr, scope)
        return expr

    def inline(self, expr):
        let = next((s for s in self.statements if s.name == expr.head and not self.program.parameter(s.name)), None)
        if not let or let.dtype or any(arg.form != "name" for arg in expr.args) or self.reads_an_inout(let.value):
            return expr
        return rename(let.value, dict(zip(names(let.indices), expr.args, strict=True)), f"_{next(self.counter)}")

    def name(self, expr, scope):
        used = {part.head for part in expr.walk()}
        indices = tuple(index for index in scope if index[0] in used)
        if not any(part.form == "read" for part in expr.walk()) or self.reads_an_inout(expr):
            return expr
        self.statements.append(Statement(f"named{next(self.counter)}", indices, expr))
        return read(self.statements[-1].name, *names(indices))

    def reads_an_inout(self, expr):
        changed = {p.name for p in self.program.parameters if p.role == "inout"}
        return any(part.head in changed for part in expr.walk())


def respell(program, seed):
    """None unless the new words mean the same on the program's data, which an infinity or a wrap can prevent."""
    other = Speller(program, seed).spell()
    try:
        before, after = Oracle(program).run(), Oracle(other).run()
    except UndecidedError:
        return None
    for name, value in before.items():
        error = value.error + after[name].error
        if not np.isclose(after[name].data, value.data, rtol=0, atol=error, equal_nan=True).all():
            return None
    return other if other != program else None
