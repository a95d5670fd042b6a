"""However a mask is spelled, the terms that count are the same, and so is what becomes of a NaN."""

import numpy as np
import pytest
from reference import sample

N = 40
i, j = np.ogrid[:N, :N]


@pytest.mark.parametrize("w", [5, -3, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize(
    "condition, kept",
    [
        ("not (j > i or i - j >= w[0])", lambda w: (j <= i) & (i - j < w)),
        ("abs(i - j) <= w[0]", lambda w: abs(i - j) <= w),
        ("not abs(i - j) < 3 and j // 8 == (i - 5) // 8", lambda w: (abs(i - j) >= 3) & (j // 8 == (i - 5) // 8)),
        (
            "(j - 9) >> 2 > i // 4 or min(j, 2 * i - j) >= 7",
            lambda w: ((j - 9) >> 2 > i // 4) | (np.minimum(j, 2 * i - j) >= 7),
        ),
    ],
)
def test_a_condition_keeps_its_terms(run, condition, kept, w):
    x = np.arange(1, N + 1, dtype=np.float32)
    source = f"kernel f(x: f32[N], w: i64[1]) -> (y: f32[N]) {{ y[i] = sum(x[j] for j if {condition}) }}"
    assert (run(source, x, np.array([w])) == (x * kept(w)).sum(1)).all()


@pytest.mark.parametrize(
    "score",
    ["where(j >= i, -inf, x[i, j])", "(x[i, j] + where(j < i, 0, -inf)) * 1", "where(j < i, x[i, j] - 1, -inf) + 1"],
)
def test_a_row_with_only_masked_weights_is_nan(run, score):
    source = f"""kernel f(x: f32[N, N], v: f32[N]) -> (y: f32[N], total: f32[N]) {{
      let s[i, j] = {score}
      let e[i, j] = exp(s[i, j] - max(s[i, l] for l))
      total[i] = sum(e[i, j] for j)
      y[i] = sum(e[i, j] / total[i] * v[j] for j)
    }}"""
    x, v = sample("f32", N, N), sample("f32", N)
    s = np.where(j < i, x, -np.inf)
    with np.errstate(invalid="ignore"):
        e = np.exp(s - s.max(1, keepdims=True))
    y, total = run(source, x, v)
    np.testing.assert_allclose(total, e.sum(1), rtol=1e-5)
    np.testing.assert_allclose(y, e @ v / e.sum(1), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "reduction",
    [
        "sum(x[j] * (j <= i) for j)",
        "sum(where(j > i, 0, 1.0) * x[j] for j)",
        "max(x[j] + where(j <= i, 0, -inf) for j)",
    ],
)
def test_only_a_filter_or_a_weight_hides_a_nan(run, reduction):
    x = sample("f32", N)
    x[-1] = np.nan
    assert np.isnan(run(f"kernel f(x: f32[N]) -> (y: f32[N]) {{ y[i] = {reduction} }}", x)).all()


def test_a_wide_subscript_wraps_out_of_bounds(run):
    source = "kernel f(x: f32[N], start: i64[M]) -> (y: f32[M, 8]) { y[i, j] = pad(x[start[i] + j - 2], -1) }"
    starts = [-(2**63), -6, -5, 0, N - 3, N + 1, N + 2, 2**32, 2**63 - 1]
    expected = [[at if 0 <= at < N else -1 for at in range(start - 2, start + 6)] for start in starts]
    assert run(source, np.arange(N, dtype=np.float32), np.array(starts)).tolist() == expected
