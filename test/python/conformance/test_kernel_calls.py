"""Kernels that call kernels, extents that are solved for, and types that have defaults."""

import isaac
import numpy as np
import pytest
from reference import array, assert_matches, exact, sample, softmax


@pytest.fixture
def call(device):
    return lambda source, *args, **keywords: isaac.compile(source, name="f", device=device)(*args, **keywords)


def test_stock_kernels_in_a_row(call):
    source = """kernel f<T>(x: T[M, K], g: f32[K], w: T[N, K], b: T[N]) -> (y: f32[M, N]) {
      let h = rms_norm(x, g, eps=0.5)
      let z = linear(h, w, b)
      let doubled[m, n] = 2 * z[m, n]
      y = softmax(doubled)
    }"""
    x, g, w, b = sample("f16", 5, 32), sample("f32", 32), sample("f16", 8, 32) / 4, sample("f16", 8)
    h = array("f16", exact(x) * g / np.sqrt((exact(x) ** 2).mean(1)[:, None] + 0.5))
    np.testing.assert_allclose(call(source, x, g, w, b), softmax(2 * (exact(h) @ exact(w).T + b)), atol=1e-2)


def test_outputs_are_rounded_to_their_types(call):
    source = """kernel convert<T, U>(x: T[N], by: f32 = 1) -> (y: U[N]) { y[i] = U(x[i] * by) }
    kernel f(x: f32[N]) -> (y: f32[N], z: f32[N]) { y = convert(x, bf16); z = convert(x, x[0], U=i8) }"""
    y, z = call(source, np.array([2, 1.001, 100], np.float32))
    assert (y.tolist(), z.tolist()) == ([2, 1, 100], [4, 2, 127])


def test_consts_stay_i64(call):
    source = """kernel times(x: i32[N], const by) -> (y: i64[N]) { y[i] = x[i] * by * N }
    kernel f(x: i32[2]) -> (y: i64[2]) { y = times(x, 4) }"""
    assert call(source, np.full(2, 1 << 30, np.int32)).tolist() == [1 << 33] * 2


def test_an_inout_is_passed_on(call):
    source = """kernel f(x: f32[N], inout y: f32[N]) -> (before: f32[], after: f32[]) {
      before = dot(y, y)
      axpy(x, y, alpha=-2)
      after = dot(y, y)
    }"""
    y = np.ones(3, np.float32)
    assert call(source, np.full(3, 2, np.float32), y) == (3, 27)
    assert (y == -3).all()


def test_a_kernel_and_a_function_share_a_name(call):
    source = """kernel relu(x: f32[N]) -> (y: f32[N]) { y[i] = relu(x[i]) + 1 }
    kernel f(x: f32[N], s: f32) -> (y: f32[N], z: f32[]) { y = relu(x); z = relu(s) }"""
    y, z = call(source, np.array([-1, 2], np.float32), -4.0)
    assert (y.tolist(), z) == ([1, 3], 0)


@pytest.mark.parametrize(
    "shapes, message",
    [([(4, 6), (5, 3)], "'b' of 'gemm'"), ([(4, 6), (6, 3)], "'c' has the shape that 'gemm'")],
)
def test_shapes_are_checked(call, shapes, message):
    with pytest.raises(isaac.ArgumentError, match=message):
        call(
            "kernel f(a: f32[M, K], b: f32[L, N]) -> (c: f32[M, M]) { c = gemm(a, b) }",
            *(sample("f32", *shape) for shape in shapes),
        )


def test_types_are_checked(call):
    with pytest.raises(isaac.CompileError, match="'y' of 'dot' must be f16, but 'b' is f32"):
        call("kernel f<T>(a: f16[N], b: T[N]) -> (c: f32[]) { c = dot(a, b) }", sample("f16", 3), sample("f32", 3))


class TestSolvedExtents:
    SOURCE = """kernel heads(x: i32[H * D], edge: i32[2 * (B + 1)], const D) -> (y: i32[B, H]) {
      y[b, h] = sum(x[h * D + d] for d < D) + edge[2 * b + 2]
    }
    kernel f(x: i32[N], edge: i32[E]) -> (y: i32[2, 3]) { y = heads(x, edge, D=4) }"""

    @pytest.mark.parametrize("name, consts", [("heads", {"D": 4}), ("f", {})])
    def test_from_the_host_and_in_a_call(self, device, name, consts):
        kernel = isaac.compile(self.SOURCE, name=name, device=device)
        x, edge = sample("i32", 12), sample("i32", 6)
        assert_matches(kernel(x, edge, **consts), x.reshape(3, 4).sum(1) + edge[2::2, None])
        for arguments in (sample("i32", 13), edge), (x, edge[:5]), (x, edge[:0]):
            with pytest.raises(isaac.ArgumentError):
                kernel(*arguments, **consts)


def test_type_defaults(call):
    source = "kernel f<T, U = T, S = wide(U)>(x: T[N], by: S) -> (y: U[N]) { y[i] = x[i] * by }"
    x = np.full(2, 1000, np.float16)
    assert_matches(call(source, x, 1e-8), np.full(2, 1e-5, np.float16), "f16")
    assert call(source, x, 1e-60, U="f64").tolist() == [1e-57] * 2
