"""CuPy, JAX, TensorFlow and Ray."""

import subprocess
import sys

import isaac
import numpy as np
import pytest
from reference import TYPES, assert_matches, exact, sample

LAYER = """kernel layer<T>(x: T[M, K], w: T[K, N], gain: f32 = 1) -> (y: T[M, N], best: i32[M]) {
  y[m, n] = gain * sum(x[m, k] * w[k, n] for k)
  best[m] = i32(argmax(x[m, k] for k))
}"""


def check_layer(result, x, w, gain=1):
    assert_matches(np.asarray(result[0]), gain * exact(x) @ exact(w))
    assert_matches(np.asarray(result[1]), exact(x).argmax(-1))


@pytest.mark.gpu
def test_cupy_on_its_current_stream(framework):
    cupy = framework("cupy")
    layer, x, w = isaac.compile(LAYER), sample("f16", 64, 32), sample("f16", 32, 48)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        on_gpu = cupy.asarray(x[::-1].copy())[::-1], cupy.asarray(w)
        y, best = layer(*on_gpu)
        assert isinstance(y, cupy.ndarray)
        stream.begin_capture()
        layer(*on_gpu, 2, out=(y, best))
        graph = stream.end_capture()
        check_layer((y.get(), best.get()), x, w)
        graph.launch(stream)
        check_layer((y.get(), best.get()), x, w, 2)


class TestJax:
    @pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
    def jax(self, request, framework):
        jax = framework("jax")
        with jax.default_device(jax.devices(request.param)[0]):
            yield jax

    @pytest.mark.parametrize("element", ["f32", "bf16"])
    def test_eager_and_jitted(self, jax, element):
        layer, x, w = isaac.compile(LAYER), sample(element, 8, 16), sample(element, 16, 24)
        result = layer(jax.numpy.asarray(x), w, gain=2)
        assert isinstance(result[0], jax.Array) and result[0].dtype == TYPES[element]
        check_layer(result, x, w, 2)
        check_layer(jax.jit(lambda x, w: layer(-x, w.T))(x, w.T), -x, w)

    def test_close_scalars_stay_apart(self, jax):
        shift = isaac.compile("kernel f(x: f32[N], a: f64) -> (y: f32[N]) { y[i] = f32((a - x[i]) * 2**40) }")
        for step in (0, 1, 2):
            assert shift(jax.numpy.ones(1), np.array(1 + step * 2.0**-40)) == step

    def test_scalars_of_its_own(self, jax):
        layer, x, w = isaac.compile(LAYER), sample("f32", 8, 16), sample("f32", 16, 24)
        check_layer(layer(jax.numpy.asarray(x), w, jax.numpy.float32(2)), x, w, 2)
        assert isinstance(layer(x, w, jax.numpy.float32(2))[0], np.ndarray)
        jitted = jax.jit(lambda gain: layer(x, w, gain))
        for gain in (2.0, 3.0):
            check_layer(jitted(gain), x, w, gain)

    def test_vmap(self, jax):
        layer, x, w = isaac.compile(LAYER), sample("f32", 3, 8, 16), sample("f32", 16, 24)
        check_layer(jax.vmap(lambda x: layer(x, w))(x), x, w)

    def test_arrays_stay_immutable(self, jax):
        library, x = isaac.Library(), jax.numpy.ones(4)
        with pytest.raises(isaac.ArgumentError, match="immutable"):
            library["axpy"](x, x + 1)
        with pytest.raises(isaac.ArgumentError, match="immutable"):
            library["dot"](np.ones(4, np.float32), np.ones(4, np.float32), out=x.sum())
        assert library["dot"].check(x, x)

    def test_64_bits_are_not_silently_narrowed(self, jax):
        with pytest.raises(isaac.ArgumentError, match="jax_enable_x64"):
            isaac.compile(LAYER.replace("i32", "i64"))(jax.numpy.ones((2, 2)), jax.numpy.ones((2, 2)))


class TestTensorFlowOnTheHost:
    @pytest.fixture
    def tf(self, framework):
        return framework("tensorflow")

    @pytest.mark.parametrize("element", ["f32", "bf16"])
    def test_eager_and_traced(self, tf, element):
        layer, x, w = isaac.compile(LAYER), sample(element, 8, 16), sample(element, 16, 24)
        result = layer(tf.constant(x), tf.constant(w))
        assert isinstance(result[0], tf.Tensor)
        check_layer(result, x, w)
        weights = tf.Variable(w)
        check_layer(layer(tf.constant(x), weights, 3), x, w, 3)
        check_layer(tf.function(lambda x: layer(-x, weights), autograph=False)(tf.constant(x)), -x, w)

    @pytest.mark.parametrize("is_traced", [False, True])
    def test_gradients_of_two_orders(self, tf, is_traced):
        kernel = isaac.compile("""
        kernel f(x: f64[N], at: i32[M], by: f64) -> (y: f64[M], unused: f64[N], best: i64[]) {
          y[m] = by * sin(pad(x[at[m]], 0))
          unused[n] = x[n] * x[n]
          best = argmax(x[n] for n)
        }""")
        x, at = tf.Variable(sample("f64", 5)), tf.constant([3, 0, 3])

        def derivatives(function):
            with tf.GradientTape() as outer:
                with tf.GradientTape() as inner:
                    loss = tf.reduce_sum(function()) + tf.reduce_sum(x * x)
                first = inner.gradient(loss, x)
            return first, outer.gradient(first, x)

        expected = derivatives(lambda: 3 * tf.sin(tf.gather(1 * x, at)))
        found = (tf.function(derivatives, autograph=False) if is_traced else derivatives)(lambda: kernel(x, at, 3)[0])
        np.testing.assert_allclose(found, expected, rtol=1e-12)

    @pytest.mark.parametrize("padding", ["SAME", "VALID"])
    @pytest.mark.parametrize("geometry", [{"strides": [1, 2, 3, 1]}, {"strides": 1, "dilations": [2, 1]}])
    def test_conv2d(self, tf, device, padding, geometry):
        from isaac.tensorflow import conv2d

        x, w = sample("f32", 2, 10, 11, 4), sample("f32", 3, 4, 4, 6)
        y = conv2d(x, w, padding=padding, device=device, **geometry)
        assert_matches(y.numpy(), tf.nn.conv2d(exact(x), exact(w), padding=padding, **geometry).numpy())

    @pytest.mark.parametrize("padding", ["SAME", "VALID"])
    def test_conv3d(self, tf, padding):
        from isaac.tensorflow import conv3d

        x, w, strides = sample("f32", 1, 6, 7, 8, 3), sample("f32", 2, 3, 3, 3, 5), [1, 2, 1, 2, 1]
        y = tf.function(conv3d)(tf.constant(x), tf.constant(w), strides, padding)
        assert_matches(y.numpy(), tf.nn.conv3d(exact(x), exact(w), strides, padding).numpy())


@pytest.mark.parametrize("other", ["triton", "jax", "tensorflow"])
@pytest.mark.parametrize("order", [1, -1])
def test_imports_beside_another_llvm(framework, other, order):
    framework(other)
    code = f"""import {", ".join([other, "isaac"][::order])}, numpy
assert isaac.Library()["dot"](numpy.ones(3), numpy.ones(3)) == 3"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_ray_merges_results_and_resumes(framework, root, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Keeps Ray on the loopback address.
    ray = framework("ray")
    import isaac.ray

    source, problems = root / "examples/linear_gelu.isaac", [f"M={m} N=16 K=16 T=f32" for m in (2, 200)]
    ray.init(address="local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
    try:
        assert isaac.ray.tune(source, problems[:1], device="sim") == 1
        with pytest.raises(isaac.Error, match="M=oops"):
            isaac.ray.tune(source, [*problems, "M=oops"], device="sim")
    finally:
        ray.shutdown()
    assert len(isaac.Cache().results()) == 2
