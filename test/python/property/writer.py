"""Writes a program as source, whose kernel is named `f`."""

import re
from dataclasses import replace

from programs import Parameter, as_expr


def declare(p):
    shape = "" if p.role == "scalar" else f"[{', '.join(p.shape)}]"
    return f"{'inout ' * (p.role == 'inout')}{p.name}: {p.dtype}{shape}"


def signature(name, parameters, consts):
    inputs = [*(declare(p) for p in parameters if p.role != "output"), *(f"const {const}" for const in consts)]
    outputs = [declare(p) for p in parameters if p.role == "output"]
    return f"kernel {name}({', '.join(inputs)})" + f" -> ({', '.join(outputs)})" * bool(outputs)


class Writer:
    def __init__(self, program):
        self.program, self.callees = program, []
        lets = [s for s in program.statements if not program.parameter(s.name)]
        self.lets = {s.name: Parameter(s.name, "output", s.dtype, tuple(e for _, e in s.indices)) for s in lets}
        self.tensors = self.lets | {p.name: p for p in program.parameters}

    def unbound(self, parameters):
        bound = self.program.bound_extents(parameters)
        return [extent for extent in self.program.free_extents() if extent not in bound]

    def without_bounds(self, indices, parts):
        """An index needs none if all the dimensions that it subscripts alone have its extent."""
        reads = [part for part in parts if part.form == "read"]
        alone = [pair for r in reads for pair in zip(r.args, self.tensors[r.head].shape, strict=True)]
        return tuple(
            (i, "" if {e for s, e in alone if s == as_expr(i)} == {extent} else extent) for i, extent in indices
        )

    def terse(self, expr):
        indices = self.without_bounds(expr.indices, expr.walk()) if expr.form == "reduce" else expr.indices
        return replace(expr, args=tuple(map(self.terse, expr.args)), indices=indices)

    def statement(self, s):
        if not self.program.is_terse:
            return str(s)
        if s.name in self.lets:
            indices = self.without_bounds(s.indices, s.walk())
        elif s.update:
            inferred = self.without_bounds(s.indices, s.walk())
            indices = tuple((i, "" if as_expr(i) in s.subscripts else extent) for i, extent in inferred)
        else:
            indices = tuple((index, "") for index, _ in s.indices)
        return str(replace(s, indices=indices, value=self.terse(s.value)))

    def call(self, statements):
        """Adds a kernel with these statements, and returns the line that calls it."""
        name, targets = f"make_{statements[0].name}", [self.tensors[s.name] for s in statements]
        used = {expr.head for s in statements for expr in s.walk()} - {s.name for s in statements}
        lets = [replace(p, role="input", dtype=f"T{p.name}") for p in self.lets.values() if p.name in used]
        passed = [p for p in self.program.parameters if p.name in used]
        passed = lets + [p if p.role == "scalar" else replace(p, role="input") for p in passed]
        passed += [p for p in targets if p.role == "inout"]
        outputs = [p for p in targets if p.role == "output"]
        if self.program.is_terse:
            consts = self.unbound(passed)
            arguments = [p.name for p in passed if p.role != "scalar"]
            passed.sort(key=lambda p: p.role == "scalar")
            arguments += [f"{k}={k}" for k in (*consts, *(p.name for p in passed if p.role == "scalar"))]
        else:
            consts = self.program.free_extents()
            arguments = [*(p.name for p in passed), *consts]
        heading = signature(f"{name}<{', '.join(p.dtype for p in lets)}>", passed + outputs, consts)
        self.callees.append(f"{heading} {{ {'; '.join(map(self.statement, statements))} }}")
        left = f"{', '.join(p.name for p in outputs)} = " * bool(outputs)
        return f"{left}{name}({', '.join(arguments)})"

    def runs(self):
        """Called statements that follow each other share a kernel, if all are `let`s or none is."""
        runs = []
        for s in self.program.statements:
            last = runs[-1][-1] if runs else None
            if last and last.is_called and s.is_called and (last.name in self.lets) == (s.name in self.lets):
                runs[-1].append(s)
            else:
                runs.append([s])
        return runs

    def write(self):
        program = self.program
        consts = [f"{extent} = {program.extents[extent]}" for extent in self.unbound(program.parameters)]
        lines = [signature("f", program.parameters, consts) + " {"]
        for run in self.runs():
            line = self.call(run) if run[0].is_called else self.statement(run[0])
            lines.append(f"  {'let ' * (run[0].name in self.lets)}{line}")
        formulas = {extent: str(program.written(formula)) for extent, formula in program.formulas}
        return re.sub(r"\w+", lambda word: formulas.get(word[0], word[0]), "\n".join([*self.callees, *lines, "}"]))


def source_of(program):
    return Writer(program).write()
