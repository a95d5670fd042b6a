"""Sums whose terms vanish off a lattice, which the compiler sums by phases. Small integers make every result exact."""

import isaac
import numpy as np
import pytest

FILTER = "sum(pad(x[n, c, {0} // {1}], 0) * w[c, k, r] for c, r if {0} % {1} == 0)"
SPELLINGS = {
    "filter": FILTER,
    "zeros": "sum(where({0} % {1} == 0, pad(x[n, c, {0} // {1}], 0), 0) * w[c, k, r] for c, r)",
    "unequal": "sum(w[c, k, r] * where({0} // {1} * {1} != {0}, 0, pad(x[n, c, {0} // {1}], 0)) for r, c)",
    "bits": "sum(x[n, c, {0} >> 1] * w[c, k, r] for c, r if {0} & 1 == 0 and 0 <= {0} >> 1 < L)",
}


def one_dimension(total, at, stride, length):
    return f"""kernel up<T>(x: T[N, C, L], w: T[C, K, R]) -> (y: T[N, K, {length}]) {{
      y[n, k, p] = {total.format(f"({at})", stride)} }}"""


def draw(dtype, *shapes):
    return [np.random.default_rng(shape).integers(-2, 3, shape).astype(dtype) for shape in shapes]


def check(device, source, inputs, dynamic=()):
    """Runs the best schedule of each of the best few variants."""

    def run(kernel, **options):
        copies = [x.copy() for x in inputs]
        return kernel(*copies, **options), copies

    expected = run(isaac.compile(source, device="cpu"))
    kernel = isaac.compile(source, device=device, dynamic=list(dynamic))
    best = {text.split(",isaac-tile")[0]: text for text in reversed(kernel.schedules(*inputs))}
    for schedule in list(best.values())[-4:]:
        np.testing.assert_equal(run(kernel, schedule=schedule), expected, err_msg=schedule)


# The subscript before it is divided, the stride, the taps and the output's length.
PLAIN = [("p + 1 - r", 2, 4, 40), ("p + 1 - r", 2, 3, 39), ("p + 2 - r", 4, 8, 80)]
SHORT = [("p - r", 2, 2, 40), ("p - r", 2, 1, 39), ("p - r", 3, 2, 61), ("p - r", 8, 3, 5)]
FLIPPED = [("p + r - 3", 3, 5, 58), ("39 - p + r", 2, 3, 40)]
DILATED = [("p + 2 - 2 * r", 2, 3, 40), ("p + 3 - 3 * r", 2, 3, 41), ("p - 2 * r", 3, 4, 64), ("p - 2 * r", 4, 3, 77)]


@pytest.mark.parametrize(("at", "stride", "taps", "length"), PLAIN + SHORT + FLIPPED + DILATED)
def test_strides_taps_and_dilations(ptx_device, at, stride, taps, length):
    check(ptx_device, one_dimension(FILTER, at, stride, length), draw(np.float16, (3, 32, 20), (32, 24, taps)))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.complex64])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_what_is_not_finite_reaches_only_its_own_sums(ptx_device, spelling, dtype):
    x, w = draw(dtype, (2, 16, 20), (16, 8, 3))
    x[0, 3, 7], x[1, 0, 0], w[5, 2, 0], w[1, 4, 1] = np.inf, np.nan, -np.inf, np.nan
    check(ptx_device, one_dimension(SPELLINGS[spelling], "p + 1 - r", 2, 39), [x, w])


def test_integers(ptx_device):
    check(ptx_device, one_dimension(FILTER, "p + 1 - r", 2, 39), draw(np.int8, (2, 64, 20), (64, 16, 3)))


@pytest.mark.parametrize("dynamic", ["N", "L", "R"])
def test_extents_passed_at_launch(ptx_device, dynamic):
    source = one_dimension(FILTER, "p + 1 - r", 2, "2 * L - 1")
    check(ptx_device, source, draw(np.float16, (3, 32, 20), (32, 24, 4)), [dynamic])


ON_LATTICE = "if (p + 1 - r) % 2 == 0 and (q + 1 - s) % 2 == 0"
PIXEL = "(p + 1 - r) // 2, (q + 1 - s) // 2"
PROGRAMS = {
    "epilogue-in-place": (
        f"""(x: f16[N, C, H, W], w: f16[C, K, R, S], b: f16[K], inout y: f16[N, K, 15, 17]) {{
          let t[n, k, p < 15, q < 17] = sum(pad(x[n, c, {PIXEL}], 0) * w[c, k, r, s] for c, r, s {ON_LATTICE})
          y[n, k, p, q] = relu(t[n, k, p, q] + b[k]) + y[n, k, p, q] + p - q""",
        [(2, 32, 8, 9), (32, 16, 3, 3), (16,), (2, 16, 15, 17)],
    ),
    "channels-last": (
        f"""(x: f16[N, H, W, C], w: f16[R, S, K, C]) -> (y: f16[N, 2 * H, 2 * W, K]) {{
          y[n, p, q, k] = sum(pad(x[n, {PIXEL}, c], 0) * w[r, s, k, c] for r, s, c {ON_LATTICE})""",
        [(2, 8, 8, 64), (4, 4, 64, 64)],
    ),
    "three-dimensions": (
        f"""(x: f16[N, C, D, H, W], w: f16[C, K, Z, R, S]) -> (y: f16[N, K, 8, 9, 16]) {{
          y[n, k, o, p, q] = sum(pad(x[n, c, (o - z) // 3, {PIXEL}], 0) * w[c, k, z, r, s]
                                 for c, z, r, s {ON_LATTICE} and (o - z) % 3 == 0)""",
        [(1, 16, 3, 5, 8), (16, 8, 4, 3, 3)],
    ),
    "depthwise": (
        f"""(x: f16[N, C, H, W], w: f16[C, R, S]) -> (y: f16[N, C, 2 * H, 2 * W]) {{
          y[n, c, p, q] = sum(pad(x[n, c, {PIXEL}], 0) * w[c, r, s] for r, s {ON_LATTICE})""",
        [(2, 5, 7, 9), (5, 4, 2)],
    ),
    "grouped": (
        f"""(x: f16[N, 32, H, W], w: f16[32, 16, R, S]) -> (y: f16[N, 32, 2 * H, 2 * W]) {{
          y[n, k, p, q] = sum(pad(x[n, k // 16 * 16 + c, {PIXEL}], 0) * w[k, c, r, s] for c, r, s {ON_LATTICE})""",
        [(2, 32, 4, 8), (32, 16, 3, 3)],
    ),
    "stuffed-first-with-many-readers": (
        """(x: f16[N, C, L], w: f16[K, C, 5]) -> (y: f32[N, K, 37], crop: f32[N, 30, K], top: f32[N, K]) {
          let up[n, c, i < 2 * L] = where(i % 2 == 0, x[n, c, i // 2], 0)
          y[n, k, p] = sum(pad(up[n, c, p + r - 2], 0) * w[k, c, r] for c, r)
          crop[n, p, k] = y[n, k, p + 3]
          top[n, k] = max(y[n, k, p] for p)""",
        [(2, 16, 19), (8, 16, 5)],
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(ptx_device, name):
    text, shapes = PROGRAMS[name]
    check(ptx_device, f"kernel up{text} }}", draw(np.float16, *shapes))
