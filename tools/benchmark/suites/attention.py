"""Attention over whole sequences, and decoding from a paged cache."""

import itertools
import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel

from benchmark.case import LAYERS, Case, Function, Rival, Tensors, bf16, eager_and_compiled, i32, label, normal

TOLERANCE = 6e-3  # The weights are rounded to 16 bits, as in every fused attention.
BACKENDS = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}


def formula(q: Tensor, k: Tensor, v: Tensor, adjust: Function = lambda score, head, i, j: score) -> Tensor:
    """Takes the heads in turn, since the scores of all may not fit in memory."""
    i, j = torch.arange(q.shape[-2])[:, None], torch.arange(k.shape[-2])
    outputs = []
    for head, queries in enumerate(q.unbind(-3)):
        keys, values = (t.select(-3, head * t.shape[-3] // q.shape[-3]).to(q.dtype) for t in (k, v))
        outputs.append(adjust(queries @ keys.mT * q.shape[-1] ** -0.5, head, i, j).softmax(-1) @ values)
    return torch.stack(outputs, -3)


def masked(sees: Function, change: Function = lambda score: score) -> Function:
    return partial(formula, adjust=lambda score, head, i, j: torch.where(sees(i, j), change(score), -math.inf))


def is_past(i: Tensor, j: Tensor) -> Tensor:
    return j <= i


def built_in(**options: Any) -> dict[str, Rival]:
    def call(backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Tensor:
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(q, k, v, bias, enable_gqa=k.shape[1] < q.shape[1], **options)

    return {name: Rival(partial(call, backend)) for name, backend in BACKENDS.items()}


def flex(sees: Function, change: Function | None = None) -> Rival:
    """`sees` takes the two positions, and then the case's inputs past the values."""

    def prepare(q: Tensor, k: Tensor, v: Tensor, *rest: Tensor) -> tuple[Any, ...]:
        sizes = None, None, q.shape[2], k.shape[2]
        return q, k, v, flex_attention.create_block_mask(lambda b, h, i, j: sees(i, j, *rest), *sizes, device=q.device)

    def call(q: Tensor, k: Tensor, v: Tensor, blocks: Any) -> Any:
        return flex_attention.flex_attention(q, k, v, change and (lambda score, b, h, i, j: change(score)), blocks)

    return Rival(call, prepare, is_compiled=True)


def projected(b: int, h: int, s: int, d: int) -> Tensor:
    """Each token's heads lie together, as a linear layer leaves them."""
    return normal(bf16, b, s, h * d).unflatten(2, (h, d)).movedim(2, 1)


def prefill(name: str, sizes: tuple[int, ...], pairs: float, peer: Function, rivals: dict[str, Rival]) -> Case:
    """Of the stock kernel. The sizes are the batch, the heads of queries and of keys, their lengths, and the depth."""
    b, h, g, m, n, d = sizes

    def inputs() -> Tensors:
        return projected(b, h, m, d), projected(b, g, n, d), projected(b, g, n, d)

    case = Case("attention", label(name, bf16, *sizes), "attention", inputs, peer, 4 * b * h * d * pairs)
    return replace(case, tolerance=TOLERANCE, source=None, rivals=rivals)


def unmasked(b: int, h: int, m: int, n: int, d: int) -> Case:
    return prefill("attention", (b, h, h, m, n, d), m * n, formula, built_in())


def causal(b: int, h: int, g: int, s: int, d: int) -> Case:
    case = prefill("causal_attention", (b, h, g, s, s, d), s * s / 2, masked(is_past), built_in(is_causal=True))
    return replace(case, consts={"causal": 1})


def windowed(b: int, h: int, s: int, d: int, window: int) -> Case:
    def sees(i: Tensor, j: Tensor) -> Tensor:
        return (i - window < j) & (j <= i)

    case = prefill(
        "window_attention", (b, h, h, s, s, d), window * (s - window / 2), masked(sees), {"flex": flex(sees)}
    )
    return replace(case, consts={"causal": 1, "window": window})


def capped(b: int, h: int, s: int, d: int) -> Case:
    def cap(score: Tensor) -> Tensor:
        return (score / 30).tanh() * 30

    case = prefill(
        "capped_attention", (b, h, h, s, s, d), s * s / 2, masked(is_past, cap), {"flex": flex(is_past, cap)}
    )
    return replace(case, kernel="capped_attention", source=LAYERS)


def biased(b: int, h: int, s: int, d: int) -> Case:
    def peer(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
        return torch.softmax(bias + q @ k.mT / math.sqrt(d), -1) @ v

    rivals = {name: replace(rival, prepare=lambda *t: (*t[:3], t[3][None])) for name, rival in built_in().items()}
    case = prefill("biased_attention", (b, h, h, s, s, d), s * s, peer, rivals | eager_and_compiled(peer))
    return replace(
        case, kernel="biased_attention", source=LAYERS, inputs=lambda: (*case.inputs(), normal(bf16, h, s, s))
    )


def packed(h: int, d: int, *lengths: int) -> Case:
    s, starts = sum(lengths), itertools.accumulate(lengths, initial=0)
    firsts = [start for start, length in zip(starts, lengths, strict=False) for _ in range(length)]

    def sees(i: Tensor, j: Tensor, first: Tensor) -> Tensor:
        return (first[i] <= j) & (j <= i)

    def peer(q: Tensor, k: Tensor, v: Tensor, first: Tensor) -> Any:
        return masked(partial(sees, first=first))(q, k, v)

    case = prefill("packed_attention", (1, h, h, s, s, d), sum(n * n / 2 for n in lengths), peer, {"flex": flex(sees)})
    return replace(case, kernel="packed_attention", inputs=lambda: (*case.inputs(), torch.tensor(firsts, dtype=i32)))


class Pages:
    """Sequences from half to one and a half times a mean length, in pages that are shuffled."""

    def __init__(self, sequences: int, mean: int, size: int) -> None:
        self.sequences, self.mean, self.size = sequences, mean, size
        self.count = sequences * (mean * 3 // (2 * size))

    def tables(self) -> Tensors:
        lengths = self.mean * (0.5 + (torch.randperm(self.sequences) + 0.5) / self.sequences)
        return torch.randperm(self.count, dtype=i32).view(self.sequences, -1), lengths.round().to(i32)

    def unused_bytes(self, token_bytes: int) -> int:
        return (self.count * self.size - self.sequences * self.mean) * token_bytes

    def tokens(self, cache: Tensor, table: Tensor, lengths: Tensor) -> list[Tensor]:
        return [cache[row.long()].flatten(0, 1)[: int(length)] for row, length in zip(table, lengths, strict=True)]

    def unpaged(self, cache: Tensor) -> Tensor:
        """For the rivals, which take no pages: every sequence has the mean length."""
        return cache.flatten(0, 1)[: self.sequences * self.mean].unflatten(0, (self.sequences, -1)).to(bf16)


def paged(b: int, g: int, share: int, mean: int, d: int, page: int, dtype: torch.dtype = bf16) -> Case:
    """Each of the `g` key heads serves `share` query heads."""
    pages = Pages(b, mean, page)

    def inputs() -> Tensors:
        k, v = (normal(dtype, pages.count, page, g, d) for _ in "kv")
        return normal(bf16, b, g * share, d), k, v, *pages.tables()

    def peer(q: Tensor, k: Tensor, v: Tensor, *tables: Tensor) -> Tensor:
        keys, values = (pages.tokens(t.to(q.dtype), *tables) for t in (k, v))
        sequences = zip(q.unflatten(1, (g, share)), keys, values, strict=True)
        return torch.stack([formula(x, y.movedim(1, 0), z.movedim(1, 0)).flatten(0, 1) for x, y, z in sequences])

    def prepare(heads: int, q: Tensor, k: Tensor, v: Tensor, *tables: Tensor) -> Tensors:
        return q.view(b, heads, -1, d), *(pages.unpaged(t).movedim(2, 1).contiguous() for t in (k, v))

    # A group's queries can pass for so many tokens of one head.
    rivals = {
        name + form: Rival(rival.function, partial(prepare, heads), is_same_problem=False)
        for name, rival in built_in().items()
        for form, heads in {"": g * share, "-grouped": g}.items()
    }
    name, flops = label(f"paged{page}", dtype, b, g, share, mean, d), 4 * b * g * share * mean * d
    case = Case("decode", name, "paged_attention", inputs, peer, flops, tolerance=TOLERANCE, source=None)
    return replace(case, rivals=rivals, unread=pages.unused_bytes(2 * g * d * dtype.itemsize))


def latent(b: int, h: int, mean: int, d: int = 576, value: int = 512, page: int = 64) -> Case:
    pages = Pages(b, mean, page)

    def inputs() -> Tensors:
        return normal(bf16, b, h, d), normal(bf16, pages.count, page, d), *pages.tables()

    def dense(q: Tensor, keys: Tensor) -> Tensor:
        return torch.softmax(q @ keys.mT / math.sqrt(d), -1) @ keys[..., :value]

    def peer(q: Tensor, cache: Tensor, *tables: Tensor) -> Tensor:
        return torch.stack(list(map(dense, q, pages.tokens(cache, *tables))))

    rivals = {
        name: replace(rival, prepare=lambda q, cache, *tables: (q, pages.unpaged(cache)), is_same_problem=False)
        for name, rival in eager_and_compiled(dense).items()
    }
    name, flops = label("latent", bf16, b, h, mean, d), 2 * b * h * mean * (d + value)
    case = Case("decode", name, "latent_attention", inputs, peer, flops, tolerance=TOLERANCE, source=LAYERS)
    return replace(case, consts={"E": value}, rivals=rivals, unread=pages.unused_bytes(2 * d))
