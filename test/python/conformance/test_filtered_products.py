"""Filters and scalings inside a sum keep it on the tensor cores, and keep its meaning."""

import isaac
import numpy as np
import pytest
from reference import array, assert_matches, sample

SOURCE = """kernel f<T>(a: T[M, K], b: T[K, N], s: f32[N], length: i32[M]) -> (y: f32[M, N]) {
  y[m, n] = sum(TERMS)
}"""


def assert_tensor_cores_agree(device, terms, *arguments, dynamic=()):
    source = SOURCE.replace("TERMS", terms)
    expected = isaac.compile(source, device="cpu")(*arguments)
    kernel = isaac.compile(source, device=device, dynamic=list(dynamic))
    schedules = [schedule for schedule in kernel.schedules(*arguments) if "warps=" in schedule]
    assert schedules
    for schedule in schedules[:: len(schedules) // 3 + 1]:
        assert_matches(kernel(*arguments, schedule=schedule), expected)


def arguments(element, m=200, k=328, n=136):
    return sample(element, m, k), sample(element, k, n), sample("f32", n), array("i32", np.arange(m) * 7 % (k + 9) - 4)


@pytest.mark.parametrize("element", ["bf16", "f32"])
@pytest.mark.parametrize("infinite", [False, True])
@pytest.mark.parametrize(
    "terms",
    [
        "a[m, k] * b[k, n] for k if k <= m",
        "a[m, k] * b[k, n] for k if k > m + 70",
        "a[m, k] * b[k, n] for k if n - 9 <= k < n + 30",
        "a[m, k] * b[k, n] for k if k < length[m] and k >= n",
        "a[m, k] * b[k, n] for k if k < length[5]",
        "a[m, k] * b[k, n] for k if k % 3 == 1",
        "a[m, k] * b[k, n] * s[n] / 3 for k if k <= m",
        "s[n] * (a[m, k] * b[k, n]) for k",
        "a[m, k] for k if k <= n",
        "a[m, k] * b[k, 0] for k if k <= n",
        "where(a[m, k] > 0, b[k, n], 0) for k",
        "-relu(a[m, k]) * abs(b[k, n]) for k",
    ],
)
def test_a_dropped_term_hides_its_infinity(ptx_device, element, infinite, terms):
    a, b, s, length = arguments(element)
    if infinite:
        a[3, 100], b[150, 7], b[20, 90], s[11] = np.nan, np.inf, -np.inf, np.inf
    assert_tensor_cores_agree(ptx_device, terms, a, b, s, length)


def test_a_sum_that_only_its_scale_keeps_finite(ptx_device):
    a, b = array("bf16", np.full((128, 256), 2.0**64)), array("bf16", np.full((256, 128), 2.0**62))
    s = np.full(128, 2.0**-100, np.float32)
    assert_tensor_cores_agree(ptx_device, "a[m, k] * b[k, n] * s[n] for k", a, b, s, np.zeros(128, np.int32))


def test_rows_that_are_passed_at_launch(ptx_device):
    assert_tensor_cores_agree(ptx_device, "a[m, k] * b[k, n] for k if k <= m", *arguments("f16"), dynamic=["M", "K"])


def test_a_sparse_row_has_threads_of_its_own():
    source = """kernel f(value: f32[Z], start: i64[M + 1], x: f32[M]) -> (y: f32[M]) {
      y[m] = x[m] * sum(value[j] for j if start[m] <= j < start[m + 1])
    }"""
    specs = isaac.Spec((1 << 23,), "f32"), isaac.Spec((262145,), "i64"), isaac.Spec((262144,), "f32")
    schedule = isaac.compile(source, device="sim").schedules(*specs)[0]
    rows, threads = (int(schedule.partition(f"{option}=")[2].partition(",")[0]) for option in ("sizes", "threads"))
    assert rows <= 2 * threads
