"""PyTorch's tensors, streams, graphs and operators."""

import itertools
import subprocess
import sys

import isaac
import pytest

SCALE = "kernel scale<T>(x: T[M, N], by: f32 = 2) -> (y: T[M, N]) { y[m, n] = x[m, n] * by }"
LAYER = """
kernel layer<T>(x: T[M, K], w: T[N, K], gain: f32 = 1) -> (y: T[M, N]) {
  y[m, n] = tanh(gain * sum(x[m, k] * w[n, k] for k))
}
kernel layer_backward<T>(grad_y: T[M, N], y: T[M, N], x: T[M, K], w: T[N, K], gain: f32)
    -> (grad_x: T[M, K], grad_w: T[N, K]) {
  let slope[m, n] = gain * grad_y[m, n] * (1 - y[m, n] ** 2)
  grad_x[m, k] = sum(slope[m, n] * w[n, k] for n)
  grad_w[n, k] = sum(slope[m, n] * x[m, k] for m)
}
"""
NUMBERS = itertools.count()
gpu = pytest.mark.gpu


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=gpu)])
def place(request, torch):
    with torch.device(request.param):
        yield request.param


@pytest.fixture
def register(torch):
    from isaac.torch import custom_op

    return lambda *args, **types: custom_op(f"test::op{next(NUMBERS)}", *args, **types)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "float8_e4m3fn", "float8_e5m2", "complex64"])
def test_views_and_types(torch, place, dtype):
    x = (torch.arange(48.0).reshape(6, 8) % 4).to(getattr(torch, dtype))[1:, ::2].T
    y = isaac.compile(SCALE)(x)
    assert (type(y), y.dtype, y.device) == (torch.Tensor, x.dtype, x.device)
    assert torch.equal(y.to(torch.complex64), 2 * x.to(torch.complex64))


def test_empty_and_rank_zero(torch, place):
    dot = isaac.Library()["dot"]
    assert torch.equal(dot(torch.ones(0), torch.ones(0)), torch.tensor(0.0))
    assert isaac.compile(SCALE)(torch.ones(0, 3)).shape == (0, 3)


def test_state_that_dlpack_lacks_is_refused(torch, place):
    scale, z = isaac.compile(SCALE), torch.ones(2, 2, dtype=torch.complex64)
    weight = torch.nn.Parameter(torch.ones(2, 2))
    for x, message in [(z.conj(), "resolve_conj"), (z.conj().imag, "resolve_neg"), (weight, "gradient")]:
        with pytest.raises(isaac.ArgumentError, match=message):
            scale(x)
    for x in (torch.ones(2, 2).to_sparse(), torch.ones(2, 2, device="meta")):
        with pytest.raises(isaac.ArgumentError, match="'x'"):
            scale(x)
    with torch.inference_mode():
        assert (scale(weight, out=torch.empty(2, 2)) == 2).all()


def test_autograd_learns_of_a_write(torch, place):
    weight, x = torch.ones(2, 2, requires_grad=True), torch.ones(2, 2)
    loss = (weight * x).sum()
    isaac.compile(SCALE)(x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_a_warm_call_runs_no_python(torch):
    scale, x, y = isaac.compile(SCALE), torch.ones(2, 2, dtype=torch.complex64), torch.ones(2, 2, dtype=torch.complex64)
    asked = []

    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, *_):
            asked.append(function)

    watched = x.as_subclass(Watched)
    scale(watched, out=y)
    sys.setprofile(lambda frame, event, _: event == "call" and asked.append(frame.f_code.co_name))
    scale(watched, out=y)
    sys.setprofile(None)
    assert asked == [] and (y == 2).all()


def test_the_checks_hold_where_pytorchs_libraries_lack_the_functions(torch):
    script = "import sys, pytest, isaac._frameworks as f; f.PyTorch.address_of = lambda *_: 0; sys.exit(pytest.main())"
    names = "is_refused or learns_of_a_write or refuse_bare_calls"
    command = [sys.executable, "-c", script, "-q", "-p", "no:cacheprovider", __file__, "-k", names]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout


@pytest.mark.parametrize("compiled", [False, True])
def test_operator_with_backward(torch, place, register, compiled):
    layer = register(isaac.compile(LAYER, name="layer"), isaac.compile(LAYER, name="layer_backward"))

    def loss(function, x, w):
        return (function(x, w, 0.5) + function(x, w)).square().sum()

    ours = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True) if compiled else loss
    for rows in (5, 9):
        inputs = [torch.randn(n, 7, dtype=torch.float64, requires_grad=True) for n in (rows, 3)]
        expected = loss(lambda x, w, gain=1: torch.tanh(gain * x @ w.T), *inputs)
        actual = ours(layer, *inputs)
        torch.testing.assert_close(actual, expected)
        torch.testing.assert_close(torch.autograd.grad(actual, inputs), torch.autograd.grad(expected, inputs))


def test_operators_pass_pytorchs_own_checks(torch, place, register):
    library = isaac.Library()
    conv = register(library["conv2d"])
    torch.library.opcheck(conv, (torch.randn(2, 3, 9, 9), torch.randn(4, 3, 3, 3)), {"stride": 2})
    torch.library.opcheck(register(library["axpy"]), (torch.randn(5), torch.randn(5), 0.5))
    cast = register(isaac.compile("kernel cast<U>(x: f32[N]) -> (y: U[N]) { y[i] = U(x[i]) }"), U=torch.bfloat16)
    torch.library.opcheck(cast, (torch.randn(5),))


def test_missing_gradient_is_an_error(torch, register):
    backward = isaac.compile(
        "kernel dx(grad_y: f32[N], b: f32[N]) -> (grad_a: f32[N]) { grad_a[i] = grad_y[i] * b[i] }"
    )
    product = register(isaac.compile("kernel f(a: f32[N], b: f32[N]) -> (y: f32[N]) { y[i] = a[i] * b[i] }"), backward)
    a, b = torch.ones(3, requires_grad=True), torch.full((3,), 2.0)
    product(a, b).sum().backward()
    assert torch.equal(a.grad, b)
    with pytest.raises(isaac.ArgumentError, match="grad_b"):
        product(a, b.requires_grad_()).sum().backward()


@gpu
def test_runs_on_the_current_stream(torch):
    scale, x, stream = isaac.compile(SCALE), torch.zeros(64, 64, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        # Loading a module or allocating a block may wait for the stream, so both happen first.
        scale(x.fill_(0))
        torch.cuda._sleep(50_000_000)
        x.fill_(3)
        y = scale(x)
        assert not stream.query()
        assert (y == 6).all()


@gpu
@pytest.mark.parametrize("shape", [(128, 256, 64), (16, 16, 60000)])
def test_first_call_under_capture_and_a_graph_that_outlives_its_kernel(torch, shape):
    m, n, k = shape
    a, b = (torch.zeros(size, dtype=torch.bfloat16, device="cuda") for size in ((m, k), (k, n)))
    gemm, graph = isaac.Library()["gemm"], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        c = gemm(a, b)
        with pytest.raises(isaac.Error, match="captur"):
            gemm.tune(a, b)
    gemm.tune(a, b, budget=0.3)
    del gemm
    for value in (1, 2):
        a[:, :32], b[:] = value, 1
        graph.replay()
        assert (c == 32 * value).all()


@gpu
def test_tensors_past_two_to_the_31_elements(torch):
    x = torch.zeros(2**16 + 1, 2**15, dtype=torch.bfloat16, device="cuda")
    x[-1, -1] = 3
    y = isaac.compile(SCALE)(x)
    assert y[-1, -1] == 6 and y.count_nonzero() == 1
    where = isaac.compile("kernel f(x: bf16[N]) -> (y: i64[]) { y = argmax(x[i] for i) }")
    assert where(x.view(-1)) == x.numel() - 1
    c = isaac.Library()["gemm"](x, torch.ones(2**15, 64, dtype=torch.bfloat16, device="cuda"))
    assert (c[-1] == 3).all() and c.count_nonzero() == 64


@gpu
def test_host_tensor_beside_a_gpu_tensor(torch):
    x = torch.ones(100, device="cuda")
    with pytest.raises(isaac.ArgumentError, match="'y' is on the host"):
        isaac.Library()["dot"](x, torch.ones(100))
    assert isaac.Library("cuda")["dot"](x, torch.ones(100)) == 100


PAIR = """
kernel pair(x: f32[N]) -> (y: f32[N], z: f32[N]) { y[i] = 2 * x[i]; z[i] = 3 * x[i] }
kernel of_y(grad_y: f32[N]) -> (grad_x: f32[N]) { grad_x[i] = 2 * grad_y[i] }
kernel of_both(grad_y: f32[N], grad_z: f32[N]) -> (grad_x: f32[N]) { grad_x[i] = 2 * grad_y[i] + 3 * grad_z[i] }
"""


def test_an_output_without_a_gradient(torch, register):
    pair, of_y, of_both = (isaac.compile(PAIR, name=name) for name in ("pair", "of_y", "of_both"))
    x, partial = torch.ones(1, requires_grad=True), register(pair, of_y)
    assert torch.autograd.grad(partial(x)[0], x)[0] == 2
    assert torch.autograd.grad(register(pair, of_both)(x)[1], x)[0] == 3
    with pytest.raises(isaac.ArgumentError, match="grad_z"):
        torch.autograd.grad(sum(partial(x)), x)


def test_an_inout_refuses_written_gradients(torch, register):
    backward = isaac.compile("kernel dx<T>(y: T[N]) -> (grad_x: T[N]) { grad_x[i] = y[i] }")
    axpy, w = register(isaac.Library()["axpy"], backward), torch.ones(1, requires_grad=True)
    for x, y in [(w, torch.ones(1)), (torch.ones(1), w * 1)]:
        with pytest.raises(isaac.ArgumentError, match="inout 'y'"):
            axpy(x, y, 10.0)
    with torch.no_grad():
        axpy(torch.ones(1), w, 10.0)
    assert w == 11


def test_a_scalar_that_requires_a_gradient(torch, register):
    scale, x, by = isaac.compile(SCALE), torch.ones(1, 1), torch.tensor(3.0, requires_grad=True)
    assert scale(x, by.detach()) == 3
    with pytest.raises(isaac.ArgumentError, match=r"'by'.*gradient"):
        scale(x, by)
    with pytest.raises((isaac.ArgumentError, RuntimeError)):
        register(scale)(x, by)


def test_forward_mode_is_refused(torch, register):
    scale, one, forward_ad = isaac.compile(SCALE), torch.ones(1, 1), torch.autograd.forward_ad
    for function in (scale, register(scale), lambda by: scale(one, by)):
        with pytest.raises(isaac.ArgumentError):
            torch.func.jvp(function, (one,), (one,))
        with forward_ad.dual_level():
            assert function(one) in (1, 2)
            with pytest.raises(isaac.ArgumentError, match="tangent"):
                function(forward_ad.make_dual(one, one))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("tracer", ["jit", "fx", "pre-dispatch"])
def test_tracers_take_operators_and_refuse_bare_calls(torch, register, tracer):
    from torch.fx.experimental.proxy_tensor import make_fx

    def trace(function):
        if tracer == "jit":
            return torch.jit.trace(lambda x: function(x), torch.ones(1, 1))
        return make_fx(lambda x: function(x), pre_dispatch=tracer == "pre-dispatch")(torch.ones(1, 1))

    scale = isaac.compile(SCALE)
    assert trace(register(scale))(torch.full((1, 1), 5.0)) == 10
    with pytest.raises(isaac.Error, match="custom_op"):
        trace(scale)


@pytest.mark.parametrize("size", [0, 128])
def test_a_view_beyond_its_storage_is_refused(torch, place, size):
    x = torch.ones(64)
    view = x[16:]
    x.untyped_storage().resize_(size)
    with pytest.raises(isaac.ArgumentError, match="'x'"):
        isaac.Library()["dot"](view, view)


def test_a_wrapper_subclass_is_refused(torch):
    from torch.testing._internal.two_tensor import TwoTensor

    x = TwoTensor(torch.ones(64), torch.ones(64))
    for view in (x, x[16:]):
        with pytest.raises(isaac.ArgumentError, match="'x'"):
            isaac.Library()["dot"](view, view)


def test_channels_last_stays_so(torch, place, register):
    conv, w = isaac.Library()["conv2d"], torch.randn(4, 3, 3, 3)
    x = torch.randn(2, 3, 6, 7).to(memory_format=torch.channels_last)
    y, expected = conv(w=w, x=x), torch.conv2d(x.double(), w.double()).float()
    torch.testing.assert_close(y, expected)
    assert y.is_contiguous(memory_format=torch.channels_last)
    assert conv.output_specs(x, w)[0].strides == y.stride()
    assert conv.problem(x, w) == conv.problem(x, w, out=y)
    assert conv(x.contiguous(), w).is_contiguous()
    assert conv(x.cpu().numpy(), w.cpu().numpy()).strides == tuple(4 * stride for stride in y.stride())
    torch.library.opcheck(register(conv), (x, w), test_utils="test_faketensor")


@gpu
@pytest.mark.parametrize("own_stream", [False, True])
def test_workspace_is_pytorchs(torch, own_stream):
    twice = isaac.compile("""kernel twice(a: f32[N, N]) -> (c: f32[N, N]) {
      let b[i, j] = sum(a[i, k] * a[k, j] for k)
      c[i, j] = sum(b[i, k] * b[k, j] for k)
    }""")
    a, stream = torch.eye(1024, device="cuda"), torch.cuda.Stream()
    c, before = torch.empty_like(a), torch.cuda.memory_allocated()
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    twice(a, out=c, stream=stream.cuda_stream if own_stream else None)
    assert torch.cuda.max_memory_allocated() - before >= twice.workspace_bytes(a) > 0
    assert torch.cuda.memory_allocated() == before
    torch.cuda.synchronize()
    assert torch.equal(c, a)


def test_an_operator_keeps_a_default_that_is_not_finite(torch):
    from isaac.torch import custom_op

    attention = custom_op("test::attention", isaac.Library()["attention"])
    q, k, v = (torch.randn(1, 2, 5, 8, requires_grad=True) for _ in range(3))
    expected = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    def call(q, k, v):
        return attention(q, k, v, causal=1)

    for function in call, torch.compile(call, backend="isaac", fullgraph=True, options={"fallback": False}):
        with torch.no_grad():
            torch.testing.assert_close(function(q, k, v), expected)
        gradients = (torch.autograd.grad(o.square().sum(), k, retain_graph=True) for o in (function(q, k, v), expected))
        torch.testing.assert_close(*gradients)
