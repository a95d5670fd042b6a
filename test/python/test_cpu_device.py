"""The `cpu` device visits only the terms that count. At these sizes, trying them all would take hours."""

import isaac
import numpy as np
import pytest

N = 400_000
rng = np.random.default_rng(0)
X, KEY = rng.integers(-99, 99, N), rng.integers(-1, N // 8, N)
BEFORE = np.concatenate([[0], X.cumsum()])
AT = np.arange(N)
BY_KEY = np.bincount(KEY + 1, X, N + 1)[1:]


def between(first, end):
    return BEFORE[np.clip(end, 0, N)] - BEFORE[np.clip(first, 0, N)]


CASES = {
    "y[i] = sum(x[j] for j if j <= i)": X.cumsum(),
    "y[i] = sum(where(i >= j, 0, x[j]) for j)": between(AT + 1, N),
    "y[i] = max(x[j] - j for j if N - 1 - j <= i)": np.maximum.accumulate((X - AT)[::-1]),
    "y[i] = sum(x[j] * k for j, k < 3 if j < key[i] and x[j] > 0)": 3 * np.r_[0, X.clip(0).cumsum()][KEY.clip(0)],
    "y[i] = sum(x[j] for j if key[i] <= j < key[i] + 5)": between(KEY, KEY + 5),
    "y[i] = sum(x[j] for j if abs(i - j) < 3)": between(AT - 2, AT + 3),
    "y[i] = sum(x[j] for j if i // 4 == j // 4)": between(AT // 4 * 4, AT // 4 * 4 + 4),
    "y[i] = sum(x[j] for j if key[j] == i)": BY_KEY,
    "y[i] = sum(x[j] for j if key[j] // 7 == i // 7 and i % 7 == key[j] % 7)": BY_KEY,
    "y[i] = sum(key[j] == i for j)": np.bincount(KEY + 1, minlength=N + 1)[1:],
    "y[key[j]] += x[j]": BY_KEY,
    "y[i] = argtop(i, x[j] for j)": np.argsort(-X, kind="stable"),
    "y[i] = top(i % 3, x[j] * N + j for j)": np.sort(X * N + AT)[::-1][AT % 3],
}


@pytest.mark.parametrize("body", CASES)
def test_linear_time(body):
    kernel = isaac.compile(f"kernel f(x: i64[N], key: i64[N]) -> (y: i64[N]) {{ {body} }}", device="cpu")
    np.testing.assert_array_equal(kernel(X, KEY), CASES[body])


def test_a_scatter_in_place_touches_only_its_points():
    source = "kernel f(inout table: i32[V, D], at: i64[N]) { table[at[n], d] += n + d }"
    table = np.zeros((1 << 26, 2), np.int32)
    kernel = isaac.compile(source, device="cpu")
    for _ in range(100):
        kernel(table, np.array([7, -1, 7, (1 << 26) - 1]))
    assert table[[0, 7, -1]].tolist() == [[0, 0], [200, 400], [300, 400]]
