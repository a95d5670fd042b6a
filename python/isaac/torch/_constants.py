"""Tensors that depend on no input.

Models build their masks from ranges, through gathers and running sums. Saying what those come to, as `j <= i`,
lets the compiler skip what a mask hides.
"""

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils.checkpoint import CheckpointPolicy

from isaac.torch._aten import TRANSLATIONS, factories
from isaac.torch._indices import Index
from isaac.torch._nodes import traced
from isaac.torch._values import Tensor, filled, from_formula

_VALUE = "isaac_constant"
_MOST_ELEMENTS = 1 << 18


def _is_repeatable(node: Node) -> bool:
    translation = TRANSLATIONS.get(node.target)
    return translation not in (None, factories.empty) and torch.Tag.nondeterministic_seeded not in node.target.tags


def _evaluate(node: Node) -> torch.Tensor | None:
    """A small tensor, if all of its operands have been evaluated."""
    like = traced(node)
    if not isinstance(like, torch.Tensor):
        return None
    if not _is_repeatable(node) or any(operand.meta.get(_VALUE) is None for operand in node.all_input_nodes):
        return None
    if not 0 < like.numel() <= _MOST_ELEMENTS:
        return None
    args, keywords = map_arg((node.args, node.kwargs), lambda operand: operand.meta[_VALUE])
    try:
        return node.target(*args, **({**keywords, "device": "cpu"} if "device" in keywords else keywords))
    except (IndexError, RuntimeError):
        # The kernel reports it, if it counts.
        return None


def formula(node: Node) -> Tensor | None:
    """The node's tensor, if it is integers that rise evenly along each dimension. Nodes must come in their order."""
    with _disable_current_modes():
        value = node.meta[_VALUE] = _evaluate(node)
        if value is None or value.dtype not in (torch.bool, torch.int32, torch.int64):
            return None
        shape, dtype, first = tuple(value.shape), value.dtype, int(value.flatten()[0])
        stairs = [_stairs(value.long(), dim) for dim in range(value.dim())]
        if None in stairs or value.long().abs().max() >= 1 << 31:
            return None
    if dtype == torch.bool:
        return None if any(stair != (0, 1) for stair in stairs) else filled(shape, dtype, first)

    def position(*indices: Index) -> Index:
        total = Index.of(first)
        for index, size, (rise, run) in zip(indices, shape, filter(None, stairs), strict=True):
            total += index.over(run, (size - 1) // run + 1) * rise
        return total

    return from_formula(shape, dtype, position)


def _stairs(value: torch.Tensor, dim: int) -> tuple[int, int] | None:
    """`rise` and `run`, if the index `i` of this dimension adds `rise * (i // run)`."""
    gains = (value - value.narrow(dim, 0, 1)).movedim(dim, -1).reshape(-1, value.shape[dim])
    if not gains.any():
        return 0, 1
    run = int(gains.any(0).nonzero()[0])
    rise = int(gains[0, run])
    return (rise, run) if (gains == torch.arange(value.shape[dim], device="cpu") // run * rise).all() else None


def recompute_in_backward(joint: Graph) -> None:
    """A saved mask would be mere data to the backward kernel."""
    constant: set[Node] = set()
    for node in joint.nodes:
        is_size = isinstance(traced(node), torch.SymInt)
        if is_size or (_is_repeatable(node) and constant.issuperset(node.all_input_nodes)):
            constant.add(node)
            if not is_size:
                node.meta.setdefault("recompute", CheckpointPolicy.MUST_RECOMPUTE)
