"""What a result must pass before its time counts."""

import functools

import isaac
import torch

from benchmark.case import Case, Function, Tensors, as_tuple

# Bounds on ||out - ref|| / ||ref||, by the output's type.
TOLERANCE = {torch.bfloat16: 4e-3, torch.float16: 5e-4, torch.float32: 2e-6, torch.complex64: 2e-6}


def widen(t: torch.Tensor) -> torch.Tensor:
    return t if t.dtype in (torch.int64, torch.bool) else t.to(torch.complex128 if t.is_complex() else torch.float64)


def reference(case: Case, inputs: Tensors) -> Tensors:
    return as_tuple(case.step(case.exact or case.peer)(*map(widen, inputs)))


def wrong(case: Case, outputs: Tensors, expected: Tensors) -> str:
    """Says what is wrong with `outputs`, or nothing."""
    for out, ref in zip(outputs, expected, strict=True):
        if out.shape != ref.shape:
            return f"shape {tuple(out.shape)}, expected {tuple(ref.shape)}"
        if not (out.is_floating_point() or out.is_complex()):
            near_ties = 1e-3 if case.kernel == "nearest_centroid" else 0
            if (share := (out != ref).double().mean().item()) > near_ties:
                return f"{share:.2%} of elements differ"
            continue
        rounding = ((widen(ref.to(out.dtype)) - ref).norm() / ref.norm()).item()
        bound = max(case.tolerance or TOLERANCE.get(out.dtype, 1e-13), 2 * rounding)
        difference = (widen(out) - ref).abs()
        error = (difference.norm() / ref.norm()).item()
        worst = (difference.max() / ref.abs().max()).item()
        if not (error <= bound and worst <= 4 * bound):
            return f"error {error:.1e}, worst element {worst:.1e}, bound {bound:.0e}"
    return ""


@functools.cache
def copy_kernel() -> isaac.Kernel:
    """One for all the cases, so that few of them compile it."""
    return isaac.compile("kernel copy<T>(x: T[N]) -> (y: T[N]) { y[i] = x[i] }", dynamic=["N"])


def overtakes(call: Function, inputs: Tensors, expected: Tensors) -> bool:
    """Whether a call reads its input before a dependent launch's predecessor has finished writing it."""
    copy, late = copy_kernel(), torch.empty_like(inputs[0])
    source, target = (t.as_strided((t.numel(),), (1,)) for t in (inputs[0], late))
    copy(source, out=target)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        copy(source, out=target)
        outputs = as_tuple(call(late, *inputs[1:]))
    late.zero_()
    graph.replay()
    return not all(map(torch.equal, outputs, expected))
