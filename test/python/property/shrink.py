"""Runs random programs, each in its own process, and prints a minimal form of each that fails."""

import argparse
import multiprocessing
import os
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))  # As pytest does.

from checker import check, describe
from generator import generate
from oracle import Oracle, UndecidedError
from programs import Expr


def attempt(program, device, pipe):
    try:
        check(program, device, on_schedule=lambda schedule: pipe.send((schedule, "crashed")))
        pipe.send(None)
    except Exception as error:
        pipe.send((None, f"{type(error).__name__}: {error}"))


def find_fault(program, device, timeout):
    """What went wrong and under which schedule, or None."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=attempt, args=(program, device, sender))
    child.start()
    sender.close()
    schedule, fault = "", "crashed"
    try:
        while receiver.poll(timeout):
            if (report := receiver.recv()) is None:
                return None
            schedule, fault = report[0] or schedule, report[1]
        fault = "timed out"
    except EOFError:
        pass
    finally:
        child.kill()
        child.join()
    return f"{fault}\nschedule: {schedule}"


def gist(fault):
    """A fault's first words, without the names and numbers that shrinking changes."""
    return fault and re.sub(r"\S*\d\S*", "", fault.splitlines()[0]).split()[:5]


def simpler_expressions(expr):
    if expr.form == "claim":
        return
    yield from expr.args if expr.form != "read" else ()
    if expr.form == "reduce" and len(expr.args) > 1:
        yield replace(expr, args=expr.args[:1])
    if expr.form != "literal":
        yield Expr("literal", 1)
    for i, arg in enumerate(expr.args):
        for simpler in simpler_expressions(arg):
            yield replace(expr, args=(*expr.args[:i], simpler, *expr.args[i + 1 :]))


def replaced(items, i, *new):
    return (*items[:i], *new, *items[i + 1 :])


def without_unused(program):
    exprs = [expr for statement in program.statements for expr in statement.walk()]
    used = {expr.head for expr in exprs} | {statement.name for statement in program.statements}
    parameters = tuple(p for p in program.parameters if p.name in used)
    used |= {extent for holder in (*exprs, *program.statements) for _, extent in holder.indices}
    used |= {extent for parameter in parameters for extent in parameter.shape}
    for extent, formula in reversed(program.formulas):
        used |= {part.head for part in formula.walk() if extent in used}
    extents = {extent: size for extent, size in program.extents.items() if extent in used}
    formulas = tuple(pair for pair in program.formulas if pair[0] in used)
    return replace(program, parameters=parameters, extents=extents, formulas=formulas)


def simpler_programs(program):
    if len(program.schedules) > 1:
        yield from (replace(program, schedules=(place,)) for place in program.schedules)
    if program.dynamic:
        yield replace(program, dynamic=())
    if program.is_terse:
        yield replace(program, is_terse=False)
    yield from (replace(program, formulas=replaced(program.formulas, i)) for i in range(len(program.formulas)))
    for i in reversed(range(len(program.statements))):
        yield replace(program, statements=replaced(program.statements, i))
    for i, statement in enumerate(program.statements):
        if statement.is_called:
            inlined = replace(statement, is_called=False, dtype="")
            yield replace(program, statements=replaced(program.statements, i, inlined))
        for value in simpler_expressions(statement.value):
            yield replace(program, statements=replaced(program.statements, i, replace(statement, value=value)))
    for i, parameter in enumerate(program.parameters):
        for plainer in replace(parameter, layout=0), replace(parameter, has_specials=False):
            if plainer != parameter:
                yield replace(program, parameters=replaced(program.parameters, i, plainer))
    for extent in program.free_extents():
        size = program.extents[extent]
        smaller = (program.resized({extent: n}) for n in (1, 2, size // 2) if 0 < n < size)
        yield from (other for other in smaller if min(other.extents.values()) >= 0)


def shrink(program, fault, device, timeout):
    # After a step, the candidates before it have mostly been tried, so they wait for the next round.
    skipped, has_shrunk = 0, False
    while True:
        for number, candidate in enumerate(map(without_unused, simpler_programs(program))):
            try:
                if number < skipped or not Oracle(candidate).run():
                    continue
            except UndecidedError:
                continue
            if gist(found := find_fault(candidate, device, timeout)) == gist(fault):
                program, fault, skipped, has_shrunk = candidate, found, number, True
                break
        else:
            if not has_shrunk:
                return program, fault
            skipped, has_shrunk = 0, False


def examine(seed, options):
    """What to print about a program, or nothing if it passes."""
    program = generate(seed)
    with tempfile.TemporaryDirectory() as os.environ["ISAAC_CACHE_DIR"]:
        if not (fault := find_fault(program, options.device, options.timeout)):
            return ""
        report = f"seed {seed}: {fault.splitlines()[0]}"
        if options.list:
            return report
        program, fault = shrink(program, fault, options.device, options.timeout)
    return f"{report}\n{describe(program)}\n{fault}\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="+", help="seeds, or ranges as FIRST:END")
    parser.add_argument("--device", default="sim")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one schedule")
    parser.add_argument("--list", action="store_true", help="print one line a failure, and shrink nothing")
    parser.add_argument("--jobs", type=int, default=1, help="programs at once")
    options = parser.parse_args()
    ranges = [[int(end) for end in word.split(":")] for word in options.seeds]
    seeds = [seed for ends in ranges for seed in (range(*ends) if len(ends) > 1 else ends)]
    failures = 0
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
        for report in filter(None, pool.map(partial(examine, options=options), seeds)):
            failures += 1
            print(report, flush=True)
    print(f"{failures} of {len(seeds)} programs failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
