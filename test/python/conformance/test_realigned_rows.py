"""Tiles that move back to aligned addresses give the right results, and touch nothing else."""

import re

import isaac
import numpy as np
import pytest
from reference import assert_matches, exact, sample

NORM = """kernel f<T>(x: T[M, N], g: T[N], b: T[N]) -> (y: T[M, N]) {
  let d[m, n] = x[m, n] - mean(x[m, j] for j)
  y[m, n] = d[m, n] * rsqrt(mean(d[m, j] * d[m, j] for j) + 1e-5) * g[n] + b[n]
}"""

# A row in registers, in several steps, shared by a cluster, and several rows for each thread.
TILINGS = [
    ("1,512", "threads=1,32 runs=1,8"),
    ("2,128", "threads=2,16 runs=1,4"),
    ("1,256 split=3", "threads=1,32 runs=1,8"),
    ("2,192 split=3 interleave=64", "threads=2,8 runs=1,8"),
    ("6,512 early-reads=true prefetch=1 lookahead=1", "threads=2,64 runs=3,8"),
]


def realigned(tile, layouts):
    start = "isaac-normalize,isaac-recognize,isaac-rewrite,isaac-fuse"
    return f"{start},isaac-tile{{sizes={tile} realign=true}},isaac-assign-layouts{{{layouts}}}"


def layer_norm(x, g, b):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * g + b


def view(memory, first, gap, rows, length):
    return memory[first : first + rows * (length + gap)].reshape(rows, -1)[:, :length]


@pytest.mark.parametrize("element", ["bf16", "f32"])
@pytest.mark.parametrize("x_at, y_at, g_at", [((0, 0), (0, 0), 0), ((3, 1), (0, 0), 1), ((0, 0), (5, 2), 0)])
@pytest.mark.parametrize("length", [501, 510])
@pytest.mark.parametrize("tiling", TILINGS)
def test_a_norm_touches_nothing_beside_its_rows(ptx_device, element, x_at, y_at, g_at, length, tiling):
    around = np.full(6000, np.nan, sample(element, 1).dtype)
    x, memory = view(around, *x_at, 11, length), sample(element, 6000, salt="out")
    x[:] = sample(element, 11, length)
    g, b = sample(element, length + g_at)[g_at:], sample(element, length, salt="b")
    y, before = view(memory, *y_at, 11, length), memory.copy()
    isaac.compile(NORM, device=ptx_device)(x, g, b, out=y, schedule=realigned(*tiling))
    assert_matches(y, layer_norm(exact(x), exact(g), exact(b)))
    y[:] = view(before, *y_at, 11, length)
    assert memory.tobytes() == before.tobytes()


@pytest.mark.parametrize("dynamic", [["M"], ["N"], ["M", "N"]])
@pytest.mark.parametrize("tiling", TILINGS[:4])
def test_extents_may_be_passed_at_launch(ptx_device, dynamic, tiling):
    kernel = isaac.compile(NORM, device=ptx_device, dynamic=dynamic)
    for rows, length in (9, 333), (2, 1030), (5, 3):
        inputs = sample("f16", rows, length), sample("f16", length), sample("f16", length, salt="b")
        assert_matches(kernel(*inputs, schedule=realigned(*tiling)), layer_norm(*map(exact, inputs)))


@pytest.mark.parametrize("tiling", TILINGS)
def test_a_row_may_be_replaced_in_place(ptx_device, tiling):
    source = "kernel f(x: f16[M, N], g: f16[N]) -> (y: f16[M, N]) { y[m, n] = x[m, n] * g[n] }"
    x, g = sample("f16", 9, 495), sample("f16", 495)
    expected = x * g
    isaac.compile(source, device=ptx_device)(x, g, out=x, schedule=realigned(*tiling))
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize("dtype, least", [(np.float16, -np.inf), (np.int32, -(2**31)), (np.int8, -128)])
def test_no_place_before_a_row_wins_a_tie(ptx_device, tiling, dtype, least):
    x = np.full((9, 301), least, dtype)
    x[::3, -1] = x[4, 5] = x[4, 7] = 1
    kernel = isaac.compile("kernel f<T>(x: T[M, N]) -> (y: i64[M]) { y[m] = argmax(x[m, n] for n) }", device=ptx_device)
    np.testing.assert_array_equal(kernel(x, schedule=realigned(*tiling)), x.argmax(1))


@pytest.mark.parametrize("tiling", TILINGS)
def test_a_filter_keeps_the_last_of_its_terms(ptx_device, tiling):
    source = "kernel f(x: u8[M, N]) -> (y: i32[M]) { y[m] = sum(x[m, n] for n if n >= 9 * m and n < 122 + m) }"
    x = sample("u8", 14, 301)
    y = isaac.compile(source, device=ptx_device)(x, schedule=realigned(*tiling))
    np.testing.assert_array_equal(y, [row[9 * m : 122 + m].sum() for m, row in enumerate(x)])


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
@pytest.mark.parametrize("tiling", TILINGS[:2])
def test_padding_is_not_taken_from_the_next_row(ptx_device, dtype, tiling):
    source = "kernel f<T>(x: T[M, N]) -> (y: T[M, N + 5]) { y[m, n] = pad(x[m, n - 2], 0) + pad(x[m, n - 3], 1) }"
    x = np.random.default_rng(0).integers(-50, 50, (17, 203), dtype)
    y = isaac.compile(source, device=ptx_device)(x, schedule=realigned(*tiling))
    np.testing.assert_array_equal(y, np.pad(x, [(0, 0), (2, 3)]) + np.pad(x, [(0, 0), (3, 2)], constant_values=1))


@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize("level, term", [("mean", "(g[j] - level[m]) ** 2"), ("max", "exp(g[j] - level[m])")])
def test_a_reduction_may_be_the_same_for_every_row(ptx_device, tiling, level, term):
    source = f"""kernel f(x: f32[M, N], g: f32[N]) -> (y: f32[M, N]) {{
      let copies[m < M, n] = g[n]
      let level[m] = {level}(copies[m, j] for j)
      y[m, n] = x[m, n] + sum({term} for j)
    }}"""
    inputs = sample("f32", 7, 301), sample("f32", 301)
    y = isaac.compile(source, device=ptx_device)(*inputs, schedule=realigned(*tiling))
    assert_matches(y, isaac.compile(source, device="cpu")(*inputs))


def test_a_long_odd_row_moves_by_whole_vectors():
    shapes = [isaac.Spec(shape, np.float16) for shape in ((64, 4001), (4001,), (4001,))]
    ptx = isaac.compile(NORM, device="sim").ptx(*shapes, schedule=realigned("1,4096", "threads=1,128 runs=1,8"))
    # Four of x and of y, and twice as many of g and b.
    assert len(re.findall(r"ld\.global\.v4", ptx)) == 20 and len(re.findall(r"st\.global\.v4", ptx)) == 4


def test_columns_cannot_be_realigned():
    kernel = isaac.compile("kernel f(x: f16[M, N]) -> (y: f16[N]) { y[n] = sum(x[m, n] for m) }", device="sim")
    with pytest.raises(isaac.CompileError, match="'realign' needs contiguous rows"):
        kernel(sample("f16", 40, 301), schedule=realigned("256,4", "threads=32,1 runs=8,1"))
