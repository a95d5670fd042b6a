"""`checked` fails a call only where it counts. A trap ends a GPU's context, so those cases leave it out."""

import isaac
import numpy as np
import pytest

X = np.array([5, 6, 7], np.float32)
CASES = {
    "y[m] = x[checked(at[m], N)]": ([2, 0], [7, 5], [2, 3]),
    "y[m] = x[checked(at[m] - 1, N)]": ([3, 1], [7, 5], [1, 0]),
    "y[m] = where(at[m] == -100, 0, x[checked(at[m], N)])": ([-100, 1], [0, 6], [-100, -1]),
    "y[m] = sum(x[checked(at[j], N)] for j if j < m)": ([1, 9], [0, 6], [9, 1]),
    "y[m] = pad(x[checked(at[m + 1] - 1, N)], -1)": ([9, 1], [5, -1], [1, 0]),
    "let k[m] = checked(at[m], N); y[m] = x[k[m]]": ([1, 1], [6, 6], [1, 1 << 32]),
}


def source(body):
    return f"kernel f(x: f32[N], at: i64[M]) -> (y: f32[M]) {{ {body} }}"


@pytest.mark.parametrize("body", CASES)
def test_good_indices(run, body):
    at, expected, _ = CASES[body]
    assert run(source(body), X, np.array(at)).tolist() == expected


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize("body", CASES)
def test_bad_indices(run, body):
    with pytest.raises(isaac.Error, match="checked"):
        run(source(body), X, np.array(CASES[body][2]))


def test_nothing_counts_in_an_empty_table(run):
    body = "y[m] = where(at[m] < 0, 0, x[checked(at[m], N)])"
    assert run(source(body), X[:0], np.array([-1, -1])).tolist() == [0, 0]
