"""Programs far longer or deeper than most."""

import threading
from concurrent.futures import ThreadPoolExecutor

import isaac
import numpy as np
import pytest
from reference import sample

STATEMENTS = 60


def blur(t, x):
    padded = np.pad(t, [(0, 0), (1, 1)])
    return (padded[:, :-2] + t + padded[:, 2:]) / 3


@pytest.mark.parametrize(
    "formula, step",
    [
        ("(pad(last[m, n - 1], 0) + last[m, n] + pad(last[m, n + 1], 0)) / 3", blur),
        ("last[m, n] - mean(last[m, j] for j) + x[m, n]", lambda t, x: t - t.mean(1, keepdims=True) + x),
    ],
)
def test_chain_of_statements(run, formula, step):
    """Each statement reads the last one several times, so inlining them all would never end."""
    lines = [f"let t{i + 1}[m, n] = {formula.replace('last', f't{i}')}" for i in range(STATEMENTS)]
    body = "\n".join(["let t0[m, n] = x[m, n]", *lines, f"y[m, n] = t{STATEMENTS}[m, n]"])
    x = sample("f32", 8, 64)
    expected = x.astype(float)
    for _ in range(STATEMENTS):
        expected = step(expected, x)
    actual = run(f"kernel f(x: f32[M, N]) -> (y: f32[M, N]) {{\n{body}\n}}", x)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-3)


def test_deepest_expression_on_a_thread_with_little_stack(run):
    source = f"kernel f(x: f32[N]) -> (y: f32[N]) {{ y[i] = x[i]{' + x[i]' * 990} }}"
    usual = threading.stack_size(256 * 1024)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert (pool.submit(run, source, np.ones(8, np.float32)).result() == 991).all()
    finally:
        threading.stack_size(usual)


def test_large_launches_go_forwards_and_backwards(ptx_device):
    kernel = isaac.compile(
        "kernel f(x: f32[M, N]) -> (y: f32[M, N]) { y[m, n] = x[m, n] - max(x[i, j] for i, j) }", device=ptx_device
    )
    x = sample("f32", 3001, 1111)
    assert kernel.mlir(x).count("isaac.direction") == 2
    np.testing.assert_array_equal(kernel(x), x - x.max())
