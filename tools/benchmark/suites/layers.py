"""The layers of today's models, each against every fast way that PyTorch has. Most are stock kernels."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmark.case import LAYERS, Case, Function, Tensors, bf16, eager_and_compiled, f32, label, normal, weights
from benchmark.suites import attention, indexed, quantized


def trained(forward: Case, count: int, gradient: Function, work: float = 3) -> Case:
    """With the gradients of its first inputs, which takes `work` times the operations in all."""
    case = replace(forward, family="gradients", inputs=lambda: (*forward.inputs(), gradient()), trained=count)
    return replace(case, flops=work * forward.flops, tolerance=1.2e-2)


def trained_attention(forward: Case, b: int, h: int, s: int, d: int) -> Case:
    return trained(forward, 3, partial(attention.projected, b, h, s, d), work=3.5)


def module(kernel: str, sizes: tuple[int, ...], inputs: Function, peer: Function, flops: float = 0) -> Case:
    name = label(kernel, bf16, *sizes)
    return Case("gradients", name, kernel, inputs, peer, flops, source=LAYERS, rivals=eager_and_compiled(peer))


def rms_norm(m: int, n: int) -> Case:
    def peer(x: Tensor, weight: Tensor) -> Tensor:
        return F.rms_norm(x, [n], weight, eps=1e-5)

    forward = module("rms_norm", (m, n), lambda: (normal(bf16, m, n), normal(bf16, n)), peer)
    return trained(replace(forward, source=None), 2, partial(normal, bf16, m, n))


def swiglu_mlp(m: int, k: int, inner: int) -> Case:
    def inputs() -> Tensors:
        return normal(bf16, m, k), *(weights(bf16, *shape) for shape in [(inner, k), (inner, k), (k, inner)])

    def peer(x: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
        return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)

    forward = module("swiglu_mlp", (m, k, inner), inputs, peer, 2 * 3 * m * k * inner)
    return trained(forward, 4, partial(normal, bf16, m, k))


def linear_loss(m: int, words: int, k: int) -> Case:
    def inputs() -> Tensors:
        return normal(bf16, m, k), weights(bf16, words, k), torch.randint(words, (m,))

    def peer(x: Tensor, w: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(F.linear(x, w).to(torch.promote_types(x.dtype, f32)), target, reduction="none")

    return trained(module("linear_loss", (m, words, k), inputs, peer, 2 * m * words * k), 2, partial(torch.rand, m))


def conv_norm(n: int, c: int, side: int) -> Case:
    images = partial(normal, bf16, n, c, side, side)

    def inputs() -> Tensors:
        return images(), weights(bf16, c, c, 3, 3), torch.rand(c) + 0.5, normal(f32, c)

    def peer(x: Tensor, w: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        filtered = F.conv2d(x, w, padding="same")
        return F.silu(F.batch_norm(filtered, None, None, weight, bias, training=True))

    return trained(module("conv_norm", (n, c, side), inputs, peer, 2 * 9 * n * (c * side) ** 2), 4, images)


def depthwise(n: int, c: int, side: int) -> Case:
    images, peer = partial(normal, bf16, n, c, side, side), partial(F.conv2d, padding=3, groups=c)
    forward = module("depthwise", (n, c, side), lambda: (images(), weights(bf16, c, 1, 7, 7)), peer)
    return trained(replace(forward, kernel="depthwise_conv2d", source=None, consts={"padding": 3}), 2, images)


def listed() -> Iterator[Case]:
    for b, h, m, n, d in (
        (4, 16, 4096, 4096, 128),
        (16, 16, 1024, 1024, 64),
        (64, 12, 197, 197, 64),
        (8, 8, 4096, 77, 40),
    ):
        yield attention.unmasked(b, h, m, n, d)
    yield attention.causal(1, 32, 8, 8192, 128)
    yield attention.causal(8, 12, 12, 1024, 64)
    yield attention.windowed(1, 16, 8192, 128, window=1024)
    yield attention.capped(2, 8, 4096, 256)
    yield attention.biased(1024, 4, 49, 32)
    yield attention.packed(16, 128, 3000, 170, 4096, 900, 2311, 64, 1500, 4343)

    yield attention.paged(1, 8, 4, 8192, 128, page=16)
    yield attention.paged(32, 8, 4, 2048, 128, page=16)
    yield attention.paged(4, 8, 8, 32768, 128, page=64)
    yield attention.paged(64, 12, 1, 512, 64, page=16)
    yield attention.paged(32, 8, 4, 4096, 128, page=16, dtype=torch.float8_e4m3fn)
    yield attention.latent(32, 16, 4096)
    yield attention.latent(32, 128, 4096)

    for m, n, k in (1, 14336, 4096), (16, 4096, 14336), (64, 14336, 4096), (2048, 14336, 4096):
        yield quantized.gptq(m, n, k)
    yield quantized.code_book(4, 14336, 4096)
    yield quantized.mxfp4(32, 8192, 4096)
    yield quantized.int8(8, 14336, 4096)
    yield quantized.block_scaled(4096, 7168, 2048)
    yield quantized.block_scaled(64, 4096, 7168)
    yield quantized.conv_int8(64, 28, 128, 128)

    yield indexed.expert_linear(8192, 8, 3584, 4096)
    yield indexed.expert_linear(32768, 128, 1536, 2048)
    yield indexed.expert_weight_grad(32768, 64, 1024, 2048)
    yield indexed.mixture(4096, 128, 8, 2048, 768)
    yield indexed.mixture(16, 128, 8, 2048, 768)

    yield indexed.embedding_grad(32768, 50304, 768)
    yield indexed.messages(170_000, 2_300_000, 128)
    yield indexed.histogram(2**26, 256)
    yield indexed.running_sum(1, 2**26)
    yield indexed.running_sum(4096, 4096)
    yield indexed.top_k(64, 128256, 50)
    yield indexed.top_k(16384, 256, 8)
    yield indexed.best_matches(2048, 262144, 128, 16)

    for b, h, s, d in (2, 16, 4096, 128), (8, 12, 1024, 64):
        yield trained_attention(attention.causal(b, h, h, s, d), b, h, s, d)
    yield trained_attention(attention.capped(2, 16, 2048, 128), 2, 16, 2048, 128)
    yield rms_norm(16384, 4096)
    yield swiglu_mlp(8192, 1024, 2816)
    yield linear_loss(8192, 50257, 768)
    yield conv_norm(64, 128, 28)
    yield depthwise(32, 96, 56)
