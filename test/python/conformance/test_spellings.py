"""Products reach the tensor cores in any spelling, with the range and the NaNs that the source has."""

import isaac
import numpy as np
import pytest
from reference import array, assert_matches, best_of_each_variant, exact, sample

each = pytest.mark.parametrize


def on_tensor_cores(device, source, *arguments, having=""):
    """The results of the best schedule that has a product on the tensor cores and the text `having`."""
    kernel = isaac.compile(source, device=device)
    schedules = (s for s in kernel.schedules(*arguments) if "warps=" in s and having in s)
    return kernel(*arguments, schedule=next(schedules))


def as_if_large(device, source, *arguments, having):
    """The results of the schedule for large arguments, which must have the text `having`."""
    kernel = isaac.compile(source, device=device)
    schedule = kernel.schedule(*[isaac.Spec((8192,) * v.ndim, "bf16") for v in arguments])
    assert having in schedule
    return kernel(*arguments, schedule=schedule)


def product(term, result="f32"):
    return f"""kernel f<T, U>(a: T[M, K], b: T[N, K], s: U[N], g: U[K]) -> (y: {result}[M, N]) {{
      y[m, n] = sum({term} for k)
    }}"""


@each(
    "term, formula",
    [
        ("a[m, k] * (b[n, k] * s[n]) / 3", lambda a, b, s, g: a @ b.T * s / 3),
        ("-(s[n] * a[m, k]) * 0.088 * b[n, k]", lambda a, b, s, g: a @ b.T * s * -0.088),
        ("g[k] * (b[n, k] * a[m, k])", lambda a, b, s, g: a * g @ b.T),
        ("s[n] * where(k > m, 0, a[m, k] * b[n, k])", lambda a, b, s, g: np.tril(a) @ b.T * s),
    ],
)
def test_factors_in_any_order(ptx_device, term, formula):
    values = sample("bf16", 72, 256), sample("bf16", 136, 256), sample("bf16", 136), sample("bf16", 256)
    assert_matches(on_tensor_cores(ptx_device, product(term), *values), formula(*exact(*values)))


@each(
    "term, a, b, other",
    [
        ("a[m, k] * (b[n, k] * s[n])", -90, -90, 100),
        ("a[m, k] * (b[n, k] * s[n])", 90, 90, -100),
        ("a[m, k] * (b[n, k] / s[n])", -90, -90, -100),
        ("a[m, k] * b[n, k] * g[k]", -100, 100, -100),
        ("a[m, k] * b[n, k] * g[k]", 100, -100, 100),
    ],
)
def test_regrouping_keeps_the_range(ptx_device, term, a, b, other):
    values = [
        array("bf16", np.full(shape, 2.0**e))
        for shape, e in [((64, 256), a), ((72, 256), b), (72, other), (256, other)]
    ]
    expected = 256 * 2.0 ** (a + b + (-other if "/" in term else other))
    assert (as_if_large(ptx_device, product(term), *values, having="warps=") == expected).all()


@each("term", ["a[m, k] * b[n, k] * (k <= m)", "where(k > m, 0, a[m, k]) * b[n, k]"])
def test_a_skipped_zero_still_meets_a_nan(ptx_device, term):
    a, b = sample("bf16", 72, 512), sample("bf16", 40, 512)
    a[3, 400], b[7, 500] = np.nan, np.inf
    values = a, b, sample("bf16", 40), sample("bf16", 512)
    expected = isaac.compile(product(term), device="cpu")(*values)
    assert_matches(as_if_large(ptx_device, product(term), *values, having="factor=true"), expected)


CHAIN = """kernel f(x: f32[M, K], a: f32[R, K], b: f32[N, R]) -> (y: f32[M, N]) {
  y[m, n] = sum(x[m, k] * b[n, r] * a[r, k] * 2 for k, r)
}"""


@each("exponents", [(0, 0, 0), (-100, -100, 100), (100, 100, -100)])
def test_a_chain_takes_its_best_order(ptx_device, exponents):
    shapes = (48, 512), (8, 512), (64, 8)
    x, a, b = (sample("f32", *shape) * np.float32(2.0**e) for shape, e in zip(shapes, exponents, strict=True))
    if any(exponents):
        x, b = x[:4], b[:8]
    kernel = isaac.compile(CHAIN, device=ptx_device)
    schedule = next(s for s in kernel.schedules(x, a, b) if "factor=true" in s)
    assert_matches(kernel(x, a, b, schedule=schedule), 2 * exact(x) @ exact(a).T @ exact(b).T)


@each("element", ["f8e4m3", "bf16"])
@each(
    "total",
    [
        "sum(sa[m, g] * sw[n // 128, g] * sum(a[m, g * 128 + k] * w[n, g * 128 + k] for k < 128) for g)",
        "sum((a[m, k] * sa[m, k // 128]) * (w[n, k] * sw[n // 128, k // 128]) for k)",
    ],
)
def test_block_scales(ptx_device, element, total):
    source = f"""kernel f<T>(a: T[M, K], w: T[N, K], sa: f32[M, K // 128], sw: f32[N // 128, K // 128])
        -> (y: bf16[M, N]) {{
      y[m, n] = {total}
    }}"""
    a, w, sa, sw = sample(element, 72, 384), sample(element, 256, 384), sample("f32", 72, 3), sample("f32", 2, 3)
    expected = (exact(a) * sa.repeat(128, 1)) @ (exact(w) * sw.repeat(128, 0).repeat(128, 1)).T
    assert_matches(on_tensor_cores(ptx_device, source, a, w, sa, sw), expected)
    assert "split-f32" not in isaac.compile(source, device=ptx_device).schedule(a, w, sa, sw)


@each("left, right", [("u8", "i8"), ("i8", "u8"), ("u8", "u8")])
@each("p, q", [("0", "0"), ("za[m]", "3")])
@each("having", ["", "swap=true"])
def test_unsigned_bytes_and_zero_points(ptx_device, left, right, p, q, having):
    source = f"""kernel f(a: {left}[M, K], b: {right}[N, K], za: u8[M]) -> (y: i32[M, N]) {{
      y[m, n] = sum((a[m, k] - {p}) * (b[n, k] - {q}) for k)
    }}"""
    a, b, za = sample(left, 72, 512), sample(right, 136, 512), sample("u8", 72)
    expected = (a.astype(int) - (p != "0") * za[:, None].astype(int)) @ (b.astype(int) - int(q)).T
    assert_matches(on_tensor_cores(ptx_device, source, a, b, za, having=having), expected)


@each("quotient", ["x[i] / s[i]", "bf16(x[i] / s[i])"])
def test_a_quantiser_divides_exactly(run, quotient):
    """Each quotient lies halfway between two values, and the second also between two of bf16."""
    s = np.arange(1, 257, dtype=np.float32)
    x = s * (25 if quotient[0] == "x" else 25.0625)
    y = run(f"kernel f(x: f32[N], s: f32[N]) -> (y: f8e4m3[N]) {{ y[i] = {quotient} }}", x, s)
    assert (exact(y) == 24).all()


def test_an_f16_result_gets_no_short_accumulator(ptx_device):
    a, b = array("f8e4m3", np.ones((2, 64, 128)))
    a[:, 0], a[:, -1], b[:, 0], b[:, -1] = 448, -448, 448, 448
    y = on_tensor_cores(ptx_device, product("a[m, k] * b[n, k]", "f16"), a, b, sample("f32", 64), sample("f32", 128))
    assert (y == 126).all()


@each(
    "columns, shape, statement, sign, expected",
    [
        (64, "M", "y[m] = sum(t[m, n] for n)", -1, 32 * 127),
        (64, "M", "y[m] = mean((t[m, n] - mean(t[m, j] for j)) ** 2 for n)", 1, 63.5**2),
        (512, "M, N", "y[m, i] = min(sum(t[m, n] for n if n <= i), 127)", -1, 127),
    ],
)
def test_a_product_that_is_summed_again_gets_no_short_accumulator(
    ptx_device, columns, shape, statement, sign, expected
):
    source = f"""kernel f(a: f8e4m3[M, K], b: f8e4m3[N, K]) -> (y: bf16[{shape}]) {{
      let t[m, n] = sum(a[m, k] * b[n, k] for k)
      {statement}
    }}"""
    a, b = array("f8e4m3", np.ones((64, 128))), array("f8e4m3", np.ones((columns, 128)))
    b[::2] = 0
    a[:, 0], b[::2, 0], b[1::2, 0] = 448, 448, sign * 448
    kernel = isaac.compile(source, device=ptx_device)
    [output] = kernel.output_specs(a, b)
    variants = best_of_each_variant([text for text in kernel.schedules(a, b) if "warps=" in text])
    assert variants
    for schedule in variants:
        assert_matches(kernel(a, b, schedule=schedule), np.full(output.shape, expected))
