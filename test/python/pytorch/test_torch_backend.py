"""What `torch.compile(backend="isaac")` promises beyond each operator's values."""

import functools
import os
import subprocess
import sys

import isaac
import isaac.torch
import pytest
import torch
from comparing import assert_like_eager, compiled, outcome
from isaac.torch._backend import backend
from isaac.torch._options import Options
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn import functional


def leaf(*shape, **keywords):
    return torch.randn(shape, requires_grad=True, **keywords)


def test_one_line_with_no_import():
    code = """import sys, torch
assert "isaac" not in sys.modules
assert torch.compile(lambda x: x.sum() + 1, backend="isaac")(torch.ones(3)) == 4"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "choice", [{"options": {"fallbacks": False}}, {"mode": "fast"}, {"options": {"device": "tpu"}}]
)
def test_unknown_choices_are_refused(choice):
    torch.compiler.reset()
    with pytest.raises(Exception, match=r"none of|must be"):
        torch.compile(lambda x: x + 1, backend="isaac", **choice)(torch.ones(2))


def test_a_fallback_is_reported_once_or_refused(recwarn, monkeypatch):
    def function(x):
        return (x.exp().digamma() + 1).digamma().T * x.T

    monkeypatch.setattr("isaac.torch._options._reported", set())
    assert len(assert_like_eager(function, torch.rand(3, 4) + 1, fallback=True)) == 3
    [warning] = [each for each in recwarn if each.category is isaac.torch.FallbackWarning]
    assert "aten.digamma" in str(warning.message)
    with pytest.raises(Exception, match=r"can't translate aten\.digamma"):
        compiled(function)(torch.ones(3, 4))


def test_reshapes_need_no_division():
    def function(x, w):
        return functional.linear(x.exp().transpose(1, 2).flatten(2), w).view(2, 5, 2, 3).relu().flatten(1)

    [source] = assert_like_eager(function, torch.randn(2, 3, 5, 4), torch.randn(6, 12))
    assert "//" not in source and "%" not in source


def test_strides_and_aliases_are_eagers():
    def function(x):
        y = x + 1
        return y, y[1:].transpose(0, 1), x[0], y.clone(), functional.max_pool2d(x, 2)

    x = torch.randn(2, 3, 4, 4).to(memory_format=torch.channels_last)
    assert_like_eager(function, x)
    y, view, first, clone, _ = compiled(function)(x)
    y.zero_()
    assert not view.any() and clone.all() and first.data_ptr() == x.data_ptr()


def swap(a, b):
    old = a.clone()
    a.copy_(b)
    b.copy_(old)
    return a + 1


def reverse(a, b):
    a.copy_(a.flip(0))
    b[1:] += b[:-1].clone()
    return a


def return_the_old(a, b):
    old = a * 1
    a[2] = b[0]
    return old, a[1:]


def keep_a_reversal(a, b):
    old = a.flip(0)
    a[1] += b[0]
    a[2:] = 0
    b[3] = b[0]
    return old + a + b


@pytest.mark.parametrize("function", [swap, reverse, return_the_old, keep_a_reversal])
def test_mutation(device, function):
    assert_like_eager(function, torch.randn(4, 3), torch.randn(4, 3), device=device)


def test_inputs_that_alias_each_other():
    def function(a, b):
        a.mul_(2)
        return b + 1

    x = torch.arange(6.0)
    assert compiled(function, fallback=True)(x[:4], x[2:]).tolist() == [5, 7, 5, 6]


def test_a_cache_is_written_only_where_it_changes(device):
    def function(keys, counts, rows, at, new):
        keys.index_copy_(1, at, new)
        counts.index_put_((at,), new[0, :, 0], accumulate=True)
        rows[:, 3] = new[:, 0]
        return keys.sum(1) + counts.sum() + rows.sum(1)

    inputs = torch.randn(2, 9, 4), torch.randn(9), torch.randn(2, 9, 4), torch.tensor([7, 2]), torch.randn(2, 2, 4)
    [source] = assert_like_eager(function, *inputs, device=device)
    assert source.count("inout") == 3 and source.count("< 9") == 3


def test_running_statistics_allow_two_calls_before_a_backward_pass():
    norm, x = compiled(torch.nn.Sequential(torch.nn.BatchNorm1d(3))), leaf(4, 3)
    (norm(x) * norm(x + 1)).sum().backward()
    assert norm.get_buffer("0.num_batches_tracked") == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x, at: functional.embedding(at, x),
        lambda x, at: x[:1][at - 3],
        lambda x, at: x.index_add(0, at, x[:1]),
        lambda x, at: x.index_copy_(0, at, x[:1] + 1),
        lambda x, at: functional.cross_entropy(x[:1], at),
    ],
)
def test_an_index_out_of_range(function):
    with pytest.raises(IndexError):
        compiled(function)(torch.ones(4, 4), torch.tensor([4]))


def test_dropout_follows_the_seed():
    x, drop = leaf(2, 2000), compiled(lambda x: (functional.dropout(x, 0.25), functional.dropout(x, 0.25)))
    torch.manual_seed(1)
    (a, b), (c, _) = drop(x), drop(x)
    torch.manual_seed(1)
    assert torch.equal(drop(x)[0], a) and not torch.equal(a, b) and not torch.equal(a, c)
    assert 0.22 < (a == 0).float().mean() < 0.28
    torch.testing.assert_close(torch.autograd.grad(a.sum(), x)[0] * x, a)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_random_numbers_have_their_distributions(dtype):
    draw = compiled(lambda x: (torch.rand_like(x), torch.randn_like(x), torch.bernoulli(x)))
    flat, normal, coin = (each.double() for each in draw(torch.full((8000,), 0.25, dtype=dtype)))
    assert 0 <= flat.min() <= flat.max() < 1
    found = torch.stack([flat.mean(), normal.mean(), normal.std(), coin.mean()]).float()
    torch.testing.assert_close(found, torch.tensor([0.5, 0, 1, 0.25]), atol=0.04, rtol=0)


@pytest.mark.parametrize("precision, count", [("ieee", 0), ("tf32", 4)])
def test_tf32_follows_pytorchs_settings(request, precision, count):
    class Stop(BaseException):
        pass

    def stop(source):
        raise Stop(source)

    for setting in (torch.backends.cuda.matmul, torch.backends.cudnn.conv):
        request.addfinalizer(functools.partial(setattr, setting, "fp32_precision", setting.fp32_precision))
        setting.fp32_precision = precision
    with torch._subclasses.FakeTensorMode(), pytest.raises(Stop) as stopped:
        x = torch.empty(4, 4, 4, device="cuda:0")
        compiled(lambda x: torch.bmm(torch.conv1d(x, x, padding=2).narrow(2, 0, 4), x), on_source=stop)(x)
    assert stopped.value.args[0].count("tf32(") == count


def test_dynamic_shapes_compile_once(device):
    def function(x, w):
        y = torch.cat([x @ w, x[:, -1:]], 1).flatten(0, 1)
        return y.softmax(0) * x.shape[1], torch.arange(2 * x.shape[0]), x[:, 1:].mean(1), x.shape[0] + 1

    sources, w = [], leaf(4, 4)
    ours = compiled(function, device, sources, dynamic=True)
    for batch, length in [(2, 5), (3, 7), (6, 3)]:
        x = leaf(batch, length, 4)
        actual, expected = ours(x, w), function(x, w)
        torch.testing.assert_close(actual, expected)
        torch.testing.assert_close(*(torch.autograd.grad(y[0].square().sum(), (x, w)) for y in (actual, expected)))
    assert len(sources) == 2


def test_numbers_that_change():
    ours, x = compiled(lambda x, n, s: (x * s + n, x.new_ones(abs(n) + 1)), dynamic=True, fallback=True), torch.ones(3)
    for n, s in [(3, 0.5), (-4, 1.5), (7, 2.0)]:
        torch.testing.assert_close(ours(x, n, s), (x * s + n, torch.ones(abs(n) + 1)))


def test_a_shape_that_depends_on_the_data():
    for x in (torch.randn(9), -torch.ones(9)):
        assert_like_eager(lambda x: (x[x > 0] * 2).sum(0, keepdim=True) + x, x, fallback=True)


def test_operators_fuse_with_their_neighbours():
    source = "fn f(x) = {}\nkernel op<T>(x: T[M, N], by: f32 = 2) -> (y: T[M, N]) {{ y[m, n] = by * f(x[m, n]) }}"
    square = isaac.torch.custom_op("fused::square", isaac.compile(source.format("x * x")))
    negate = isaac.torch.custom_op("fused::negate", isaac.compile(source.format("-x")))
    [fused] = assert_like_eager(lambda x: negate(square(x.T + 1, 0.5)[:1]).sum(1), torch.randn(3, 4))
    assert fused.count("kernel ") == 3


def test_checkpointing():
    def function(x, w):
        return torch.utils.checkpoint.checkpoint(lambda x: (x @ w).tanh() @ w, x, use_reentrant=False)

    forward, backward = assert_like_eager(function, leaf(3, 4), leaf(4, 4))
    assert "tanh" in forward and "tanh(" in backward


def test_checkpointed_dropout_drops_the_same_twice():
    def block(x):
        return functional.dropout(x.exp() * (torch.arange(50) < 40), 0.5).square()

    x = leaf(50)
    y = compiled(lambda x: torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False), fallback=True)(x)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], 2 * y)


def test_a_graph_past_the_limits_becomes_several_kernels(monkeypatch):
    monkeypatch.setattr("isaac.torch._region._MOST_STATEMENTS", 2)
    model = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 2), torch.nn.BatchNorm2d(3), torch.nn.ReLU(), torch.nn.Flatten())
    assert len(assert_like_eager(model, leaf(2, 2, 4, 4))) > 4
    assert len(assert_like_eager(keep_a_reversal, torch.randn(4, 3), torch.randn(4, 3))) > 2


def test_a_backward_pass_frees_what_was_saved_on_its_way(monkeypatch):
    monkeypatch.setattr("isaac.torch._memory._LEAST_SLACK", 0)
    layers = [torch.nn.Conv2d(4, 4, 3, stride, 1) for stride in (1, 2, 1, 2)]
    model = torch.nn.Sequential(*(part for layer in layers for part in (layer, torch.nn.ReLU())))
    assert len(assert_like_eager(model, leaf(4, 4, 16, 16))) > 2

    saved, alive, launcher = [], [], Options.launcher

    def watching(options, program):
        launch = launcher(options, program)

        def watched(inputs, outputs):
            alive.append(sum(not each.expired() for each in saved))
            if program.name == "forward":
                saved.extend(StorageWeakRef(each.untyped_storage()) for each in outputs)
            launch(inputs, outputs)

        return watched

    monkeypatch.setattr(Options, "launcher", watching)
    compiled(model)(leaf(4, 4, 16, 16)).sum().backward()
    assert alive[-1] < alive[1]


@pytest.mark.parametrize("geometry", [{"stride": 2}, {"stride": (3, 1), "padding": (2, 1), "groups": 2}])
@pytest.mark.parametrize("kind", [torch.nn.Conv2d, torch.nn.ConvTranspose2d])
def test_one_strided_tap_multiplies_no_gaps(kind, geometry, device):
    sources = assert_like_eager(kind(4, 6, 1, **geometry), leaf(2, 4, 6, 5), device=device)
    assert not any("sum(" in line and "== 0" in line for source in sources for line in source.splitlines())


def test_max_autotune_stores_its_results():
    torch.compiler.reset()
    ours = torch.compile(
        lambda x: x + 1, backend=lambda *a: backend(*a, mode="max-autotune", options={"device": "sim"})
    )
    assert ours(torch.ones(4)).tolist() == [2] * 4 and isaac.Cache().results()


def test_across_processes(tmp_path):
    script = os.path.join(os.path.dirname(__file__), "distributed_training.py")
    workers = [subprocess.Popen([sys.executable, script, str(rank), tmp_path / "store"]) for rank in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]


@pytest.mark.gpu
def test_under_a_cuda_graph():
    model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.GELU(), torch.nn.Linear(256, 64)).cuda()
    ours, x, graph = compiled(model, None), torch.randn(32, 64, device="cuda"), torch.cuda.CUDAGraph()
    with torch.no_grad():
        ours(x)
        with torch.cuda.graph(graph):
            y = ours(x)
        for tensor in (x, model[0].weight):
            tensor.mul_(2)
            graph.replay()
            torch.testing.assert_close(y, model(x))


def test_an_operator_with_a_derived_gradient():
    source = "kernel soft<T>(x: T[M, N]) -> (y: T[M, N]) { y[m, n] = x[m, n] / sum(exp(x[m, j]) for j) }"
    soft = isaac.torch.custom_op("fused::soft", isaac.compile(source))
    assert_like_eager(lambda x: soft(x * 2).tanh(), leaf(3, 4))


def saved_by(function, *inputs):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        function(*inputs)
    return saved


def test_saved_logits_have_aligned_rows():
    def loss(x, w, label):
        return functional.cross_entropy(x @ w.T, label)

    inputs = leaf(5, 8), leaf(301, 8), torch.arange(5)
    assert_like_eager(loss, *inputs)
    assert (320, 1) in [x.stride() for x in saved_by(compiled(loss), *inputs)]


def test_a_derived_gradient_saves_aligned_rows():
    source = """kernel loss(x: f32[M, K], w: f32[V, K]) -> (y: f32[M]) {
      let z[m, v] = sum(x[m, k] * w[v, k] for k)
      y[m] = logsumexp(z[m, v] for v)
    }"""
    loss = isaac.torch.custom_op("test::saved_rows", isaac.compile(source, device="cpu"))
    inputs = leaf(3, 1024), leaf(257, 1024)
    found, expected = outcome(loss, inputs), outcome(lambda x, w: (x @ w.T).logsumexp(1), inputs)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)
    assert (288, 1) in [x.stride() for x in saved_by(loss, *inputs)]


@pytest.mark.parametrize("side, dtype", [(181, torch.int16), (182, torch.int32)])
def test_a_pool_saves_narrow_positions(side, dtype):
    pool, x = functools.partial(functional.max_pool2d, kernel_size=3, stride=2, padding=1), leaf(1, 2, side, side)
    assert_like_eager(lambda x: pool(x), x)
    assert {each.dtype for each in saved_by(compiled(lambda x: pool(x)), x)} == {torch.float32, dtype}
