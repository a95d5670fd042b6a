"""Random programs, shapes, layouts and schedules give what the language's rules say.

ISAAC_SEEDS=FIRST:END picks the programs, and DEVICE one device. `shrink.py` minimises a failure.
"""

import os

import pytest
from checker import check, describe
from generator import ALL_FORMS_FROM, generate

RARE = [
    146,  # A window whose channels end within a tile.
    7655,  # A repair inside a loop whose index it doesn't use.
    10009,  # Tiles that overlap, and both repair a NaN.
    21582,  # A sum inside a launch whose index it doesn't use.
    30405,  # An inner reduction with only some results that change with the outer one's steps.
    40212,  # A realigned sum whose terms are the same in every row.
    54593,  # Large products of 8-bit floats that cancel in a later sum.
    70519,  # A schedule that normalises a scatter after fusing it.
]
SAMPLE = [*range(120), *range(ALL_FORMS_FROM, ALL_FORMS_FROM + 40), *RARE]
SEEDS = range(*map(int, os.environ["ISAAC_SEEDS"].split(":"))) if "ISAAC_SEEDS" in os.environ else SAMPLE


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed, device):
    if os.environ.get("DEVICE", device) != device:
        pytest.skip("DEVICE names another device")
    program = generate(seed)
    print(describe(program))
    check(program, device, on_schedule=print)
