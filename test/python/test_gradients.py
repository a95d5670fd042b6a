"""Derived gradients: the kernels themselves, and in PyTorch and JAX."""

import itertools
import pickle

import isaac
import numpy as np
import pytest

ATTENTION = """
kernel attention<T>(q: T[H, S, D], k: T[G, S, D], v: T[G, S, D]) -> (o: T[H, S, D]) {
  let s[h, i, j] = where(j <= i, sum(q[h, i, d] * k[h // (H // G), j, d] for d) / sqrt(D), -inf)
  let top[h, i] = max(s[h, i, j] for j)
  let e[h, i, j] = exp(s[h, i, j] - top[h, i])
  o[h, i, d] = sum(T(e[h, i, j]) * v[h // (H // G), j, d] for j) / sum(e[h, i, j] for j)
}"""
NORM = """
kernel norm<T>(x: T[M, N], g: T[N], eps: f32 = 0.5) -> (y: T[M, N]) {
  y[m, n] = x[m, n] * rsqrt(mean(x[m, j] ** 2 for j) + eps) * g[n]
}"""
LINEAR = "kernel linear<T>(x: T[M, K], w: T[N, K]) -> (y: T[M, N]) { y[m, n] = tanh(sum(x[m, k] * w[n, k] for k)) }"
NUMBERS = itertools.count()


def vector_kernel(body, parameters=""):
    return isaac.compile(f"kernel f(x: f32[N]{parameters}) -> (y: f32[N]) {{\n{body}\n}}")


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    "body",
    [
        "y[i] = where(x[i] > 0, sqrt(x[i]), 0)",
        "let r[i] = sqrt(x[i]); y[i] = where(x[i] > 0, r[i], 0)",
        "y[i] = where(x[i] > 0, sum(sqrt(x[i]) / 2 for j < 2), 0)",
        "let r[i] = sqrt(x[i]); y[i] = sum(r[j] for j if x[j] > 0 and j >= i - 9) / 3",
        "y[i] = max(sqrt(abs(x[j])) for j) / 3",
    ],
)
def test_what_was_not_chosen_leaks_no_nan(body):
    grad_x = vector_kernel(body).gradient()(floats(-1, 0, 4), floats(1, 1, 1))
    np.testing.assert_allclose(grad_x, [0, 0, 0.25], rtol=1e-6)


def test_a_row_that_a_large_mask_hides():
    softmax = vector_kernel("let m = max(x[i] for i); let e[i] = exp(x[i] - m); y[i] = e[i] / sum(e[j] for j)")
    np.testing.assert_allclose(softmax.gradient()(floats(-1e9, -1e9), floats(1, 0)), [0.25, -0.25], rtol=1e-6)


def test_the_second_derivative_of_a_product_at_zeros():
    first = isaac.compile("kernel f(x: f32[N]) -> (y: f32[]) { y = prod(x[i] for i) }").gradient()
    for x, expected in [((0, 0, 3), (0, 3, 0)), ((2, 0, 3), (0, 3, 0)), ((0, 2, 3), (0, 3, 2))]:
        assert tuple(first.gradient("x")(floats(*x), np.ones((), np.float32), floats(1, 0, 0))) == expected


def test_inouts():
    store = isaac.compile("kernel f(inout c: f32[V], x: f32[N], at: i64[N]) { c[at[n]] = x[n] * 2 }")
    grad_c, grad_x = store.gradient("c", "x")(floats(0, 0, 0), floats(1, 1, 1), np.array([2, 2, 5]), floats(3, 4, 5))
    assert (grad_c.tolist(), grad_x.tolist()) == ([3, 4, 0], [0, 10, 0])
    counted = vector_kernel("seen[i] = seen[i] + x[i]; y[i] = 3 * x[i]", ", inout seen: f32[N]")
    assert counted.gradient()(floats(1), floats(1), floats(1)) == 3
    assert counted.gradient(of=["y", "seen"])(floats(1), floats(1), grad_y=floats(1), grad_new_seen=floats(1)) == 4


def test_calls_of_other_kernels():
    grad_x = vector_kernel("let z[m < 1, n] = 2 * x[n]; let p = softmax(z); y[n] = p[0, n]").gradient()
    np.testing.assert_allclose(grad_x(floats(1, 1), floats(1, 0)), [0.5, -0.5], rtol=1e-6)


def test_a_derived_kernel_is_an_ordinary_one():
    gradient = isaac.compile(NORM, device="sim", dynamic={"M": range(1, 64)}).gradient("g")
    copy = pickle.loads(pickle.dumps(gradient))
    assert copy.source == gradient.source and copy.signature == isaac.compile(gradient.source).signature
    for rows in (3, 40):
        assert copy.check(np.ones((rows, 8), np.float32), np.ones(8, np.float32), grad_y=np.ones((rows, 8), np.float32))
    assert copy.variants_compiled == 1


def test_long_kernels_have_gradients_about_as_long():
    steps = "".join(f"let x{n + 1}[i] = where(x{n}[i] > -{n}, sin(x{n}[i]) * x{n}[i], 0)\n" for n in range(300))
    assert len(vector_kernel(f"let x0[i] = x[i]\n{steps}y[i] = x300[i]").gradient().source) < 8 * len(steps)
    nested = "f(" * 40 + "x[i]" + ")" * 40
    kernel = isaac.compile(f"fn f(a) = a * a\nkernel g(x: f32[N]) -> (y: f32[N]) {{ y[i] = {nested} }}")
    assert kernel.gradient()(floats(1), floats(1)) == 2.0**40


@pytest.mark.parametrize("name", ["conv2d", "grouped_conv2d", "conv_transpose2d", "layer_norm", "max_pool2d", "gemm"])
def test_stock_kernels_on_the_gpu(ptx_device, name):
    shapes, consts = {
        "conv2d": ([(2, 3, 7, 6), (4, 3, 3, 3)], {"stride": 2, "padding": 1}),
        "grouped_conv2d": ([(1, 4, 5, 5), (6, 2, 3, 3)], {}),
        "conv_transpose2d": ([(1, 2, 4, 4), (2, 3, 3, 3)], {"stride": 2}),
        "layer_norm": ([(5, 24), (24,), (24,)], {}),
        "max_pool2d": ([(1, 2, 6, 6)], {}),
        "gemm": ([(9, 16), (16, 8)], {}),
    }[name]
    kernel, rng = isaac.Library(ptx_device)[name], np.random.default_rng(0)
    inputs = [rng.standard_normal(shape).astype(np.float32) for shape in shapes]
    [output], gradient = kernel.output_specs(*inputs, **consts), kernel.gradient()
    incoming = {gradient.parameters[-1].name: rng.standard_normal(output.shape).astype(np.float32)}
    assert gradient.check(*inputs, **consts, **incoming)


@pytest.mark.parametrize(
    ("taps", "stride", "dilation", "element"), [(3, 1, 2, "f16"), (3, 2, 1, "bf16"), (1, 2, 1, "f32")]
)
def test_the_stock_gradients_of_a_convolution_are_the_derived_code(taps, stride, dilation, element):
    library, consts = isaac.Library("sim"), {"stride": stride, "padding": 1, "dilation": dilation}
    x, w = isaac.Spec((8, 64, 28, 28), element), isaac.Spec((32, 64, taps, taps), element)
    [dy] = library["conv2d"].output_specs(x, w, **consts)

    def code(kernel, *args, **keywords):
        return kernel.ptx(*args, **keywords, **consts).replace(kernel.name, "kernel")

    for name, stock in [
        ("x", code(library["conv2d_input_grad"], dy, w, H=28, W=28)),
        ("w", code(library["conv2d_weight_grad"], x, dy, R=taps, S=taps)),
    ]:
        assert code(library["conv2d"].gradient(name), x, w, grad_y=dy) == stock


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def register(request, torch):
    from isaac.torch import custom_op

    with torch.device(request.param):
        yield lambda source: custom_op(f"derived::op{next(NUMBERS)}", isaac.compile(source))


@pytest.fixture
def leaves(torch):
    return lambda *shapes, dtype=torch.float64: [
        torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes
    ]


def norm(x, g, eps=0.5):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * g


@pytest.mark.parametrize(
    "source, shapes",
    [(ATTENTION, [(2, 9, 2), (1, 9, 2), (1, 9, 2)]), (NORM, [(2, 9), (9,)]), (LINEAR, [(2, 3), (4, 3)])],
)
def test_first_and_second_derivatives(torch, register, leaves, source, shapes):
    operator, inputs = register(source), leaves(*shapes)
    assert torch.autograd.gradcheck(operator, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(operator, inputs, fast_mode=True)


@pytest.mark.parametrize(
    "value", ["tanh(sum(x[m, k] * w[k] for k)) / w[m]", "abs(x[m, m]) * conj(w[m]) + imag(w[m] ** 3)"]
)
def test_complex_numbers(torch, register, leaves, value):
    operator = register(f"kernel f<T>(x: T[N, N], w: T[N]) -> (y: T[N]) {{ y[m] = {value} }}")
    assert torch.autograd.gradcheck(operator, leaves((2, 2), (2,), dtype=torch.complex128))


def test_only_what_is_needed_is_saved(torch, register, leaves):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tuple(tensor.shape)), lambda _: None):
        register(ATTENTION)(*leaves((2, 32, 4), (1, 32, 4), (1, 32, 4)))
        assert sorted(saved) == [(1, 32, 4), (1, 32, 4), (2, 32), (2, 32, 4), (2, 32, 4)]
        saved.clear()
        register(LINEAR)(*leaves((2, 3)), torch.ones(4, 3, dtype=torch.float64))
        assert sorted(saved) == [(2, 4), (4, 3)]


def test_an_extent_that_only_the_gradient_has(torch, register, leaves):
    total = register("kernel f<T>(x: T[M, N]) -> (y: T[M], at: i64[M]) { y[m] = mean(x[m, n] for n); at[m] = m }")
    [x] = leaves((2, 4))
    assert (torch.autograd.grad(total(x)[0].sum(), x)[0] == 0.25).all()


def test_opcheck(torch, register, leaves):
    torch.library.opcheck(register(NORM), tuple(leaves((3, 16), (16,))))


def test_compiled_with_changing_sizes(torch, register, leaves):
    operator = register(NORM)
    compiled = torch.compile(
        lambda x, g: operator(x, g, 2).sin().sum(), backend="aot_eager", fullgraph=True, dynamic=True
    )
    for rows in (3, 5):
        inputs = leaves((rows, 16), (16,))
        expected = torch.autograd.grad(norm(*inputs, 2).sin().sum(), inputs)
        torch.testing.assert_close(torch.autograd.grad(compiled(*inputs), inputs), expected)


def test_function_transforms(torch, register):
    operator, x, g = register(NORM), torch.randn(3, 2, 9).double(), torch.randn(9).double()
    grad, vmap, jacrev = torch.func.grad, torch.func.vmap, torch.func.jacrev
    for transform in (
        lambda f: vmap(grad(lambda g, x: f(x, g).sin().sum()), (None, 0))(g, x),
        lambda f: grad(lambda g: vmap(f, (0, None))(x, g).sin().sum())(g),
        lambda f: jacrev(grad(lambda x: f(x, g).sin().sum()))(x[0]),
    ):
        torch.testing.assert_close(transform(operator), transform(norm))


def test_autocast(torch, register, leaves):
    x, w, g = leaves((2, 8), (8, 8), (8,), dtype=torch.float32)
    with torch.autocast(x.device.type, torch.bfloat16):
        y, expected = register(LINEAR)(x, w), torch.tanh(x @ w.T)
        assert register(NORM)(y, g).dtype == torch.float32
    torch.testing.assert_close(y, expected, atol=0.02, rtol=0)
    torch.testing.assert_close(*(torch.autograd.grad(z.sum(), (x, w)) for z in (y, expected)), atol=0.1, rtol=0.02)


@pytest.mark.parametrize("compiled", [False, True])
def test_running_statistics(torch, register, leaves, compiled):
    centre = register("""kernel centre<T>(x: T[M, N], inout running: T[N]) -> (y: T[M, N]) {
      let average[n] = mean(x[m, n] for m)
      y[m, n] = (x[m, n] - average[n]) * running[n]
      running[n] = running[n] + average[n]
    }""")
    function = torch.compile(lambda *args: centre(*args), backend="aot_eager", fullgraph=True) if compiled else centre
    [x], running = leaves((9, 2)), torch.full((2,), 3.0, dtype=torch.float64)
    y, expected = function(x, running), (x - x.mean(0)) * 3
    assert not running.requires_grad
    torch.testing.assert_close(running, 3 + x.detach().mean(0))
    torch.testing.assert_close(*(torch.autograd.grad(z.sin().sum(), x) for z in (y, expected)))


def test_an_inout_that_carries_a_gradient(torch, register, leaves):
    scale = register("kernel f<T>(x: T[N], inout y: T[N]) { y[i] = y[i] * y[i] * x[i] }")

    def function(x, y):
        y = y.clone()
        scale(x, y[1:])
        return y

    inputs = leaves((2,), (3,))
    assert torch.autograd.gradcheck(function, inputs) and torch.autograd.gradgradcheck(function, inputs)
    assert function(inputs[0], inputs[1].detach()).requires_grad


def test_jax(framework):
    jax = framework("jax")
    kernel, jnp = isaac.compile(NORM), jax.numpy
    x, g = jnp.sin(jnp.arange(54.0)).reshape(3, 2, 9), jnp.cos(jnp.arange(9.0))

    def reference(x, g, eps):
        return x * jax.lax.rsqrt((x**2).mean(-1, keepdims=True) + eps) * g

    def transformed(f):
        def loss(x, g, eps):
            return jnp.sin(f(x, g, eps)).sum()

        first = jax.jit(jax.vmap(jax.grad(loss, (0, 1, 2)), (0, None, None)))(x, g, 0.25)
        return *first, jax.grad(lambda x: (jax.grad(loss)(x, g, 0.25) ** 2).sum())(x[0])

    for found, expected in zip(transformed(kernel), transformed(reference), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5, rtol=1e-4)
    cube, z = isaac.compile("kernel f(z: c64[N]) -> (y: c64[N]) { y[i] = z[i] ** 3 }"), jnp.array([1 + 2j])
    np.testing.assert_allclose(
        *(jax.grad(lambda z, f=f: f(z).imag.sum())(z) for f in (cube, lambda z: z**3)), rtol=1e-6
    )
