"""A random program in other words gives the same values, at about the same predicted cost."""

import os
from dataclasses import replace

import isaac
import pytest
from checker import check, describe
from generator import generate
from spellings import respell
from writer import source_of

SEEDS = range(*map(int, os.environ.get("ISAAC_SEEDS", "0:30").split(":")))


def two_spellings(seed):
    for number in range(100 * seed, 100 * seed + 100):
        program = generate(number)
        if other := respell(program, seed):
            print(f"{describe(program)}\n\n{source_of(other)}")
            return program, other
    raise AssertionError("no program could be respelled")


@pytest.mark.parametrize("seed", SEEDS)
def test_same_values(seed, device):
    if os.environ.get("DEVICE", device) != device:
        pytest.skip("DEVICE names another device")
    _, other = two_spellings(seed)
    check(replace(other, schedules=other.schedules[:2]), device, on_schedule=print)


def predict(program):
    """With its long extents so much longer that launches aren't all of the cost."""
    program = program.resized({e: n * 4 for e, n in program.extents.items() if n >= 16 or e[0] == "B"})
    arguments = [
        program.contents(p).item() if p.role == "scalar" else isaac.Spec(program.shape(p), p.dtype)
        for p in program.parameters
        if p.role != "output"
    ]
    return isaac.compile(source_of(program), name="f", device="sim").plan(*arguments, arch="sm_90a").microseconds


@pytest.mark.parametrize("seed", SEEDS)
def test_about_the_same_cost(seed):
    fast, slow = sorted(map(predict, two_spellings(seed)))
    assert slow <= 2 * fast + 5
