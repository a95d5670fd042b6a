"""Filters and scalings inside a sum keep it on the tensor cores, and keep its meaning."""

import isaac
import numpy as np
import pytest
from reference import array, assert_matches, sample

SOURCE = """kernel f<T>(a: T[M, K], b: T[K, N], s: f32[N], length: i32[M]) -> (y: f32[M, N]) {
  y[m, n] = sum(TERMS)
}"""


def assert_tensor_cores_agree(device, terms, *arguments, dynamic=(), reduction="sum"):
    source = SOURCE.replace("sum(TERMS", f"{reduction}({terms}")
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
        "0.5 * a[m, k] * (b[k, n] / 3) for k if k <= m",
        "where(k > m, 0, a[m, k] * b[k, n]) for k",
        "a[m, k] for k if k % 7 <= n % 5",
        "a[m, k] * b[k, 0] for k if k % 7 <= n % 5",
        "where(a[m, k] > 0, b[k, n], 0) for k",
        "-relu(a[m, k]) * abs(b[k, n]) for k",
    ],
)
def test_a_dropped_term_hides_its_infinity(ptx_device, element, infinite, terms):
    a, b, s, length = arguments(element)
    if infinite:
        a[3, 100], b[150, 7], b[20, 90], s[11] = np.nan, np.inf, -np.inf, np.inf
    assert_tensor_cores_agree(ptx_device, terms, a, b, s, length)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("columns", [slice(5, 6), slice(3, 40, 3), slice(None)])
def test_repairs_of_few_elements_and_of_many(ptx_device, value, columns):
    """A warp shares the former, and its lanes take the latter alone."""
    a, b, s, length = arguments("bf16", m=328, n=48)
    b[290, columns] = value
    assert_tensor_cores_agree(ptx_device, "a[m, k] * b[k, n] for k if k <= m", a, b, s, length)


@pytest.mark.parametrize("condition", ["k <= m", "k < length[m]"])
def test_a_mean_counts_the_terms_that_it_keeps(ptx_device, condition):
    assert_tensor_cores_agree(
        ptx_device, f"a[m, k] * b[k, n] for k if {condition}", *arguments("bf16"), reduction="mean"
    )


def test_a_sum_that_only_its_scale_keeps_finite(ptx_device):
    a, b = array("bf16", np.full((128, 256), 2.0**64)), array("bf16", np.full((256, 128), 2.0**62))
    s = np.full(128, 2.0**-100, np.float32)
    assert_tensor_cores_agree(ptx_device, "a[m, k] * b[k, n] * s[n] for k", a, b, s, np.zeros(128, np.int32))


def test_a_scale_leaves_a_factor_only_if_nothing_underflows(ptx_device):
    terms = "s[n] * b[k, n] * a[m, k] for k"
    assert_tensor_cores_agree(ptx_device, terms, *arguments("f16"))
    assert (
        "split-f32" not in isaac.compile(SOURCE.replace("TERMS", terms), device="sim").schedules(*arguments("f16"))[0]
    )

    a, b = array("bf16", np.full((128, 256), 2.0**-90)), array("bf16", np.full((256, 128), 2.0**-90))
    s = np.full(128, 2.0**100, np.float32)
    for tiny in terms, "1e30 * b[k, n] * a[m, k] for k":
        kernel = isaac.compile(SOURCE.replace("TERMS", tiny), device=ptx_device)
        assert (kernel(a, b, s, np.zeros(128, np.int32)) > 0).all()


@pytest.mark.parametrize("factor", ["-a[m, k]", "abs(a[m, k])", "relu(a[m, k])"])
def test_an_eight_bit_infinity_stays_one(ptx_device, factor):
    source = f"kernel f<T>(a: T[M, K], b: T[K, N]) -> (y: bf16[M, N]) {{ y[m, n] = sum({factor} * b[k, n] for k) }}"
    a, b = array("f8e5m2", np.ones((64, 256))), array("f8e5m2", np.ones((256, 64)))
    a[0, 0] = np.inf
    assert np.isinf(isaac.compile(source, device=ptx_device)(a, b)[0].astype(np.float32)).all()


@pytest.mark.parametrize("condition, limit", [("k <= m + w[0]", 2**63 - 1), ("k >= m + w[0] - 9", -(2**63))])
def test_a_bound_that_wraps(ptx_device, condition, limit):
    source = f"""kernel f(a: bf16[M, K], b: bf16[K, N], w: i64[1]) -> (y: f32[M, N]) {{
      y[m, n] = sum(a[m, k] * b[k, n] for k if {condition})
    }}"""
    values = sample("bf16", 72, 200), sample("bf16", 200, 40), np.array([limit])
    expected = isaac.compile(source, device="cpu")(*values)
    kernel = isaac.compile(source, device=ptx_device)
    for schedule in [each for each in kernel.schedules(*values) if "warps=" in each][:8]:
        assert_matches(kernel(*values, schedule=schedule), expected)


def test_a_moving_sum_of_nans_sums_only_its_windows_again():
    """Summing whole rows again would take the simulator minutes."""
    source = "kernel f(x: bf16[B, N]) -> (y: bf16[B, N]) { y[b, i] = sum(x[b, j] for j if i - 8 < j <= i) }"
    x = sample("bf16", 128, 8192)
    x[:, ::128] = np.nan
    kernel = isaac.compile(source, device="sim")
    schedule = next(each for each in kernel.schedules(x) if "warps=" in each)
    assert (np.isnan(kernel(x, schedule=schedule).astype(np.float32)) == (np.arange(8192) % 128 < 8)).all()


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


def test_a_product_that_no_pipeline_suits_is_still_tiled():
    source = """kernel f(t: f32[I, B], c: bf16[P, J, B]) -> (y: bf16[I, B, P]) {
      y[i, b, p] = sum(bf16(relu(t[i, b])) * c[p, j, b] for j if j <= b)
    }"""
    specs = isaac.Spec((200, 16), "f32"), isaac.Spec((4096, 4096, 16), "bf16")
    schedule = isaac.compile(source, device="sim").schedules(*specs)[0]
    assert schedule.count("sizes=") == schedule.count("isaac-tile")


@pytest.mark.parametrize("element", ["f16", "f32"])
def test_repairs_that_end_early_give_what_the_source_does(ptx_device, element):
    source = """kernel f<T>(a: T[M, M], b: T[M, N]) -> (c: f32[M, N]) {
      c[m, n] = sum(a[m, k] * b[k, n] for k if k <= m)
    }"""
    a, b = sample(element, 150, 150), sample(element, 150, 40)
    b[100, 3], b[20, 4], b[90, 4], b[149, 5], b[7, 9] = np.nan, np.inf, -np.inf, np.nan, np.inf
    a[60, 59], a[61, 2], a[62, 70] = np.nan, np.inf, np.nan
    kernel = isaac.compile(source, device=ptx_device)
    schedule = next(each for each in kernel.schedules(a, b) if "warps=" in each)
    assert_matches(kernel(a, b, schedule=schedule), isaac.compile(source, device="cpu")(a, b))
