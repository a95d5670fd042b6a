"""A transformer's MLP block as three ISAAC kernels, checked against PyTorch and timed beside torch.compile."""

import statistics
from collections.abc import Callable

import isaac
import torch
from torch.nn import functional

library = isaac.Library()
library.append("""
kernel expand<T>(x: T[M, D], w: T[H, D], b: T[H]) -> (h: T[M, H]) {
  h[m, j] = gelu(sum(x[m, d] * w[j, d] for d) + b[j])
}
kernel project<T>(h: T[M, H], w: T[D, H], b: T[D], x: T[M, D]) -> (y: T[M, D]) {
  y[m, d] = x[m, d] + sum(h[m, j] * w[d, j] for j) + b[d]
}
""")


def isaac_block(x: torch.Tensor, p: dict[str, torch.Tensor], tune: bool = False) -> torch.Tensor:
    def apply(name: str, *args: torch.Tensor) -> torch.Tensor:
        if tune:
            library[name].tune(*args)
        return library[name](*args)

    h = apply("expand", apply("layer_norm", x, p["gain"], p["shift"]), p["w1"], p["b1"])
    return apply("project", h, p["w2"], p["b2"], x)


def torch_block(x: torch.Tensor, p: dict[str, torch.Tensor]) -> torch.Tensor:
    normed = functional.layer_norm(x, x.shape[1:], p["gain"], p["shift"])
    return x + functional.linear(functional.gelu(functional.linear(normed, p["w1"], p["b1"])), p["w2"], p["b2"])


def race(blocks: dict[str, Callable[[], object]], calls: int = 20) -> dict[str, float]:
    """Median microseconds a call, replayed from CUDA graphs that take turns."""
    graphs = {name: torch.cuda.CUDAGraph() for name in blocks}
    for name, block in blocks.items():
        block()
        with torch.cuda.graph(graphs[name]):
            for _ in range(calls):
                block()
    times: dict[str, list[float]] = {name: [] for name in blocks}
    for name in list(blocks) * 15:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graphs[name].replay()
        end.record()
        end.synchronize()
        times[name].append(start.elapsed_time(end) * 1000 / calls)
    return {name: statistics.median(samples) for name, samples in times.items()}


def main() -> None:
    on_gpu = torch.cuda.is_available()
    torch.set_default_device("cuda" if on_gpu else "cpu")
    torch.manual_seed(0)
    tokens, width = (8192, 768) if on_gpu else (16, 64)
    shapes = {"gain": [width], "shift": [width], "w1": [4 * width, width], "b1": [4 * width]}
    shapes |= {"w2": [width, 4 * width], "b2": [width]}
    p = {
        name: (torch.randn(shape) * (shape[1] ** -0.5 if shape[1:] else 1)).bfloat16() for name, shape in shapes.items()
    }
    x = torch.randn(tokens, width).bfloat16()

    expected = torch_block(x.double(), {name: value.double() for name, value in p.items()})
    error = (isaac_block(x, p, tune=on_gpu) - expected).norm() / expected.norm()
    assert error < 1e-2, error
    print(f"{tokens} tokens of width {width} in bf16: the result matches PyTorch to {error:.0e}")

    if on_gpu:
        compiled = torch.compile(torch_block)
        blocks = {"ISAAC": isaac_block, "torch.compile": compiled, "PyTorch": torch_block}
        for name, microseconds in race({name: lambda f=block: f(x, p) for name, block in blocks.items()}).items():
            print(f"{name:14}{microseconds:8.1f} us")


if __name__ == "__main__":
    main()
