"""A wide sample of the kernels that people write, to find those that the compiler is poor at."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmark.case import SUITES, Case, Function, Tensors, bf16, c64, f16, f32, f64, fp8, label, normal, weights
from benchmark.suites import extra
from benchmark.suites.problems import Sizes, batched, gemm, streaming

SOURCE = SUITES / "survey.isaac"
UNITS = {f32: "f32", c64: "f32", f64: "f64"}

# The shape of a tensor of normal values, or what makes any other.
Input: TypeAlias = Sizes | Function


def case(kernel: str, dtype: torch.dtype, inputs: list[Input], peer: Function, terms: float = 0, **more: Any) -> Case:
    """`terms` counts the products that are summed."""

    def make() -> Tensors:
        return tuple(each() if callable(each) else normal(dtype, *each) for each in inputs)

    sizes = next((each for each in inputs if not callable(each)), ())
    options: dict[str, Any] = {"unit": UNITS.get(dtype, "bf16"), "source": SOURCE} | more
    return Case("", label(kernel, dtype, *sizes), kernel, make, peer, (8 if dtype == c64 else 2) * terms, **options)


def einsum(kernel: str, dtype: torch.dtype, formula: str, **sizes: int) -> Case:
    shapes: list[Input] = [tuple(sizes[index] for index in each) for each in formula.partition("->")[0].split(",")]
    return case(kernel, dtype, shapes, lambda *x: torch.einsum(formula, *x).contiguous(), math.prod(sizes.values()))


def conv(dtype: torch.dtype, x: Sizes, w: Sizes, stride: int = 1, padding: int = 0, dilation: int = 1) -> Case:
    """By the stock kernels. The shapes are PyTorch's, so the filter's says how many groups there are."""
    groups, rank = x[1] // w[1], len(x) - 2
    peer = partial(getattr(F, f"conv{rank}d"), stride=stride, padding=padding, dilation=dilation, groups=groups)
    pixels = math.prod(
        (n + 2 * padding - dilation * (r - 1) - 1) // stride + 1 for n, r in zip(x[2:], w[2:], strict=True)
    )
    kernel = f"conv{rank}d" if groups == 1 else "grouped_conv2d" if w[1] > 1 else "depthwise_conv2d"
    consts = {"stride": stride, "padding": padding} | ({"dilation": dilation} if groups == 1 else {})
    made = case(kernel, dtype, [x, partial(weights, dtype, *w)], peer, x[0] * pixels * math.prod(w), consts=consts)
    name = f"{made.name}-by-{'x'.join(map(str, w))}-s{stride}"
    return replace(made, name=name, unit="scalar" if w[1] == 1 and w[0] == x[1] else made.unit, source=None)


def channels_last(first: Case) -> Case:
    def inputs() -> Tensors:
        return tuple(t.movedim(1, -1).contiguous() for t in first.inputs())

    def peer(x: Tensor, w: Tensor) -> Any:
        return first.peer(x.movedim(-1, 1), w.movedim(-1, 1)).movedim(1, -1)

    changes: dict[str, Any] = {
        "kernel": "channels_last",
        "inputs": inputs,
        "peer": peer,
        "consts": {"dilation": 1} | first.consts,
    }
    return replace(first, name=f"{first.name}-last", source=SOURCE, **changes)


def convolutions() -> Iterator[Case]:
    yield conv(f16, (8, 80, 3000), (512, 80, 3), padding=1)
    yield conv(f16, (8, 512, 3000), (512, 512, 3), 2, 1)
    yield conv(f16, (4, 128, 16000), (256, 128, 3), padding=64, dilation=64)
    yield conv(f16, (8, 1, 160000), (512, 1, 10), 5)
    yield conv(f32, (4, 64, 8192), (64, 64, 31), padding=15)
    yield conv(f16, (64, 672, 14, 14), (672, 1, 5, 5), padding=2)
    yield conv(f32, (64, 960, 7, 7), (960, 1, 3, 3), padding=1)
    yield conv(f16, (64, 3, 224, 224), (768, 3, 16, 16), 16)
    yield conv(f16, (64, 3, 224, 224), (64, 3, 11, 11), 4, 2)
    yield conv(f16, (1, 128, 512, 512), (128, 128, 3, 3), padding=1)
    yield conv(f64, (8, 64, 56, 56), (64, 64, 3, 3), padding=1)
    yield conv(f32, (1, 1, 2048, 2048), (1, 1, 9, 9), padding=4)
    yield conv(f16, (32, 128, 17, 17), (192, 128, 1, 7))
    yield conv(f16, (2, 32, 32, 64, 64), (64, 32, 3, 3, 3), 2, 1)
    for both in (
        conv(f16, (8, 256, 64, 64), (256, 256, 3, 3), padding=6, dilation=6),
        conv(f16, (32, 256, 28, 28), (256, 8, 3, 3), padding=1),
        conv(f16, (32, 144, 56, 56), (144, 1, 3, 3), padding=1),
        conv(f16, (4, 128, 512, 512), (3, 128, 3, 3), padding=1),
    ):
        yield from (both, channels_last(both))
    yield channels_last(conv(f16, (32, 448, 14, 14), (448, 64, 3, 3), padding=1))
    yield channels_last(conv(bf16, (32, 192, 28, 28), (192, 1, 7, 7), padding=3))
    yield channels_last(conv(bf16, (32, 3, 224, 224), (1024, 3, 14, 14), 14))
    yield channels_last(conv(bf16, (32, 96, 56, 56), (192, 96, 2, 2), 2))
    yield channels_last(conv(f16, (16, 58, 28, 28), (116, 58, 3, 3), padding=1))
    for sizes in (256, 56, 64, 1, 1), (256, 14, 256, 3, 1), (64, 56, 64, 3, 1), (3, 224, 64, 7, 2):
        yield extra.conv_grad("conv2d_weight_grad", f16, 32, *sizes)


def windows(n: Function) -> Iterator[Case]:
    def weight_grad(x: Tensor, dy: Tensor) -> Any:
        shape = dy.shape[-1], x.shape[-1], 3, 3
        return torch.nn.grad.conv2d_weight(x.movedim(-1, 1), shape, dy.movedim(-1, 1), padding=1).movedim(1, -1)

    def causal_conv(x: Tensor, w: Tensor) -> Tensor:
        return F.silu(F.conv1d(x, w[:, None], padding=3, groups=len(w))[..., :-3])

    def cost_volume(a: Tensor, b: Tensor) -> Tensor:
        shifted = F.pad(b, (4, 4, 4, 4)).unfold(2, a.shape[2], 1).unfold(3, a.shape[3], 1)
        return (a[:, :, None, None] * shifted).mean(1)

    images, signal, frames = (n(32), 28, 28, n(128)), n(1 << 22), (4, n(64), 96, n(128))
    yield case("channels_last_weight_grad", f16, [images, images], weight_grad, math.prod(images) * n(128) * 9)
    yield case("causal_conv", bf16, [(8, n(2048), n(2048)), (n(2048), 4)], causal_conv)
    yield case(
        "fir", f32, [(signal,), (127,)], lambda x, w: F.conv1d(x[None], w[None, None])[0], 127 * signal, unit="scalar"
    )
    yield case(
        "smooth", f16, [(n(64), 35, 35, n(288))], lambda x: F.avg_pool2d(x.movedim(-1, 1), 3, 1, 1).movedim(1, -1)
    )
    yield case("dilate", f16, [(n(8192), 20, 20)], lambda x: F.max_pool2d(x, 13, 1, 6))
    yield case("cost_volume", f16, [frames, frames], cost_volume, 81 * math.prod(frames), unit="scalar")


def products(n: Function) -> Iterator[Case]:
    yield gemm("", bf16, 1, n(8192), n(8192), "nn")
    yield gemm("", f32, n(2_000_000), 1, 24)
    yield gemm("", f32, n(2_000_000), 16, 16, "nn")
    yield gemm("", f32, 16, 16, n(2_000_000), "tn")
    yield gemm("", f32, n(4_000_000), 3, 3)
    for dtype, count, *sizes in (f32, 200_000, 8, 8, 8), (f64, 20_000, 16, 16, 16), (f16, 384, 197, 197, 64):
        yield replace(batched("", dtype, n(count), *sizes), unit=UNITS.get(dtype, "bf16"))
    yield batched("", f16, n(384), 197, 64, 197)
    yield einsum("query_keys", bf16, "bhgd,bshd->bhgs", b=n(32), h=8, g=4, d=128, s=n(4096))
    yield einsum("weigh_values", bf16, "bhgs,bshd->bhgd", b=n(32), h=8, g=4, d=128, s=n(4096))
    yield einsum("interleaved_gemm", bf16, "mkb,nkb->mnb", m=n(256), n=n(256), k=256, b=128)
    yield einsum("interleaved_gemm", c64, "mkb,nkb->mnb", m=32, n=64, k=64, b=n(1024))
    yield einsum("outer_products", bf16, "sia,sjb->ijab", s=128, i=n(128), j=n(128), a=32, b=32)
    yield einsum("mode_product", f32, "ijk,aj->iak", i=n(256), j=256, k=256, a=64)
    yield einsum("mode_product", f64, "ijk,aj->iak", i=n(20_000), j=8, k=64, a=8)
    yield einsum("bilinear_form", f32, "bi,ij,bj->b", b=n(16384), i=256, j=256)


def attentions(n: Function) -> Iterator[Case]:
    def attend(q: Tensor, k: Tensor, v: Tensor, is_causal: bool = False) -> Tensor:
        return F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=is_causal)[0]

    for heads, queries, keys, depth in (64, n(1024), n(1024), 64), (n(256), 1, n(2048), 64), (n(384), 197, 197, 64):
        shapes: list[Input] = [(heads, queries, depth), (heads, keys, depth), (heads, keys, depth)]
        yield case("attention", bf16, shapes, attend, 2 * heads * queries * keys * depth, tolerance=8e-3)
    shape, causally = (n(32), n(2048), 128), partial(attend, is_causal=True)
    yield case("causal_attention", bf16, [shape] * 3, causally, math.prod(shape) * n(2048), tolerance=8e-3)


def layers(n: Function) -> Iterator[Case]:
    def unpack(x: Tensor, w: Tensor, scale: Tensor) -> Tensor:
        nibbles = torch.stack((w.int() & 15, w.int() >> 4), -1).view(len(w), -1, 128)
        return x @ ((nibbles - 8).to(x.dtype) * scale[..., None]).flatten(1).T

    def block_scaled(a: Tensor, w: Tensor, sa: Tensor, sw: Tensor) -> Tensor:
        def scale(values: Tensor, scales: Tensor) -> Tensor:
            wide = f64 if values.dtype == f64 else bf16
            return values.to(wide) * scales.to(wide).repeat_interleave(128, 1)

        return scale(a, sa) @ scale(w, sw.repeat_interleave(128, 0)).T

    def matrix(*shape: int) -> Function:
        return partial(weights, bf16, *shape)

    for m, k, h in (n(4096), 768, n(3072)), (n(262144), 96, 384):
        inputs: list[Input] = [(m, k), matrix(h, k), matrix(k, h)]
        yield case("mlp", bf16, inputs, lambda x, up, down: x + F.gelu(x @ up.T) @ down.T, 2 * m * k * h)
    yield case("linear_norm", bf16, [(n(32768), 256), matrix(256, 256)], lambda x, w: F.layer_norm(x @ w.T, (256,)))
    packed = partial(torch.randint, 256, (n(14336), 2048), dtype=torch.uint8)
    for m in 1, 16:
        inputs = [(m, 4096), packed, partial(normal, f16, n(14336), 32, scale=0.01)]
        yield case("linear_w4", f16, inputs, unpack, tolerance=1e-3)
    m, blocks = n(2048), n(16)
    inputs = [(m, 4096), (128 * blocks, 4096), partial(normal, f32, m, 32), partial(normal, f32, blocks, 32)]
    yield case("block_scaled", fp8, inputs, block_scaled, m * 128 * blocks * 4096, unit="8bit")
    experts, terms = matrix(16, n(1408), n(2048)), 8192 * n(1408) * n(2048)
    inputs = [(4096, n(2048)), partial(torch.randint, 4096, (16, 512)), experts]
    yield case("gathered_rows", bf16, inputs, lambda x, row, w: x[row] @ w.mT, terms)
    inputs = [(64, 128, n(2048)), lambda: torch.arange(64) // 4, experts]
    yield case("gathered_weights", bf16, inputs, lambda x, expert, w: x @ w[expert].mT, terms)
    inputs = [(n(16384), n(3072)), (n(16384), 768)]
    yield case("linear_grads", bf16, inputs, lambda dy, x: (dy.T @ x, dy.sum(0)), n(16384) * n(3072) * 768)


def pairs(n: Function) -> Iterator[Case]:
    def segment_sum(x: Tensor, segment: Tensor) -> Tensor:
        return x.new_zeros(64, x.shape[1]).index_add_(0, segment, x)

    def sparse_gemv(value: Tensor, column: Tensor, start: Tensor, x: Tensor) -> Tensor:
        return (value * x[column]).view(len(x), -1).sum(1)

    m, rows = n(4096), n(1 << 18)
    yield case("manhattan", f32, [(m, 32)] * 2, partial(torch.cdist, p=1), m * m * 32, unit="scalar")
    yield case("cosine", f16, [(m, 512)] * 2, lambda a, b: F.normalize(a) @ F.normalize(b).T, m * m * 512)
    yield case("triangular_gemm", bf16, [(m, m)] * 2, lambda a, b: a.tril() @ b, m**3 / 2)
    yield case("running_sum", f32, [(n(16384), 256)], lambda x: x.cumsum(1))
    yield case("segment_sum", f32, [(n(131072), 128), partial(torch.randint, 64, (n(131072),))], segment_sum)
    columns, starts = partial(torch.randint, rows, (24 * rows,)), partial(torch.arange, 0, 24 * rows + 1, 24)
    yield case("sparse_gemv", f32, [(24 * rows,), columns, starts, (rows,)], sparse_gemv)


def streams(n: Function) -> Iterator[Case]:
    def scale_groups(x: Tensor) -> Tensors:
        groups = x.view(len(x), -1, 128)
        scale = groups.abs().amax(2)
        return (groups / scale[..., None]).flatten(1), scale

    def softmax_grad(dy: Tensor, y: Tensor) -> Tensor:
        return torch._softmax_backward_data(dy, y, 1, dy.dtype)

    def permuted(dtype: torch.dtype, shape: Sizes, order: Sizes) -> Case:
        made = case("permute", dtype, [lambda: normal(dtype, *shape).permute(order)], Tensor.contiguous)
        return replace(made, name=label(f"permute-{''.join(map(str, order))}", dtype, *shape))

    for shape in (n(200704), 64, 1), (n(64), 512, 196):
        yield case("batch_norm", f16, [shape], lambda x: F.batch_norm(x, None, None, training=True))
    yield case("group_norm_last", f16, [(8, n(4096), 320)], lambda x: F.group_norm(x.mT, 32).mT)
    yield case("channel_norm", bf16, [(n(64), 192, 784)], lambda x: F.layer_norm(x.mT, (192,)).mT)
    yield case("channel_sum", f16, [(128, n(256), 196)], lambda x: x.sum((0, 2)))
    yield streaming("sum_middle", f16, n(262144), 49, 1)
    yield case("softmax_grad", bf16, [(n(32768), 512)] * 2, softmax_grad)
    yield case("scale_groups", bf16, [(n(4096), 7168)], scale_groups)
    yield case("unit_vector", f32, [(n(1 << 22),)], lambda x: x / x.norm())
    yield case("factored_moments", f32, [(n(4096), 4096)], lambda x: ((x * x).mean(1), (x * x).mean(0)))
    yield permuted(f16, (n(32), 96, 56, 56), (0, 2, 3, 1))
    yield permuted(f32, (n(64), 224, 224, 3), (0, 3, 1, 2))
    yield permuted(f32, (n(60), 62, 66, 70), (3, 2, 1, 0))
    yield case("embedding", bf16, [(n(16384), 2048), partial(torch.randperm, n(16384))], lambda t, i: F.embedding(i, t))
    yield case("pixel_shuffle", f16, [(4, 256, n(128), 128)], lambda x: F.pixel_shuffle(x, 2))
    yield case("concatenate", bf16, [(n(32768), 512), (n(32768), 64)], lambda *parts: torch.cat(parts, 1))
    yield case("reflect", f16, [(n(1024), 128, 128)], lambda x: F.pad(x, (1, 1, 1, 1), "reflect"))
    yield case("roll", f16, [(n(64), 56, 56, 96)], lambda x: x.roll((-3, -3), (1, 2)))
    yield case("excite", f16, [(n(256), 1152, 49), (n(256), 1152)], lambda x, gate: x * gate.sigmoid()[..., None])


def scalable(shrink: int = 1) -> Iterator[Case]:
    """With their long extents divided by `shrink`, for tests."""
    for make in windows, products, attentions, layers, pairs, streams:
        for each in make(lambda size: max(size // shrink, 2)):
            yield replace(each, family=make.__name__)


def listed() -> Iterator[Case]:
    yield from (replace(each, family="convolutions") for each in convolutions())
    yield from scalable()
