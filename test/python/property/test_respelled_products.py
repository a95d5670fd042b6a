"""A product has the same values, and about the same cost, however its factors and its filter are spelled.

ISAAC_SPELLINGS=FIRST:END picks the products.
"""

import os
import random

import isaac
import numpy as np
import pytest
from reference import assert_matches, sample

SEEDS = range(*map(int, os.environ.get("ISAAC_SPELLINGS", "0:4").split(":")))
SOURCE = """kernel f<T>(a: T[M, K], b: T[N, K], r: T[M], s: f32[N], g: T[K]) -> (y: f32[M, N]) {{
  y[m, n] = sum({})
}}"""
# The conditions of each line mean the same.
FILTERS = [
    ["true"],
    ["k <= m", "not m < k", "m - k + 1 > 0"],
    ["abs(k - n) < 40", "-40 < k - n < 40", "not (k >= n + 40 or k <= n - 40)"],
    ["k // 64 == m // 64", "m // 64 * 64 <= k < m // 64 * 64 + 64"],
]


def spell(rng, factors, conditions):
    terms = rng.sample(factors, len(factors))
    while len(terms) > 1:
        place = rng.randrange(len(terms) - 1)
        terms[place : place + 2] = [f"({terms[place]} * {terms[place + 1]})"]
    kept = rng.choice(conditions)
    forms = "{0} for k if {1}", "where({1}, {0}, 0) for k", "where(not ({1}), 0, {0}) for k"
    return SOURCE.format(rng.choice(forms).format(terms[0], kept))


@pytest.mark.parametrize("seed", SEEDS)
def test_two_spellings(seed, ptx_device):
    rng = random.Random(seed)
    element, conditions = rng.choice(["f16", "bf16"]), rng.choice(FILTERS)
    factors = ["a[m, k]", "b[n, k]", *rng.sample(["r[m]", "s[n]", "g[k]", "0.3", "(-2)"], rng.randint(1, 3))]
    types = element, element, element, "f32", element
    values = [sample(t, *shape) for t, shape in zip(types, [(72, 200), (40, 200), (72,), (40,), (200,)], strict=True)]
    values[0][5, 150], values[1][3, 20], values[3][9] = np.nan, np.inf, 0
    large = [isaac.Spec((4096,) * value.ndim, t) for value, t in zip(values, types, strict=True)]
    times = []
    for source in spell(rng, factors, conditions), spell(rng, factors, conditions):
        print(source)
        kernel = isaac.compile(source, device=ptx_device)
        times.append(kernel.plan(*large).microseconds)
        schedule = next((s for s in kernel.schedules(*values) if "warps=" in s), None)
        assert_matches(kernel(*values, schedule=schedule), isaac.compile(source, device="cpu")(*values))
    # Regrouped factors may need a pass over one operand, which checks their range.
    one_pass = isaac.compile("kernel f<T>(a: T[M, K]) -> (y: T[M]) { y[m] = max(a[m, k] for k) }", device=ptx_device)
    assert max(times) <= 1.25 * min(times) + one_pass.plan(large[0]).microseconds
