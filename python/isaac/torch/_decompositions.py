"""The operators that PyTorch rewrites as others before they are translated."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions
from torch.nn import functional

from isaac.torch._aten import TRANSLATIONS
from isaac.torch._aten.table import overloads

aten = torch.ops.aten

_BEYOND_CORE = """
    _addmm_activation _batch_norm_no_update _batch_norm_with_update_functional _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d addmv batch_norm_backward dist grid_sampler_2d
    linalg_vector_norm narrow_copy native_group_norm permute_copy rrelu_with_noise_backward unbind_copy
    upsample_bicubic2d upsample_nearest1d upsample_nearest2d upsample_nearest3d view_copy"""


def _log_softmax(x: Any, dim: int, half_to_float: bool) -> Any:
    """Apart, so that the backward pass can keep the narrow input and a log-sum in place of the wide result."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    if x.numel() == 0:
        return wide.to(torch.float32 if half_to_float else x.dtype)
    shifted = wide - wide.amax(dim, keepdim=True)
    return (shifted - shifted.exp().sum(dim, keepdim=True).log()).to(torch.float32 if half_to_float else x.dtype)


def _nll_loss_backward(dy: Any, x: Any, target: Any, weight: Any, reduction: int, ignored: int, count: Any) -> Any:
    """Elementwise, where PyTorch's scatters."""
    dim = min(x.dim() - 1, 1)
    classes = torch.arange(x.shape[dim], device=x.device).view(-1, *[1] * (x.dim() - dim - 1))
    target = target.reshape(()) if x.dim() == 1 else target.unsqueeze(dim)
    slope = -dy / count if reduction == 1 else -dy.unsqueeze(dim) if dy.dim() else -dy
    if weight is not None:
        slope = slope * weight.view(classes.shape)
    return torch.where((classes == target) & (target != ignored), slope, 0)


def _batch_norm_backward(dy: Any, x: Any, weight: Any, mean: Any, variance: Any, *rest: Any) -> Any:
    """Training doesn't need the running statistics, so they shouldn't be saved."""
    is_training = rest[2]
    if mean is None or not is_training:
        return NotImplemented
    return aten.native_batch_norm_backward(dy, x, weight, None, None, *rest)


def _multi_head_attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    weight: Any,
    bias: Any,
    out_weight: Any,
    out_bias: Any,
    hidden: Any = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    """What `nn.MultiheadAttention` calls for inference."""
    inputs = zip((query, key, value), weight.chunk(3), bias.chunk(3), strict=True)
    q, k, v = (functional.linear(*each).unflatten(-1, (heads, -1)).transpose(1, 2) for each in inputs)
    scores = (q * (width // heads) ** -0.5) @ k.mT
    if hidden is not None:
        scores = scores.masked_fill((hidden[:, None, None] if mask_type == 1 else hidden).bool(), -torch.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    return result, query.new_empty(0) if not need_weights else weights.mean(1) if average_attn_weights else weights


def _encoder_layer(x: Any, *arguments: Any) -> Any:
    """What `nn.TransformerEncoderLayer` calls for inference."""
    attention, (is_gelu, norm_first, epsilon), weights, mask = (
        arguments[:6],
        arguments[6:9],
        arguments[9:17],
        arguments[17:],
    )

    def attend(x: Any) -> Any:
        hidden, kind = (*mask, None, None)[:2]
        options: list[Any] = [hidden, False, False, kind]
        return _multi_head_attention(x, x, x, *attention, *options)[0]

    def feed(x: Any) -> Any:
        inner = functional.linear(x, *weights[4:6])
        return functional.linear(functional.gelu(inner) if is_gelu else inner.relu(), *weights[6:])

    for block, affine in [(attend, weights[:2]), (feed, weights[2:4])]:
        norm = functools.partial(
            functional.layer_norm, normalized_shape=x.shape[-1:], weight=affine[0], bias=affine[1], eps=epsilon
        )
        x = x + block(norm(x)) if norm_first else norm(x + block(x))
    return x.contiguous()


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = _core_aten_decompositions_post_autograd() | get_decompositions(overloads(_BEYOND_CORE))
    return {op: rule for op, rule in table.items() if op not in TRANSLATIONS} | {
        # The partitioner computes an alias again, but would save whatever is detached.
        aten.detach.default: aten.alias.default,
        aten._log_softmax.default: _log_softmax,
        aten._native_multi_head_attention.default: _multi_head_attention,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
        aten.nll_loss_backward.default: _nll_loss_backward,
        aten.nll_loss2d_backward.default: _nll_loss_backward,
        aten.native_batch_norm_backward.default: _batch_norm_backward,
    }
