"""Attention in each of ATen's forms. Those of CUDA are traced on host tensors, and never run by PyTorch."""

from unittest import mock

import pytest
import torch
from comparing import assert_like_eager, compiled, outcome
from torch._functorch import config
from torch.nn.functional import scaled_dot_product_attention as attention

aten = torch.ops.aten
FORMS = {
    "flash": lambda q, k, v, p, causal: aten._scaled_dot_product_flash_attention(q, k, v, p, causal)[0],
    "efficient": lambda q, k, v, p, causal: aten._scaled_dot_product_efficient_attention(
        q, k, v, None, True, p, causal
    )[0],
    "cudnn": lambda q, k, v, p, causal: aten._scaled_dot_product_cudnn_attention(q, k, v, None, True, p, causal)[0],
}


def operands(rows=5, columns=7, heads=2, groups=2):
    shapes = [(2, heads, rows, 8), (2, groups, columns, 8), (2, groups, columns, 8)]
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("options", [{"is_causal": True}, {"scale": 0.3, "enable_gqa": True}])
def test_on_the_host(device, options):
    inputs = operands(groups=1 if "enable_gqa" in options else 2)
    forward, _ = assert_like_eager(lambda *qkv: attention(*qkv, **options), *inputs, device=device)
    assert "5, 7]" not in forward[: forward.index("{")]


def test_a_strided_operand_stores_no_scores():
    def flattened(q, k, v):
        return attention(q, k.mT.contiguous().mT, v).view(4, -1)

    forward, _ = assert_like_eager(flattened, *operands())
    assert "5, 7]" not in forward[: forward.index("{")]


def test_a_mask_that_is_broadcast_along_the_keys():
    seen = torch.tensor([True, True, False, True, True])
    assert_like_eager(lambda *qkv: attention(*qkv, attn_mask=seen[:, None].expand(5, 7)), *operands())


def test_a_row_that_sees_nothing_is_zero():
    mask = torch.rand(5, 7) < 0.6
    mask[2] = False
    assert_like_eager(attention, *operands(), mask)


@pytest.mark.parametrize("form", FORMS)
def test_cudas_forms(form):
    inputs = operands(5, 5, 4, 4 if form == "efficient" else 2)
    actual = outcome(compiled(lambda *qkv: FORMS[form](*qkv, 0.0, True)), inputs)
    torch.testing.assert_close(actual, outcome(lambda *qkv: attention(*qkv, is_causal=True, enable_gqa=True), inputs))


def test_flash_aligns_the_last_query_with_the_last_key():
    inputs, mask = operands(3, 6), torch.ones(3, 6, dtype=torch.bool).tril(3)
    actual = outcome(compiled(lambda *qkv: FORMS["flash"](*qkv, 0.0, True)), inputs)
    torch.testing.assert_close(actual, outcome(lambda *qkv: attention(*qkv, mask), inputs))


def test_the_gradient_of_a_bias():
    def efficient(q, k, v, bias):
        return aten._scaled_dot_product_efficient_attention(q, k, v, bias.expand(2, 2, 5, 7), True)[0]

    inputs = [*operands(), torch.randn(2, 5, 7, requires_grad=True)]
    torch.testing.assert_close(outcome(compiled(efficient), inputs), outcome(attention, inputs))


def test_dropout_that_pytorch_repeats_gets_pytorchs_gradient():
    def checkpointed(*qkv):
        return torch.utils.checkpoint.checkpoint(FORMS["efficient"], *qkv, 0.25, False, use_reentrant=False)

    class Stop(BaseException):
        pass

    def report(self, operator, reason):
        if "backward" in operator:
            raise Stop(reason)

    with (
        mock.patch("isaac.torch._options.Options.report", report),
        config.patch(force_non_lazy_backward_lowering=True),
        pytest.raises(Stop, match="computed again"),
    ):
        compiled(checkpointed)(*operands())


@pytest.mark.parametrize("form", [*FORMS, "host"])
def test_both_passes_drop_the_same_weights(form):
    dropping = FORMS.get(form, lambda q, k, v, p, causal: attention(q, k, v, None, p, causal))
    # Values that are the identity show the weights.
    inputs = [*operands(6, 8)[:2], torch.eye(8).repeat(2, 2, 1, 1).requires_grad_()]
    actual = outcome(compiled(lambda *qkv: dropping(*qkv, 0.25, False)), inputs)
    kept = actual[0][0] != 0
    assert 0.6 < kept.float().mean() < 0.9
    torch.testing.assert_close(
        actual, outcome(lambda q, k, v: ((q @ k.mT / 8**0.5).softmax(-1) * kept / 0.75) @ v, inputs)
    )


@pytest.mark.gpu
def test_a_boolean_mask_stays_one_under_cudnn():
    inputs = [torch.randn(2, 2, 128, 64, device="cuda", dtype=torch.half, requires_grad=True) for _ in "qkv"]
    mask, sources = torch.ones(128, 128, device="cuda", dtype=torch.bool).tril(), []
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
        actual = outcome(compiled(lambda *qkv: attention(*qkv, mask), "cuda", sources), inputs)
        torch.testing.assert_close(actual, outcome(lambda *qkv: attention(*qkv, mask), inputs), rtol=2e-2, atol=2e-2)
    assert len(sources) == 2 and not any("65504" in source for source in sources)
