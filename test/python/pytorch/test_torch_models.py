"""Small models from timm and transformers, whole and unmodified, against eager PyTorch."""

import importlib.util

import pytest
import torch
from comparing import assert_like_eager, compiled

timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")

TEXT = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 4, "use_cache": False}


def resnet():
    block = timm.models.resnet.Bottleneck
    return timm.models.ResNet(block, (1,) * 4, channels=(2,) * 4, num_classes=5, zero_init_last=False)


def efficientnet():
    blocks = timm.models._efficientnet_builder.decode_arch_def(
        [["ds_r1_k3_s1_e1_c8_se0.25"], ["ir_r2_k5_s2_e2_c8_se0.25"]]
    )
    return timm.models.EfficientNet(blocks, num_classes=5, num_features=8, stem_size=8, act_layer=torch.nn.SiLU)


def convnext():
    return timm.models.ConvNeXt(num_classes=5, depths=(1,) * 4, dims=(8,) * 4, ls_init_value=0.3)


def vit():
    return timm.models.VisionTransformer(32, 16, num_classes=5, embed_dim=16, depth=1, num_heads=2)


def llama(**options):
    config = transformers.LlamaConfig(intermediate_size=24, num_key_value_heads=2, **TEXT | options)
    return transformers.LlamaForCausalLM(config)


def bert():
    return transformers.BertModel(transformers.BertConfig(intermediate_size=24, **TEXT)).eval()


class Loss(torch.nn.Module):
    def __init__(self, narrow=False):
        super().__init__()
        config = transformers.GPT2Config(resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, n_positions=8, **TEXT)
        self.model, self.narrow = transformers.GPT2LMHeadModel(config), narrow
        self.model.loss_type = "ForCausalLM"

    def forward(self, tokens):
        with torch.autocast("cpu", enabled=self.narrow):
            return self.model(tokens, labels=tokens).loss


@pytest.mark.parametrize("build", [resnet, efficientnet, convnext, vit])
def test_vision(build):
    with torch.no_grad():
        assert len(assert_like_eager(build().eval(), torch.randn(2, 3, 32, 32))) == 1


@pytest.mark.parametrize("build", [resnet, convnext])
def test_training_vision(build):
    assert len(assert_like_eager(build().double(), torch.randn(3, 3, 32, 32).double(), tolerance=1e-7)) == 2


def test_padded_text(device):
    with torch.no_grad():
        mask = (torch.arange(6) < torch.tensor([[6], [4]])).long()
        assert_like_eager(bert(), torch.randint(50, (2, 6)), mask, device=device)


def test_a_causal_mask_is_a_formula():
    with torch.no_grad():
        [source] = assert_like_eager(llama().eval(), torch.randint(50, (2, 6)))
    assert source.count("checked") == 1


@pytest.mark.parametrize("narrow", [False, True])
def test_training_text(narrow):
    assert len(assert_like_eager(Loss(narrow), torch.randint(50, (2, 6)), tolerance=1e-2 if narrow else 1e-4)) == 2


@pytest.mark.parametrize("norm_first", [False, True])
def test_pytorchs_own_layers(norm_first):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=norm_first).eval()
    x, padding = torch.randn(2, 5, 8), torch.arange(5) > torch.tensor([[4], [2]])
    with torch.no_grad():
        assert_like_eager(layer, x, None, padding if norm_first else None)
        attention = layer.self_attn
        weights = attention.in_proj_weight, attention.in_proj_bias, attention.out_proj.weight, attention.out_proj.bias
        assert_like_eager(
            lambda x: torch._native_multi_head_attention(x, x, x, 8, 2, *weights, padding, True, norm_first, 1), x
        )


def test_a_mixture_of_experts():
    config = transformers.MixtralConfig(intermediate_size=16, num_key_value_heads=2, num_local_experts=4, **TEXT)
    assert_like_eager(transformers.MixtralModel(config).bfloat16(), torch.randint(50, (2, 6)), tolerance=0.1)


def test_generating_text(root):
    spec = importlib.util.spec_from_file_location("generate_text", root / "examples/generate_text.py")
    example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)
    model, prompt, sources = llama(initializer_range=0.5).eval(), torch.randint(50, (1, 3)), []
    expected = example.generate(model, model, prompt, 5)
    assert example.generate(model, compiled(model, sources=sources), prompt, 5) == expected
    assert len(sources) == 2 and all("checked(" in source and "inout" in source for source in sources)
