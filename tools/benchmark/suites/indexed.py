"""Layers whose subscripts are data: mixtures of experts, sums by key, running sums and ranks."""

from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmark.case import LAYERS, Case, Function, Rival, Tensors, bf16, eager_and_compiled, f32, i32, label, normal


def draw_keys(count: int, odds: Tensor) -> Tensor:
    return torch.searchsorted((odds.double() / odds.sum()).cumsum(0)[:-1], torch.rand(count, dtype=torch.float64))


def draw_experts(rows: int, experts: int) -> Tensor:
    """The busiest gets four times the rows of the idlest."""
    return draw_keys(rows, torch.linspace(1, 4, experts)).to(i32)


def stacked_weights(experts: int, n: int, k: int) -> Tensor:
    return normal(bf16, experts, n, k, scale=k**-0.5)


def group_ends(expert: Tensor, experts: int) -> Tensor:
    """Where each expert's rows end once they are sorted, without waiting for the GPU."""
    return (expert[:, None] <= torch.arange(experts, device=expert.device)).sum(0, dtype=i32)


def grouped_loop(x: Tensor, w: Tensor, ends: Tensor) -> Tensor:
    """What `torch._grouped_mm` computes, in any type."""
    return torch.cat([rows @ matrix for rows, matrix in zip(x.tensor_split(ends[:-1].tolist()), w, strict=True)])


def expert_linear(m: int, experts: int, n: int, k: int) -> Case:
    def inputs() -> Tensors:
        return normal(bf16, m, k), stacked_weights(experts, n, k), draw_experts(m, experts)

    def sort(x: Tensor, w: Tensor, expert: Tensor) -> Tensors:
        return x[expert.argsort(stable=True)], w.mT, group_ends(expert, experts)

    def peer(x: Tensor, w: Tensor, expert: Tensor) -> Tensor:
        return grouped_loop(*sort(x, w, expert))[expert.argsort(stable=True).argsort()]

    case = Case("experts", label("linear", bf16, m, experts, n, k), "expert_linear", inputs, peer, 2 * m * n * k)
    return replace(case, source=None, rivals={"grouped_mm": Rival(torch._grouped_mm, sort, is_same_problem=False)})


def expert_weight_grad(m: int, experts: int, n: int, k: int) -> Case:
    def inputs() -> Tensors:
        return normal(bf16, m, k), normal(bf16, m, n), draw_experts(m, experts)

    def peer(x: Tensor, grad_y: Tensor, expert: Tensor) -> Tensor:
        return torch.stack([grad_y[mine].T @ x[mine] for mine in expert == torch.arange(experts)[:, None]])

    def sort(x: Tensor, grad_y: Tensor, expert: Tensor) -> Tensors:
        order = expert.argsort()
        return grad_y[order].T, x[order], group_ends(expert, experts) & ~7  # It needs groups of whole 16 bytes.

    name, rivals = label("weight_grad", bf16, m, experts, n, k), Rival(torch._grouped_mm, sort, is_same_problem=False)
    case = Case("experts", name, "expert_weight_grad", inputs, peer, 2 * m * n * k, consts={"experts": experts})
    return replace(case, source=LAYERS, rivals={"grouped_mm": rivals})


def mixture(m: int, experts: int, chosen: int, k: int, inner: int) -> Case:
    def inputs() -> Tensors:
        up, down = stacked_weights(experts, 2 * inner, k), stacked_weights(experts, k, inner)
        return normal(bf16, m, k), up, down, normal(f32, m, experts)

    def layer(grouped: Function, x: Tensor, up: Tensor, down: Tensor, logit: Tensor) -> Tensor:
        top = logit.topk(chosen)
        picks = top.indices.flatten()
        order, ends = picks.argsort(), group_ends(picks, experts)
        hidden = grouped(x[order // chosen], up.mT, ends)
        outputs = grouped(F.silu(hidden[:, :inner]) * hidden[:, inner:], down.mT, ends)
        unsorted = torch.empty_like(outputs).index_copy_(0, order, outputs).unflatten(0, (m, chosen))
        return (top.values.softmax(1).unsqueeze(2) * unsorted).sum(1).to(x.dtype)

    name, flops = label("layer", bf16, m, experts, chosen, k, inner), 2 * 3 * m * chosen * k * inner
    idle = experts * (1 - chosen / experts) ** m
    case = Case("experts", name, "experts", inputs, partial(layer, grouped_loop), flops, consts={"chosen": chosen})
    rivals = eager_and_compiled(partial(layer, torch._grouped_mm))
    return replace(case, tolerance=8e-3, unread=round(idle * 3 * k * inner * 2), source=None, rivals=rivals)


def indexed(name: str, kernel: str, inputs: Function, peer: Function, **consts: int) -> Case:
    return Case("indexed", name, kernel, inputs, peer, consts=consts, source=None, rivals=eager_and_compiled(peer))


def embedding_grad(tokens: int, words: int, d: int) -> Case:
    def inputs() -> Tensors:
        return normal(bf16, tokens, d), draw_keys(tokens, torch.arange(1, words + 1).reciprocal())  # Zipf's law.

    def peer(grad: Tensor, token: Tensor) -> Tensor:
        wide = grad.to(torch.promote_types(grad.dtype, f32))
        return wide.new_zeros(words, d).index_add_(0, token, wide).to(grad.dtype)

    return indexed(label("embedding_grad", bf16, tokens, words, d), "segment_sum", inputs, peer, segments=words)


def messages(nodes: int, edges: int, d: int) -> Case:
    def inputs() -> Tensors:
        return normal(f32, nodes, d), torch.randint(nodes, (edges,)), torch.randint(nodes, (edges,))

    def peer(node: Tensor, sender: Tensor, receiver: Tensor) -> Tensor:
        return node.new_zeros(nodes, d).index_add_(0, receiver, node.index_select(0, sender))

    return replace(indexed(label("messages", f32, nodes, edges, d), "messages", inputs, peer), source=LAYERS)


def histogram(n: int, bins: int) -> Case:
    def peer(x: Tensor) -> Tensor:
        return (x * bins).floor().long().bincount(minlength=bins)

    case = indexed(label("histogram", f32, n, bins), "histogram", lambda: (torch.rand(n).square(),), peer, bins=bins)
    return replace(case, rivals={"histc": Rival(partial(torch.histc, bins=bins, min=0, max=1), is_same_problem=False)})


def running_sum(m: int, n: int) -> Case:
    def peer(x: Tensor) -> Tensor:
        return x.squeeze(0).cumsum(-1).view(m, n)  # PyTorch has a faster kernel for a vector.

    return indexed(label("running_sum", f32, m, n), "cumsum", lambda: (torch.rand(m, n),), peer)


def top_k(m: int, n: int, k: int) -> Case:
    def breaking_ties(x: Tensor) -> Tensors:
        at = x.argsort(dim=1, descending=True, stable=True)[:, :k]
        return x.gather(1, at), at

    case = indexed(label("top_k", f32, m, n, k), "top_k", lambda: (normal(f32, m, n),), lambda x: x.topk(k), K=k)
    return replace(case, exact=breaking_ties)


def best_matches(m: int, n: int, d: int, k: int) -> Case:
    def inputs() -> Tensors:
        return normal(bf16, m, d), normal(bf16, n, d)

    def peer(query: Tensor, item: Tensor) -> Tensor:
        return F.linear(query, item).topk(k)[0]

    case = indexed(label("best_matches", bf16, m, n, d, k), "best_matches", inputs, peer, K=k)
    rivals = {"eager": Rival(peer, is_same_problem=False)}  # Its scores are rounded to 16 bits.
    return replace(case, flops=2 * m * n * d, tolerance=1e-5, source=LAYERS, rivals=rivals)
