"""Reductions, alone and feeding one another."""

import isaac
import numpy as np
import pytest
from reference import array, assert_matches, exact, sample, softmax

INF, NAN = np.inf, np.nan
SOFTMAX = """kernel f<T>(x: T[R, C]) -> (y: T[R, C]) {
  let e[r, c] = exp(x[r, c] - max(x[r, j] for j))
  y[r, c] = e[r, c] / sum(e[r, j] for j)
}"""


def by_row(reduction, result="T", term="x[r, c]", condition=""):
    return f"kernel f<T>(x: T[R, C]) -> (y: {result}[R]) {{ y[r] = {reduction}({term} for c {condition}) }}"


@pytest.mark.parametrize("element", ["f16", "f32", "i64", "c64"])
@pytest.mark.parametrize("shape", [(1, 40003, 1), (257, 5, 1), (1, 300, 70), (6, 19, 5), (3, 0, 2), (0, 3, 2)])
def test_sum_over_the_middle(run, element, shape):
    source = "kernel f<T>(x: T[I, L, J]) -> (y: T[I, J]) { y[i, j] = sum(x[i, l, j] for l) }"
    x = sample(element, *shape)
    assert_matches(run(source, x), exact(x).sum(1), element)


@pytest.mark.parametrize("reduction", ["sum", "prod", "mean", "max", "min"])
def test_row_that_fills_no_warp(run, reduction):
    x = array("f32", [np.arange(-13, 0) / 4, np.arange(1, 14) / 4])
    assert_matches(run(by_row(reduction), x), getattr(np, reduction)(exact(x), axis=1))


@pytest.mark.parametrize("reduction, identity", [("sum", 0), ("prod", 1), ("max", -INF), ("min", INF), ("mean", NAN)])
def test_nothing_gives_the_identity(run, reduction, identity):
    assert_matches(run(by_row(reduction), sample("f32", 2, 0)), [identity] * 2)


def test_to_rank_zero(run):
    source = "kernel f(x: f32[R, C], s: f32[]) -> (y: f32[]) { y = s * sum(x[r, c] for r, c) }"
    assert_matches(run(source, np.ones((61, 67), np.float32), array("f32", 3)), 3.0 * 61 * 67)


def test_long_sums_stay_accurate(run):
    x = np.full((1, 300_000), 0.1, np.float32)
    np.testing.assert_allclose(run(by_row("sum"), x), exact(x).sum(1), rtol=2e-6)
    assert run(by_row("sum", "f32"), array("bf16", np.ones((1, 5001)))) == 5001


def test_integers_are_exact_and_wrap(run):
    x = array("i32", [[2**24, 1, 1], [-(2**31), -1, 0]])
    assert_matches(run(by_row("sum"), x), [2**24 + 2, 2**31 - 1])


@pytest.mark.parametrize("name, sign", [("max", 1), ("min", -1)])
def test_first_nan_else_first_best(run, name, sign):
    x = np.zeros((4, 5000), np.float32)
    x[0, [4999, 2048, 31]] = sign
    x[1, [3, 77, 3000]] = sign * INF, NAN, NAN
    x[2] = -sign * INF
    assert_matches(run(by_row(f"arg{name}", "i64"), x), [31, 77, 0, 0], "i64")
    assert_matches(run(by_row(name), x), [sign, NAN, -sign * INF, 0])


def test_filters(run):
    x = array("f32", [[NAN, NAN, NAN], [4, NAN, NAN], [6, 2, NAN]])
    assert_matches(run(by_row("mean", condition="if c < r"), x), [NAN, 4, 4])
    assert_matches(run(by_row("argmin", "i64", condition="if c < r"), x), [-1, 0, 1])
    assert_matches(run(by_row("sum", condition="if not isnan(x[r, c])"), x), [0, 4, 8.0])


def test_truth_values(run):
    x = sample("f32", 70, 9)
    assert_matches(run(by_row("any", "bool", "x[r, c] > 1.5"), x), (x > 1.5).any(1), "bool")
    assert_matches(run(by_row("all", "bool", "x[r, c] < 1.5"), x), (x < 1.5).all(1), "bool")
    assert_matches(run(by_row("sum", "i32", "x[r, c] < 0"), x), (x < 0).sum(1), "i32")


@pytest.mark.parametrize("element", ["bf16", "f32"])
@pytest.mark.parametrize("shape", [(9, 1), (37, 131), (2, 2048), (2, 33001)])
def test_softmax(run, element, shape):
    x = array(element, sample("f32", *shape) * 5)
    assert_matches(run(SOFTMAX, x), softmax(exact(x)))


def test_softmax_after_a_long_masked_stretch(run):
    x = np.full((2, 20000), -INF, np.float32)
    x[1, -4:] = 1000
    assert_matches(run(SOFTMAX, x), [[NAN] * 20000, [0] * 19996 + [0.25] * 4])


def test_variance_far_from_zero(run):
    source = """kernel f(x: f32[B, C, L]) -> (centre: f32[C], spread: f32[C]) {
      centre[c] = mean(x[b, c, l] for b, l)
      spread[c] = mean((x[b, c, l] - centre[c]) ** 2 for b, l)
    }"""
    x = array("f32", 8192 + np.arange(4 * 3 * 64).reshape(4, 3, 64) % 2)
    centre, spread = run(source, x)
    assert_matches(centre, [8192.5] * 3)
    assert_matches(spread, [0.25] * 3)


def test_gather_by_a_reduction(run):
    source = """kernel f(key: f32[R, C], value: i32[R, C]) -> (y: i32[R]) {
      y[r] = value[r, argmin(key[r, c] for c)]
    }"""
    key, value = sample("f32", 11, 300), sample("i32", 11, 300)
    assert_matches(run(source, key, value), value[np.arange(11), key.argmin(1)])


@pytest.mark.parametrize("reduction", ["sum", "max", "min"])
def test_long_reduction_keeps_all_64_bits(run, reduction):
    x = (np.arange(200_000).reshape(2, -1) % 1001 - 400) << 33
    assert_matches(run(by_row(reduction), x), getattr(np, reduction)(x, axis=1))


@pytest.mark.parametrize("best", ["argmin", "argmax"])
def test_the_first_best_among_neighbouring_and_special_values(ptx_device, best):
    tiny, huge = np.finfo(np.float32).smallest_subnormal, np.finfo(np.float32).max
    sizes = np.array([0, tiny, 1, 1 + 2**-23, huge, np.inf, np.nan], np.float32)
    values = np.concatenate([sizes, -sizes])
    x = np.array([[a] * 3 + [b, a, b, a, a] for a in values for b in values])
    kernel = isaac.compile(
        f"kernel f(x: f32[M, N]) -> (y: i64[M]) {{ y[m] = {best}(x[m, n] for n) }}", device=ptx_device
    )
    in_one_thread = "isaac-fuse,isaac-tile{sizes=32,8},isaac-assign-layouts{threads=32,1}"
    np.testing.assert_array_equal(kernel(x, schedule=in_one_thread), getattr(x, best)(1))


@pytest.mark.parametrize("length", [96, 77])
@pytest.mark.parametrize("window", ["c <= r", "c > r", "r - 20 <= c and c < r + 3", "c < 2 * r - 31"])
def test_a_filter_on_indices_keeps_each_of_its_terms(run, length, window):
    x = sample("f16", length, length)
    r, c = np.indices(x.shape)
    kept = np.vectorize(lambda r, c: eval(window))(r, c)
    source = f"kernel f(x: f16[R, C]) -> (y: f32[R]) {{ y[r] = sum(x[r, c] for c if {window}) }}"
    assert_matches(run(source, x), (exact(x) * kept).sum(1))


@pytest.mark.parametrize("shape", [(2, 9000), (128, 2100)])
def test_a_read_at_an_argmax_stays_in_bounds_in_every_thread(ptx_device, shape):
    source = "kernel f(x: f32[M, N], id: i32[N]) -> (y: i32[M]) { y[i] = id[argmax(x[i, j] for j)] }"
    x = sample("f32", *shape).copy("F")
    for dynamic in ({}, {"N": range(1, 10000)}):
        kernel = isaac.compile(source, device=ptx_device, dynamic=dynamic)
        assert (kernel(x, np.arange(shape[1], dtype=np.int32)) == x.argmax(1)).all()
