"""Schedules and run-time extents change how a kernel runs, never what it computes."""

import isaac
import numpy as np
import pytest
from reference import assert_matches, convolve, exact, sample, softmax

LAYER = """kernel layer<T>(x: T[M, K], w: T[N, K], b: T[N]) -> (y: T[M, N]) {
  y[m, n] = relu(sum(x[m, k] * w[n, k] for k) + b[n])
}"""


def check_layer(layer, element, rows):
    x, w, b = sample(element, rows, 64), sample(element, 40, 64), sample(element, 40)
    assert_matches(layer(x, w, b), np.maximum(exact(x) @ exact(w).T + exact(b), 0))


@pytest.mark.parametrize("element", ["bf16", "f32"])
@pytest.mark.parametrize(
    "name, shapes, expected",
    [
        ("gemm", [(45, 600), (600, 72)], np.matmul),
        ("softmax", [(3, 5003)], softmax),
        ("conv2d", [(2, 16, 7, 9), (24, 16, 3, 3)], convolve),
    ],
)
def test_schedules_are_right_and_repeatable(ptx_device, element, name, shapes, expected):
    kernel, inputs = isaac.Library(ptx_device)[name], [sample(element, *shape) for shape in shapes]
    schedules = kernel.schedules(*inputs)
    assert len(set(schedules)) == len(schedules) >= 4
    for index in np.linspace(0, len(schedules) - 1, 4, dtype=int):
        result = kernel(*inputs, schedule=schedules[index])
        assert_matches(result, expected(*map(exact, inputs)))
        assert kernel(*inputs, schedule=schedules[index]).tobytes() == result.tobytes()


@pytest.mark.parametrize(
    "schedule, reason",
    [
        ("no-such-pass", "'no-such-pass'"),
        ("builtin.module(isaac-fuse)", "it must list its passes with nothing around them"),
        ("isaac-tile{depth=3}", "no such option depth"),
        ("isaac-tile{band=2 split=x}", "the option 'split'"),
        ("isaac-tile{sizes=1,a}", "the option 'sizes'"),
        ("isaac-fuse{rows=maybe}", "the option 'rows'"),
        ("isaac-promote-shared{reads=dma}", "the option 'reads'"),
    ],
)
def test_a_malformed_schedule_gets_one_error(ptx_device, capfd, schedule, reason):
    with pytest.raises(isaac.CompileError, match=f"^invalid schedule: {reason}"):
        isaac.Library(ptx_device)["dot"](sample("f32", 8), sample("f32", 8), schedule=schedule)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_one_variant_serves_a_declared_range(device, element):
    layer = isaac.compile(LAYER, device=device, dynamic={"M": range(1, 301)})
    for rows in (300, 1, 2, 63, 64, 129):
        check_layer(layer, element, rows)
    assert layer.variants_compiled == 1


def test_an_extent_that_keeps_changing_stops_compiling(ptx_device):
    layer = isaac.compile(LAYER, device=ptx_device)
    for rows in range(1, 41):
        check_layer(layer, "f16", rows)
    assert layer.variants_compiled <= 10


def test_run_time_extent_that_is_reduced(device):
    source = "kernel f(x: f32[R, C]) -> (y: f32[R]) { y[r] = mean(x[r, c] for c) }"
    means = isaac.compile(source, device=device, dynamic={"C": range(1, 5000)})
    for columns in (1, 33, 4097):
        x = sample("f32", 5, columns)
        assert_matches(means(x), exact(x).mean(1))


def test_more_batches_than_a_grid_has_rows(device):
    a, b = sample("f16", 66_000, 1, 2), sample("f16", 66_000, 2, 1)
    assert_matches(isaac.Library(device)["batched_gemm"](a, b), exact(a) @ exact(b))


def test_offsets_past_two_to_the_31(device):
    # Untouched pages cost nothing, so a sparse view makes this quick.
    store = np.zeros(2**32 + 64, np.int8)
    x = np.lib.stride_tricks.as_strided(store, (5, 64), (2**30, 1))
    x[:] = sample("i8", 5, 64)
    source = "kernel f(x: i8[R, C]) -> (y: i32[R]) { y[r] = sum(x[r, c] for c) }"
    assert_matches(isaac.compile(source, device=device)(x), x.sum(1))


def test_every_ranked_schedule_fits_in_shared_memory():
    """Threads that hold copies of a result each take room in a cluster's inbox."""
    source = """kernel f(x: c128[A, N, M, N]) -> (y: c128[M, N], z: c128[M, N]) {
      y[m, n] = sum(x[a, b, m, n] + x[a, b, M - 1 - m, n] for b, a)
      z[m, n] = sum(y[m, n] * a for a < A) * sum(y[m, n] + a for a < A) * y[M - 1 - m, n]
    }"""
    kernel = isaac.compile(source, device="sim", dynamic={"M": range(100000), "N": range(100000)})
    x = isaac.Spec((2, 7, 33, 7), np.complex128)
    assert all(".entry" in kernel.ptx(x, schedule=schedule) for schedule in kernel.schedules(x)[:8])


@pytest.mark.gpu
def test_ampere_code_runs_on_a_later_gpu(monkeypatch):
    monkeypatch.setenv("ISAAC_ARCH", "sm_80")
    gemm, a = isaac.Library("cuda")["gemm"], sample("f16", 256, 256)
    assert "cp.async.cg" in gemm.ptx(a, a)
    assert_matches(gemm(a, a), exact(a) @ exact(a))
