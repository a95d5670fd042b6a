"""Runs a program on a device and compares it with the oracle."""

from random import Random

import isaac
import numpy as np
from oracle import Oracle
from schedules import edit, pick
from writer import source_of


def describe(program):
    views = {p.name: program.place(p)[0] for p in program.parameters if p.layout}
    layouts = [
        f"{name}: strides {view.strides}, address {view.ctypes.data % 16} mod 16" for name, view in views.items()
    ]
    specials = [f"{p.name} holds extreme values" for p in program.parameters if p.has_specials]
    specials += [f"{p.name} is the same view as {p.same_as}" for p in program.parameters if p.same_as]
    return "\n".join([source_of(program), f"{program.extents}, dynamic {program.ranges()}", *layouts, *specials])


@np.errstate(all="ignore")
def compare(name, actual, expected):
    actual = actual.astype(expected.data.dtype)
    agrees = (actual == expected.data) | (actual != actual) & (expected.data != expected.data)
    if np.any(expected.error):
        agrees |= np.abs(actual - expected.data) <= 2 * expected.error
    if not agrees.all():
        place = tuple(np.argwhere(~agrees)[0].tolist())
        raise AssertionError(
            f"wrong result: {name}{list(place)} is {actual[place]}, not {expected.data[place]} "
            f"± {2 * expected.error[place]:.2g}; {np.sum(~agrees)} of {agrees.size} differ"
        )


def check(program, device, on_schedule=lambda schedule: None):
    """Raises AssertionError if any of the program's schedules gives a wrong result or a stray write."""
    expected = Oracle(program).run()
    kernel = isaac.compile(source_of(program), name="f", device=device, dynamic=program.ranges())
    schedules = None
    for place in program.schedules[: 1 if device == "cpu" else None]:
        placed = {p: program.place(p) for p in program.parameters}
        arguments = {
            p.name: v.item() if p.role == "scalar" else v for p, (v, _) in placed.items() if p.role != "output"
        }
        for p in program.parameters:
            if overwritten := program.parameter(p.same_as):
                placed[p] = placed.pop(overwritten)
        before = {p: memory.copy() for p, (_, memory) in placed.items()}
        if outputs := tuple(view for p, (view, _) in placed.items() if p.role == "output"):
            arguments["out"] = outputs
        schedules = schedules or kernel.schedules(**arguments)
        schedule = pick(schedules, place % 1)
        if is_edited := place >= 1:
            schedule = edit(schedule, Random(place))
        on_schedule(schedule)
        try:
            kernel(**arguments, schedule=schedule)
        except (isaac.ArgumentError, isaac.CompileError):
            if is_edited:
                continue
            raise

        for parameter, (view, memory) in placed.items():
            if parameter.name in expected:
                compare(parameter.name, view, expected[parameter.name])
                offset = view.ctypes.data - memory.ctypes.data
                np.ndarray(view.shape, view.dtype, before[parameter], offset, view.strides)[...] = view
            assert np.array_equal(memory, before[parameter]), f"stray write: in or around {parameter.name}"
