"""What a warm call from Python costs the host."""

import statistics
import timeit

import isaac
import isaac.torch
import torch

STATEMENTS = ("gemm(a, b, out=c)", "torch.mm(a, b, out=c)", "gemm(a, b)", "torch.mm(a, b)", "add(a, b, out=c)")
TRAINING = (
    "operator(a, b)",
    "operator(x, w)",
    "torch.mm(x, w)",
    "grad(operator(x, w), (x, w), c)",
    "grad(torch.mm(x, w), (x, w), c)",
)
ADD = "kernel add<T>(a: T[M, N], b: T[M, N]) -> (c: T[M, N]) { c[m, n] = a[m, n] + b[m, n] }"
CALLS, BURSTS = 100, 101  # A burst is too short to fill the launch queue, so no call waits for the GPU.


def run() -> None:
    a, b, c = (torch.ones(256, 256, dtype=torch.bfloat16, device="cuda") for _ in range(3))
    scope = {"torch": torch, "gemm": isaac.Library()["gemm"], "add": isaac.compile(ADD), "a": a, "b": b, "c": c}
    scope |= {"operator": isaac.torch.custom_op("study::gemm", isaac.Library()["gemm"]), "grad": torch.autograd.grad}
    scope |= {"x": a.clone().requires_grad_(), "w": b.clone().requires_grad_()}
    statements = STATEMENTS + TRAINING
    timers = [timeit.Timer(statement, "torch.cuda.synchronize()", globals=scope) for statement in statements]
    bursts = [[timer.timeit(CALLS) for timer in timers] for _ in range(BURSTS)]
    for statement, seconds in zip(statements, zip(*bursts, strict=True), strict=True):
        print(f"{statement:32}{statistics.median(seconds) / CALLS * 1e6:6.2f} us")
