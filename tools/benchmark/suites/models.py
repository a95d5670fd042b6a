"""Whole models with random weights. All but the decoder come unmodified from transformers and timm."""

import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmark.case import Function, Tensors

LLAMA_1B = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
}


@dataclass
class Model:
    family: str  # "training" has f32 weights and runs forward and backward under autocast. The others run in bf16.
    name: str
    build: Callable[[], nn.Module]
    inputs: Callable[[], Tensors]

    @property
    def path(self) -> str:
        return f"{self.family}/{self.name}"


class Applied(nn.Module):  # type: ignore[misc]
    """Calls `function` with a model and the inputs, so that it takes tensors by position and returns one."""

    def __init__(self, model: nn.Module, function: Function) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(self.model, *inputs)


class DecoderLayer(nn.Module):  # type: ignore[misc]
    """Llama's, for one new token, as a server has it: merged projections, and a cache that is written in place."""

    def __init__(self, batch: int, room: int, sizes: dict[str, int]) -> None:
        super().__init__()
        width, inner = sizes["hidden_size"], sizes["intermediate_size"]
        self.groups, self.depth = sizes["num_key_value_heads"], width // sizes["num_attention_heads"]
        self.attention_norm, self.mlp_norm = nn.RMSNorm(width, eps=1e-5), nn.RMSNorm(width, eps=1e-5)
        self.project = nn.Linear(width, width + 2 * self.groups * self.depth, bias=False)
        self.mix = nn.Linear(width, width, bias=False)
        self.widen, self.narrow = nn.Linear(width, 2 * inner, bias=False), nn.Linear(inner, width, bias=False)
        self.keys, self.values = (nn.Buffer(torch.randn(batch, self.groups, room, self.depth)) for _ in "kv")

    def forward(self, x: Tensor, position: Tensor, cos: Tensor, sin: Tensor, visible: Tensor) -> Tensor:
        heads = self.project(self.attention_norm(x)).unflatten(1, (-1, self.depth))
        q, k, v = heads.tensor_split([-2 * self.groups, -self.groups], 1)
        q, k = (t * cos + t.roll(self.depth // 2, 2) * sin for t in (q, k))
        self.keys.index_copy_(2, position, k.unsqueeze(2))
        self.values.index_copy_(2, position, v.unsqueeze(2))
        attended = F.scaled_dot_product_attention(q.unflatten(1, (self.groups, -1)), self.keys, self.values, visible)
        x = x + self.mix(attended.flatten(1))
        gate, up = self.widen(self.mlp_norm(x)).tensor_split(2, 1)
        return x + self.narrow(F.silu(gate) * up)


class Decoder(nn.Module):  # type: ignore[misc]
    def __init__(self, batch: int, room: int, words: int, sizes: dict[str, int]) -> None:
        super().__init__()
        width = sizes["hidden_size"]
        self.embedding = nn.Embedding(words, width)
        self.layers = nn.ModuleList(DecoderLayer(batch, room, sizes) for _ in range(sizes["num_hidden_layers"]))
        self.logits = nn.Sequential(nn.RMSNorm(width, eps=1e-5), nn.Linear(width, words, bias=False))
        pairs = self.layers[0].depth // 2
        angle = torch.outer(torch.arange(room), 500_000 ** (-torch.arange(pairs) / pairs))
        self.cos, self.sin = nn.Buffer(angle.cos().repeat(1, 2)), nn.Buffer(torch.cat([-angle.sin(), angle.sin()], 1))

    def forward(self, token: Tensor, position: Tensor) -> Any:
        visible = position.unsqueeze(1) >= torch.arange(len(self.cos), device=token.device)
        x, cos, sin = self.embedding(token), self.cos[position], self.sin[position]
        for layer in self.layers:
            x = layer(x, position, cos, sin, visible)
        return self.logits(x)


def decode(batch: int, room: int, words: int = 128256, sizes: dict[str, int] = LLAMA_1B) -> Model:
    def inputs() -> Tensors:
        return torch.randint(words, (batch,)), torch.tensor([room * 63 // 64])

    return Model("language", f"llama-1b-decode-{batch}x{room}", lambda: Decoder(batch, room, words, sizes), inputs)


def transformer(architecture: str, function: Function, **sizes: Any) -> nn.Module:
    model = getattr(importlib.import_module("transformers"), architecture)
    return Applied(model(model.config_class(use_cache=False, **sizes)), function)


def hidden_states(model: nn.Module, *inputs: Tensor) -> Any:
    return model(*inputs).last_hidden_state


def prefill(length: int, words: int = 32000, sizes: dict[str, int] = LLAMA_1B) -> Model:
    return Model(
        "language",
        f"llama-1b-prefill-{length}",
        lambda: transformer("LlamaModel", hidden_states, vocab_size=words, **sizes),
        lambda: (torch.randint(words, (1, length)),),
    )


def bert(batch: int, length: int, words: int = 30522, **sizes: int) -> Model:
    def inputs() -> Tensors:
        padding = torch.arange(1, batch + 1).unsqueeze(1)
        return torch.randint(words, (batch, length)), (torch.arange(length) + padding < length).long()

    def build() -> nn.Module:
        return transformer("BertModel", hidden_states, vocab_size=words, **sizes)

    return Model("language", f"bert-base-{batch}x{length}", build, inputs)


def gpt2_training(batch: int, length: int, words: int = 50257, **sizes: int) -> Model:
    def loss(model: nn.Module, tokens: Tensor) -> Any:
        return model(tokens, labels=tokens).loss

    def build() -> nn.Module:
        no_dropout = dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], 0)
        applied = transformer("GPT2LMHeadModel", loss, vocab_size=words, **no_dropout, **sizes)
        applied.model.loss_type = "ForCausalLM"  # Else it logs a warning, which cuts the graph.
        return applied

    return Model("training", f"gpt2-{batch}x{length}", build, lambda: (torch.randint(words, (batch, length)),))


def image_model(name: str, side: int, **sizes: Any) -> nn.Module:
    """Residual branches start switched off, which would hide them from the check, and norms have no statistics."""
    model = importlib.import_module("timm").create_model(name, **sizes)
    with torch.no_grad():
        for part in model.modules():
            scale = part.weight if isinstance(part, nn.BatchNorm2d) else getattr(part, "gamma", None)
            if scale is not None and scale.abs().max() < 1e-3:
                scale.fill_(0.25)
        torch.optim.swa_utils.update_bn([torch.randn(8, 3, side, side)], model)
    return model


def vision(name: str, batch: int, side: int = 224, **sizes: Any) -> Model:
    title = f"{name.partition('_patch')[0]}-{batch}"
    return Model(
        "vision", title, lambda: image_model(name, side, **sizes), lambda: (torch.randn(batch, 3, side, side),)
    )


def vision_training(name: str, batch: int, side: int = 224, **sizes: Any) -> Model:
    def loss(model: nn.Module, images: Tensor, classes: Tensor) -> Tensor:
        return F.cross_entropy(model(images), classes)

    model = vision(name, batch, side, **sizes)
    return Model(
        "training",
        model.name,
        lambda: Applied(model.build(), loss),
        lambda: (*model.inputs(), torch.randint(1000, (batch,))),
    )


def listed() -> Iterator[Model]:
    yield from (decode(1, 1024), decode(16, 2048), prefill(2048), bert(1, 128), bert(32, 384))
    yield from (vision("resnet50", 1), vision("resnet50", 64), vision("efficientnet_b0", 64))
    yield from (vision("convnext_tiny", 32), vision("vit_base_patch16_224", 32))
    yield from (gpt2_training(8, 1024), vision_training("resnet50", 64))
