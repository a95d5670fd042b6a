"""Quotients that share a divisor have the bits that IEEE division gives."""

import isaac
import numpy as np
import pytest

SOURCE = "kernel f(x: f32[M, N], d: f32[M]) -> (y: f32[M, N]) { y[m, n] = x[m, n] / d[m] }"
START = "isaac-normalize,isaac-recognize,isaac-rewrite,isaac-fuse"


def check(device, x, d, run=4):
    """Each thread divides `run` elements of one row."""
    pinned = f"{START},isaac-tile{{sizes=32,{run}}},isaac-assign-layouts{{threads=32,1}}"
    x, d = np.ascontiguousarray(x, np.float32), np.ascontiguousarray(d, np.float32)
    with np.errstate(all="ignore"):
        expected = x / d[:, None]
    y = isaac.compile(SOURCE, device=device)(x, d, schedule=pinned)
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(np.signbit(y[expected == 0]), np.signbit(expected[expected == 0]))


def test_quotients_nearest_to_ties(ptx_device):
    """The dividend x has x 2^25 = q d + rest for an odd q and a tiny rest."""
    divisors = [2**24 - 1, 2**23 + 1, *(np.random.default_rng(0).integers(2**23, 2**24, 4000) | 1).tolist()]
    x = [[rest * pow(2, -bits, d) % d for bits in (24, 25, 26) for rest in (1, -1, 3, -3)] for d in divisors]
    check(ptx_device, np.hstack([x, np.minimum(np.add(x, np.c_[divisors]), 2**24)]), divisors, run=24)


def test_all_sizes(ptx_device):
    random = np.random.default_rng(1)
    sizes = np.exp2(np.arange(-149.0, 128))
    d = np.repeat(sizes, 8) * random.uniform(1, 1.999, 8 * len(sizes)) * random.choice([1, 1, 1, -1], 8 * len(sizes))
    x = np.repeat(random.choice(sizes, (len(d), 40)), 4, 1) * random.uniform(-1.999, 1.999, (len(d), 160))
    check(ptx_device, x, d)


@pytest.mark.parametrize("run", [4, 20])
def test_special_values(ptx_device, run):
    special = np.array([0, 1, 6, 3 * 2.0**-149, 2.0**-126, 2.0**-100, 2.0**125, 3.4e38, np.inf, np.nan])
    special = np.concatenate([special, -special])
    check(ptx_device, np.tile(np.repeat(special, run), (len(special), 1)), special, run)
