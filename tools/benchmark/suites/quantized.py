"""Products whose weights are quantised. ISAAC takes the checkpoint's layout, and the rivals whichever they like."""

from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmark.case import LAYERS, Case, Function, Rival, Tensors, bf16, f32, fp8, i8, i32, label, normal, u8

TOLERANCE = 6e-3  # A decoded weight is rounded to 16 bits.
FP4 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def random_bytes(*shape: int) -> Tensor:
    return torch.randint(256, shape, dtype=u8)


def random_scales(dtype: torch.dtype, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(0.01, 0.02).to(dtype)


def nibbles(words: Tensor, count: int) -> Tensor:
    """Those of each word, lowest first, along a new last dimension."""
    return torch.stack([(words.long() >> 4 * place) & 15 for place in range(count)], -1)


def spread(scales: Tensor, block: int, dimension: int = 1) -> Tensor:
    return scales.repeat_interleave(block, dimension)


def linear(name: str, kernel: str, sizes: tuple[int, int, int], stored: Function, decode: Function, group: int) -> Case:
    """`decode` makes the matrix of the `stored` tensors. With a `group`, the weights have 4 bits."""
    m, n, k = sizes

    def peer(x: Tensor, *weights: Tensor) -> Tensor:
        return F.linear(x, decode(*weights).to(x.dtype))

    def for_tinygemm(x: Tensor, *weights: Tensor) -> tuple[object, ...]:
        packed = torch._convert_weight_to_int4pack(random_bytes(n, k // 2), 8)
        return x, packed, group, random_scales(bf16, k // group, n, 2)

    rivals = {"cublas-bf16": Rival(F.linear, lambda x, *weights: (x, decode(*weights).to(bf16).contiguous()))}
    if group:
        rivals["tinygemm"] = Rival(torch._weight_int4pack_mm, for_tinygemm, is_same_problem=False)
    case = Case("quantised", label(name, bf16, *sizes), kernel, lambda: (normal(bf16, m, k), *stored()), peer)
    return replace(case, flops=2 * m * n * k, tolerance=TOLERANCE, source=None, rivals=rivals)


def gptq(m: int, n: int, k: int, group: int = 128) -> Case:
    def stored() -> Tensors:
        codes, zeros = random_bytes(k // 8, 4 * n).view(i32), random_bytes(k // group, n // 2).view(i32)
        return codes, zeros, random_scales(bf16, k // group, n)

    def decode(codes: Tensor, zeros: Tensor, scales: Tensor) -> Tensor:
        levels = nibbles(codes.T, 8).flatten(1) - spread(nibbles(zeros, 8).flatten(1).T + 1, group)
        return levels * spread(scales.T, group)

    return linear("linear_gptq", "linear_gptq", (m, n, k), stored, decode, group)


def code_book(m: int, n: int, k: int) -> Case:
    def stored() -> Tensors:
        return random_bytes(n, k // 2), random_scales(f32, n, k // 64), normal(f32, 16)

    def decode(codes: Tensor, scales: Tensor, book: Tensor) -> Tensor:
        return book[nibbles(codes, 2).flip(-1).flatten(1)] * spread(scales, 64)

    return linear("linear_table", "linear_nf4", (m, n, k), stored, decode, 64)


def mxfp4(m: int, n: int, k: int) -> Case:
    def decode(codes: Tensor, powers: Tensor) -> Tensor:
        book = torch.tensor(FP4 + [-value for value in FP4])
        return book[nibbles(codes, 2).flatten(1)] * spread(2 ** (powers.float() - 127), 32)

    def stored() -> Tensors:
        return random_bytes(n, k // 2), 119 + random_bytes(n, k // 32) % 4

    return linear("linear_mxfp4", "linear_mxfp4", (m, n, k), stored, decode, 32)


def int8(m: int, n: int, k: int) -> Case:
    def stored() -> Tensors:
        return normal(i8, n, k), random_scales(bf16, n)

    case = linear("linear_int8", "linear_int8", (m, n, k), stored, lambda codes, scales: scales[:, None] * codes, 0)
    return replace(case, source=LAYERS)


def block_scaled(m: int, n: int, k: int, block: int = 128) -> Case:
    def inputs() -> Tensors:
        scales = random_scales(f32, m, k // block), random_scales(f32, n // block, k // block)
        return normal(fp8, m, k), normal(fp8, n, k), *scales

    def exact(x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor) -> Tensor:
        wide = x_scale.dtype
        return F.linear(x.to(wide) * spread(x_scale, block), w.to(wide) * spread(spread(w_scale, block), block, 0))

    def for_cublas(x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor) -> Tensors:
        return x, w.T, x_scale.T.contiguous().T, w_scale.T

    rivals = {
        "cublas": Rival(partial(torch._scaled_mm, out_dtype=bf16), for_cublas),
        "cublas-bf16": Rival(F.linear, lambda x, w, *scales: (x.to(bf16), w.to(bf16)), is_same_problem=False),
    }
    name = label("block_scaled", fp8, m, n, k)
    case = Case("quantised", name, "linear_block_scaled", inputs, lambda *t: exact(*t).to(bf16), 2 * m * n * k, "8bit")
    return replace(case, exact=exact, source=None, rivals=rivals)


def conv_int8(n: int, side: int, c: int, k: int) -> Case:
    def inputs() -> Tensors:
        return normal(i8, n, side, side, c), normal(i8, k, 3, 3, c), random_scales(f32, k)

    def exact(x: Tensor, w: Tensor, scales: Tensor) -> Tensor:
        sums = F.conv2d(*(t.movedim(3, 1).to(scales.dtype) for t in (x, w)), padding=1)
        return F.relu(sums.movedim(1, 3) * scales)

    def for_cudnn(x: Tensor, w: Tensor, scales: Tensor) -> Tensors:
        return x.movedim(3, 1).to(bf16), w.movedim(3, 1).to(bf16)

    rivals = {"cudnn-bf16": Rival(partial(F.conv2d, padding=1), for_cudnn, is_same_problem=False)}
    name, flops = label("conv", i8, n, side, c, k), 2 * 9 * n * side**2 * c * k
    case = Case("quantised", name, "conv_int8", inputs, lambda *t: exact(*t).to(bf16), flops, "8bit")
    return replace(case, exact=exact, source=LAYERS, rivals=rivals)
