"""The library's kernels, which also cover convolution and pooling in the compiler."""

import isaac
import numpy as np
import pytest
from reference import assert_matches, convolve, exact, log_softmax, sample, softmax, taps


@pytest.fixture
def stock(device):
    return isaac.Library(device=device)


@pytest.mark.parametrize("element", ["bf16", "f32"])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "image, filters, geometry",
    [
        ((1, 32, 10, 10), (48, 32, 3, 3), {"padding": 1}),
        ((2, 3, 21, 17), (9, 3, 5, 7), {"stride": 2, "padding": 2}),
        ((2, 16, 6, 6), (24, 16, 1, 1), {"stride": 2}),
        ((1, 8, 13, 9), (8, 8, 3, 2), {"dilation": 3, "padding": 1}),
        ((1, 2, 1, 2), (3, 2, 4, 4), {"stride": 3, "padding": 5}),
    ],
)
def test_conv2d(stock, element, channels_last, image, filters, geometry):
    x, w = sample(element, *image), sample(element, *filters, salt="w")
    if channels_last:
        x, w = (t.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2) for t in (x, w))
    assert_matches(stock["conv2d"](x, w, **geometry), convolve(x, w, **geometry), element)


@pytest.mark.parametrize(
    "name, image, filters, groups",
    [
        ("conv1d", (2, 16, 45), (12, 16, 4), 1),
        ("conv3d", (1, 8, 5, 4, 7), (10, 8, 3, 2, 3), 1),
        ("grouped_conv2d", (2, 24, 7, 8), (12, 8, 3, 3), 3),
        ("depthwise_conv2d", (2, 5, 12, 9), (5, 1, 3, 5), 5),
    ],
)
def test_other_convolutions(stock, name, image, filters, groups):
    x, w = sample("f16", *image), sample("f16", *filters)
    assert_matches(stock[name](x, w, stride=2, padding=1), convolve(x, w, groups, stride=2, padding=1))


@pytest.mark.parametrize("name, sides", [("conv2d_nhwc", "hw"), ("conv3d_ndhwc", "dhw")])
def test_channels_last_convolutions(stock, name, sides):
    rank = len(sides)
    x, w = sample("f16", 2, 16, *[5, 6, 7][:rank]), sample("f16", 8, 16, *[3] * rank)
    expected = np.moveaxis(convolve(x, w, stride=2, padding=1), 1, -1)
    consts = dict(zip("OPQ"[-rank:], expected.shape[1:-1], strict=True))
    consts |= {f"stride_{side}": 2 for side in sides} | {f"pad_{side}": 1 for side in sides}
    y = stock[name](np.moveaxis(x, 1, -1).copy(), np.moveaxis(w, (1, 0), (-2, -1)).copy(), **consts)
    assert_matches(y, expected)


@pytest.mark.parametrize("geometry", [{}, {"stride": 2, "padding": 1}, {"stride": 3, "dilation": 2, "padding": 2}])
def test_gradients_are_the_adjoints_of_conv2d(stock, geometry):
    x, w = sample("f32", 2, 4, 8, 9), sample("f32", 6, 4, 3, 2)
    dy = sample("f32", *convolve(x, w, **geometry).shape)

    def adjoint(linear_map, shape):
        units = np.eye(np.prod(shape)).reshape(-1, *shape)
        return np.reshape([np.vdot(linear_map(unit), dy) for unit in units], shape)

    dx = stock["conv2d_input_grad"](dy, w, H=8, W=9, **geometry)
    assert_matches(dx, adjoint(lambda unit: convolve(unit, w, **geometry), x.shape))
    dw = stock["conv2d_weight_grad"](x, dy, R=3, S=2, **geometry)
    assert_matches(dw, adjoint(lambda unit: convolve(x, unit, **geometry), w.shape))


def test_transposed_convolution(stock):
    x, w, full = sample("f16", 2, 16, 5, 4), sample("f16", 16, 8, 4, 3), np.zeros((2, 8, 12, 9))
    for r, s in np.ndindex(4, 3):
        full[:, :, r : r + 9 : 2, s : s + 7 : 2] += np.einsum("nchw,ck->nkhw", exact(x), exact(w)[:, :, r, s])
    assert_matches(stock["conv_transpose2d"](x, w, stride=2, padding=1, output_padding=1), full[:, :, 1:, 1:])


def test_pooling(stock):
    x, geometry = -abs(sample("f16", 2, 3, 11, 8)), {"stride": 2, "padding": 1}
    largest = np.max([seen for _, seen in taps(x, (3, 3), fill=-np.inf, **geometry)], axis=0)
    average = np.mean([seen for _, seen in taps(x, (3, 3), **geometry)], axis=0)
    assert_matches(stock["max_pool2d"](x, size=3, **geometry), largest)
    assert_matches(stock["avg_pool2d"](x, size=3, **geometry), average)
    assert_matches(stock["global_avg_pool2d"](x), exact(x).mean((2, 3)))


@pytest.mark.parametrize(
    "name, shapes, expected",
    [
        ("gemm", [(9, 20), (20, 7)], np.matmul),
        ("batched_gemm", [(3, 9, 20), (3, 20, 7)], np.matmul),
        ("linear", [(9, 20), (7, 20), (7,)], lambda x, w, b: x @ w.T + b),
        ("gemv", [(9, 200), (200,)], np.matmul),
        ("dot", [(999,), (999,)], np.dot),
        ("softmax", [(4, 90)], softmax),
        ("log_softmax", [(4, 90)], log_softmax),
        ("rms_norm", [(4, 90), (90,)], lambda x, g: x * g / np.sqrt((x * x).mean(1)[:, None] + 1e-5)),
        (
            "layer_norm",
            [(4, 90), (90,), (90,)],
            lambda x, g, b: (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + 1e-5) * g + b,
        ),
    ],
)
def test_products_and_rows(stock, name, shapes, expected):
    inputs = [sample("f32", *shape, salt=i) for i, shape in enumerate(shapes)]
    assert_matches(stock[name](*inputs), expected(*map(exact, inputs)))


def test_batch_norm(stock):
    x, weight, bias = sample("f64", 3, 4, 5, 6), sample("f64", 4), sample("f64", 4, salt="b")
    y, centre, variance = stock["batch_norm"](x, weight, bias, eps=0.5)
    assert_matches(centre, x.mean((0, 2, 3)))
    assert_matches(variance, x.var((0, 2, 3)))
    assert_matches(np.moveaxis(y, 1, -1), (np.moveaxis(x, 1, -1) - centre) / np.sqrt(variance + 0.5) * weight + bias)


def test_updates_in_place(stock):
    a, b, c = sample("c64", 6, 5), sample("c64", 5, 4), np.full((6, 4), np.nan, np.complex64)
    stock["gemm_update"](a, b, c, alpha=2j, beta=0)
    stock["gemm_update"](a, b, c, beta=-1)
    assert_matches(c, (1 - 2j) * (exact(a) @ exact(b)))
    x, y = np.arange(5, dtype=np.int32), np.ones(5, np.int32)
    stock["axpy"](x, y, alpha=-2)
    assert_matches(y, 1 - 2 * x)


class TestGemmUpdate:
    @pytest.mark.parametrize("value, alpha, expected", [(1000, 1e-8, 0.32), (2**-10, 65536, 2)])
    def test_scales_are_wide(self, stock, value, alpha, expected):
        a, c = np.full((8, 32), value, np.float16), np.zeros((8, 8), np.float16)
        stock["gemm_update"](a, a.T, c, alpha=alpha, beta=0)
        assert_matches(c, np.full((8, 8), expected))

    @pytest.mark.parametrize("types", [("i8", "i8", "i32"), ("i8", "i8", "f32"), ("f8e4m3", "f8e5m2", "f32")])
    def test_mixed_types(self, stock, types):
        a, b, c = map(sample, types, (9, 64, 9), (64, 16, 16))
        expected = 300 * exact(a) @ exact(b) - exact(c)
        stock["gemm_update"](a, b, c, alpha=300, beta=-1)
        assert_matches(c, expected)

    def test_a_zero_alpha_ignores_the_operands(self, stock):
        a, c = np.full((8, 8), np.nan, np.float32), np.ones((8, 8), np.float32)
        stock["gemm_update"](a, a, c, alpha=0, beta=2)
        assert (c == 2).all()


def test_norms_take_f32_weights(stock):
    x, weight = np.array([[-1, 1]], np.float16), np.array([1e-3, 1e3], np.float32)
    assert_matches(stock["layer_norm"](x, weight, weight), [[0, 2e3]], "f16")
    assert_matches(stock["rms_norm"](x, weight), [[-1e-3, 1e3]], "f16")
    assert_matches(stock["batch_norm"](x[:, :, None, None], weight, weight)[1], [-1.0, 1], "f32")
