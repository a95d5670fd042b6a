"""Runs a function eagerly and through the backend, and compares."""

import copy

import torch
from torch.utils._pytree import tree_leaves, tree_map_only


def compiled(function, device="cpu", sources=None, dynamic=False, **options):
    torch.compiler.reset()
    options = {"device": device, "fallback": False, "on_source": None if sources is None else sources.append} | options
    return torch.compile(function, backend="isaac", fullgraph=True, dynamic=dynamic, options=options)


def outcome(function, inputs, parameters=()):
    """The results, the inputs afterwards, and the gradients of a fixed mix of the results."""
    inputs = tree_map_only(torch.Tensor, lambda x: x.detach().clone().requires_grad_(x.requires_grad), inputs)
    results = [x for x in tree_leaves(function(*inputs)) if isinstance(x, torch.Tensor)]
    leaves = [x for x in [*tree_leaves(inputs), *parameters] if getattr(x, "requires_grad", False)]
    outputs = [x for x in results if x.requires_grad]
    slopes = [torch.arange(x.numel(), device=x.device).cos().view(x.shape).to(x.dtype) for x in outputs]
    gradients = torch.autograd.grad(outputs, leaves, slopes, materialize_grads=True) if outputs else ()
    return results, inputs, gradients


def assert_like_eager(function, *inputs, tolerance=1e-4, **options):
    """Returns the kernels' sources."""
    sources = []
    is_module = isinstance(function, torch.nn.Module)
    ours = copy.deepcopy(function) if is_module else function
    expected = outcome(function, inputs, function.parameters() if is_module else ())
    actual = outcome(compiled(ours, sources=sources, **options), inputs, ours.parameters() if is_module else ())
    close = {"rtol": tolerance, "atol": tolerance, "equal_nan": True}
    torch.testing.assert_close(actual, expected, **close)
    for found, wanted in zip(actual[0], expected[0], strict=True):
        assert significant_strides(found) == significant_strides(wanted)
    if is_module:
        torch.testing.assert_close(ours.state_dict(), function.state_dict(), **close)
    return sources


def significant_strides(x):
    return [stride for stride, size in zip(x.stride(), x.shape, strict=True) if size > 1 and x.numel()]
