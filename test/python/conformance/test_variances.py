"""Squares that are summed beside their mean are as accurate as those that wait for it."""

import isaac
import numpy as np
import pytest
from reference import exact, sample

SOURCE = """kernel f<T>(x: T[M, N]) -> (avg: T[M], var: T[M]) {
  avg[m] = mean(x[m, n] for n)
  var[m] = mean((x[m, n] - avg[m]) ** 2 for n)
}"""

# One step, many steps, a thread alone, a cluster, and two launches.
TILINGS = [
    ("", "1,4096", "threads=1,128 runs=1,4"),
    ("", "2,24", "threads=2,3 runs=1,4"),
    ("", "32,1", "threads=32,1"),
    ("", "1,64 split=5", "threads=1,64"),
    ("parts=7", None, None),
]


def moments(device, x, tiling, source=SOURCE):
    rewrite, tile, layouts = tiling
    passes = f"isaac-normalize,isaac-recognize{{online=true}},isaac-rewrite{{{rewrite}}},isaac-fuse,"
    passes += (
        f"isaac-tile{{sizes={tile}}},isaac-assign-layouts{{{layouts}}}" if tile else "isaac-tile,isaac-assign-layouts"
    )
    return isaac.compile(source, device=device)(x, schedule=passes)


@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize("element, offset, tolerance", [("f32", 1e4, 1e-6), ("f64", 1e13, 1e-14)])
def test_a_large_mean_costs_no_accuracy(ptx_device, tiling, element, offset, tolerance):
    x = sample(element, 6, 3001)
    x[1:] += offset
    x[2, 0] = x[3, -1] = 0
    x[4] = np.sort(x[4])
    x[5, :1000] *= -1
    avg, var = moments(ptx_device, x, tiling)
    np.testing.assert_allclose(avg, exact(x).mean(1), atol=offset * tolerance)
    np.testing.assert_allclose(var, ((exact(x) - exact(avg)[:, None]) ** 2).mean(1), rtol=tolerance)


@pytest.mark.parametrize("tiling", TILINGS)
def test_special_values_give_what_two_passes_give(ptx_device, tiling):
    x = sample("f32", 9, 701)
    x[0], x[1], x[2] = 3, 2.0**100, 3e38
    x[3, 5], x[4, 700], x[5, [0, 9]] = np.nan, np.inf, [np.inf, -np.inf]
    x[6] *= 1e30
    x[7, [3, 4]] = 3e38, -3e38
    x[8] *= 1e-30
    np.testing.assert_array_equal(moments(ptx_device, x, tiling)[1], [0, 0, np.inf, *[np.nan] * 3, np.inf, np.inf, 0])


@pytest.mark.parametrize("tiling", TILINGS[:2])
def test_the_center_need_not_be_the_mean(ptx_device, tiling):
    source = SOURCE.replace("(x[m, n] - avg[m])", "(2 * avg[m] + m - x[m, n])")
    x = sample("f32", 3, 500) + 4
    expected = ((2 * exact(x).mean(1) + np.arange(3))[:, None] - exact(x)) ** 2
    np.testing.assert_allclose(moments(ptx_device, x, tiling, source)[1], expected.mean(1), rtol=1e-6)
