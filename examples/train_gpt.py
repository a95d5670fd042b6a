"""Trains a small GPT made of ISAAC kernels, with no backward kernel written, beside the same model in PyTorch."""

import argparse
import copy
import inspect
from collections.abc import Callable
from types import SimpleNamespace

import isaac
import isaac.torch
import torch
from torch.nn import functional

SOURCE = """
kernel embed(token: i64[B, S], table: f32[V, W], position: f32[S, W]) -> (x: f32[B, S, W]) {
  x[b, s, w] = table[checked(token[b, s], V), w] + position[s, w]
}

kernel norm<T>(x: T[B, S, W], gain: f32[W]) -> (y: T[B, S, W]) {
  y[b, s, w] = x[b, s, w] * rsqrt(mean(x[b, s, v] ** 2 for v) + 1e-5) * gain[w]
}

kernel attend<T>(x: T[B, S, W], into: T[3, H, D, W], back: T[W, H, D]) -> (y: T[B, S, W]) {
  let qkv[part, b, h, s, d] = T(sum(x[b, s, w] * into[part, h, d, w] for w))
  let score[b, h, i, j] = sum(qkv[0, b, h, i, d] * qkv[1, b, h, j, d] for d) * rsqrt(D)
  let level[b, h, i] = logsumexp(score[b, h, i, j] for j if j <= i)
  let o[b, h, i, d] = T(sum(T(exp(score[b, h, i, j] - level[b, h, i])) * qkv[2, b, h, j, d] for j if j <= i))
  y[b, s, w] = sum(o[b, h, s, d] * back[w, h, d] for h, d)
}

kernel mlp<T>(x: T[B, S, W], up: T[I, W], down: T[W, I]) -> (y: T[B, S, W]) {
  let h[b, s, i] = T(gelu(T(sum(x[b, s, w] * up[i, w] for w))))
  y[b, s, w] = sum(h[b, s, i] * down[w, i] for i)
}

kernel loss<T>(x: T[B, S, W], table: T[V, W], label: i64[B, S]) -> (average: f32[]) {
  let z[b, s, v] = T(sum(x[b, s, w] * table[v, w] for w))
  average = mean(logsumexp(z[b, s, v] for v) - z[b, s, checked(label[b, s], V)] for b, s)
}
"""


def torch_attend(x: torch.Tensor, into: torch.Tensor, back: torch.Tensor) -> torch.Tensor:
    q, k, v = torch.einsum("bsw,phdw->pbhsd", x, into)
    return torch.einsum("bhsd,whd->bsw", functional.scaled_dot_product_attention(q, k, v, is_causal=True), back)


TORCH_LAYERS: dict[str, Callable[..., torch.Tensor]] = {
    "embed": lambda token, table, position: table[token] + position,
    "norm": lambda x, gain: functional.rms_norm(x, gain.shape, gain, 1e-5),
    "attend": torch_attend,
    "mlp": lambda x, up, down: functional.gelu(x @ up.T) @ down.T,
    "loss": lambda x, table, label: functional.cross_entropy((x @ table.T).flatten(0, 1).float(), label.flatten()),
}
ISAAC_LAYERS = {name: isaac.torch.custom_op(f"gpt::{name}", isaac.compile(SOURCE, name=name)) for name in TORCH_LAYERS}


class Gpt(torch.nn.Module):
    def __init__(self, blocks: int, width: int, heads: int, length: int) -> None:
        super().__init__()

        def weights(*shape: int) -> torch.nn.Parameter:
            return torch.nn.Parameter(0.02 * torch.randn(shape))

        shapes = {"into": (3, heads, width // heads, width), "back": (width, heads, width // heads)}
        shapes |= {"up": (4 * width, width), "down": (width, 4 * width)}
        self.table, self.position = weights(256, width), weights(length, width)
        self.gains = torch.nn.Parameter(torch.ones(2 * blocks + 1, width))
        self.blocks = torch.nn.ModuleList(
            torch.nn.ParameterDict({name: weights(*shape) for name, shape in shapes.items()}) for _ in range(blocks)
        )

    def forward(self, layers: SimpleNamespace, token: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        x, gains = layers.embed(token, self.table, self.position), iter(self.gains)
        for block in self.blocks:
            x = x + layers.attend(layers.norm(x, next(gains)), block["into"], block["back"])
            x = x + layers.mlp(layers.norm(x, next(gains)), block["up"], block["down"])
        return layers.loss(layers.norm(x, next(gains)), self.table, label)


def train(model: Gpt, layers: dict[str, Callable[..., torch.Tensor]], batches: torch.Tensor) -> torch.Tensor:
    optimizer, losses = torch.optim.AdamW(model.parameters(), lr=1e-3), []
    for batch in batches:
        with torch.autocast(batch.device.type, torch.bfloat16, enabled=batch.is_cuda):
            loss = model(SimpleNamespace(**layers), batch[:, :-1], batch[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def main() -> None:
    on_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100 if on_gpu else 10)
    steps = parser.parse_args().steps
    torch.set_default_device("cuda" if on_gpu else "cpu")
    torch.manual_seed(0)
    blocks, width, heads, length, rows = (4, 256, 4, 256, 16) if on_gpu else (1, 32, 2, 24, 2)

    # The text is the bytes of a Python module.
    text = torch.tensor(list(inspect.getsource(argparse).encode()))
    batches = text[torch.randint(len(text) - length, (steps, rows, 1)) + torch.arange(length + 1)]
    model = Gpt(blocks, width, heads, length)
    ours, theirs = (train(copy.deepcopy(model), layers, batches) for layers in (ISAAC_LAYERS, TORCH_LAYERS))

    print("step   ISAAC  PyTorch")
    for step in range(0, steps, max(1, steps // 10)):
        print(f"{step:4}{ours[step]:8.4f}{theirs[step]:9.4f}")
    gap = ((ours - theirs).abs() / theirs).max()
    assert gap < (5e-2 if on_gpu else 1e-4) and ours[-1] < ours[0], gap
    print(f"the loss matches PyTorch's to {gap:.0e} at every step")


if __name__ == "__main__":
    main()
