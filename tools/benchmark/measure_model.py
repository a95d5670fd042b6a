"""Measures one whole model on the GPU, beside PyTorch eager and torch.compile."""

import contextlib
import copy
import importlib
import math
from functools import partial

import isaac
import torch
from torch import nn

from benchmark import inductor
from benchmark.case import Function, Tensors, as_tuple, bf16, f32
from benchmark.measure import Method, forget_last_case, set_up_torch, use_empty_cache
from benchmark.results import Row
from benchmark.suites.models import Model
from benchmark.timing import Replay, race, seconds

ERROR_OVER_EAGER = 1.5  # Rounding grows through the layers, so the bound on the error is a multiple of eager's.


def cast(inputs: Tensors, dtype: torch.dtype) -> Tensors:
    return tuple(t.to(dtype) if t.is_floating_point() else t for t in inputs)


def step(module: nn.Module, forward: Function, *inputs: torch.Tensor, autocast: bool = True) -> Tensors:
    """The output, or in training the loss and every weight's gradient."""
    if not module.training:
        with torch.no_grad():
            return as_tuple(forward(*inputs))
    with torch.autocast(inputs[0].device.type, bf16, enabled=autocast, cache_enabled=False):
        loss = forward(*inputs)
    return loss.detach(), *torch.autograd.grad(loss, list(module.parameters()))


def relative_error(outputs: Tensors, expected: Tensors) -> float:
    squares = [
        ((out.float() - ref).square().sum(), ref.square().sum()) for out, ref in zip(outputs, expected, strict=True)
    ]
    off, whole = map(sum, zip(*squares, strict=True))
    return math.sqrt(off / whole)


def capture_peers(module: nn.Module, inputs: Tensors, method: Method) -> dict[str, Replay]:
    """They get what makes them fastest: images in channels-last, and for inference weights that are frozen."""
    last = torch.channels_last
    inputs = tuple(t.contiguous(memory_format=last) if t.dim() == 4 else t for t in inputs)
    if inputs[0].dim() == 4:
        module = copy.deepcopy(module).to(memory_format=last)
    replays = {"eager": Replay(partial(step, module, module), [inputs], 1, method.effort)}
    for mode in dict.fromkeys(["default", method.inductor] if method.inductor else []):
        with importlib.import_module("torch._inductor.config").patch(freezing=not module.training):
            call = partial(step, module, inductor.compile_peer(module, mode))
            replays[mode] = Replay(call, [inputs], 1, method.effort)
    return replays


def measure(model: Model, method: Method) -> Row:
    forget_last_case()
    set_up_torch()
    torch.manual_seed(0)
    is_trained = model.family == "training"
    dtype = f32 if is_trained else bf16
    module, inputs = model.build().train(is_trained).to(dtype), cast(model.inputs(), dtype)

    wide = copy.deepcopy(module).float()
    expected = step(wide, wide, *cast(inputs, f32), autocast=False)
    del wide
    bound = ERROR_OVER_EAGER * relative_error(step(module, module, *inputs), expected)
    peers = capture_peers(module, inputs, method)

    use_empty_cache(method.scratch)
    call = partial(step, module, torch.compile(module, backend="isaac", dynamic=False, fullgraph=True))
    with isaac.tuning() if method.tune else contextlib.nullcontext():
        row = Row(model.family, model.name, {"first_s": seconds(partial(call, *inputs))})
    ours = Replay(call, [inputs], 1, method.effort)

    times = race(peers | {"isaac": ours}, method.effort)
    row.figures["isaac_us"] = times.pop("isaac")
    if method.tune:
        row.figures["isaac_s"] = row["first_s"]
    if not (error := relative_error(ours.fresh_outputs(), expected)) <= bound:
        row.status = f"error {error:.1e} against the f32 model, bound {bound:.1e}"
    row.score(times)
    return row
