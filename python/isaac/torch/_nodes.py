"""Questions about the nodes of a traced graph."""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Node

aten = torch.ops.aten

#: Their results jump, so they must see a 16-bit operand as it was rounded.
_DISCONTINUOUS = {
    aten.floor,
    aten.ceil,
    aten.round,
    aten.trunc,
    aten.sign,
    aten.remainder,
    aten.fmod,
    aten.floor_divide,
    aten.copysign,
    aten.clone,
}


def traced(node: Node) -> Any:
    """The fake tensor, symbolic number or tuple that stands for its value."""
    return node.meta.get("val")


def is_operator(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload)


def is_view(node: Node) -> bool:
    """Whether its result shares the memory of its first argument."""
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return is_operator(node) and (node.target.is_view or node.target is aten._unsafe_view.default)


def readers(node: Node) -> Iterator[Node]:
    """The nodes that use its elements, directly or through views."""
    for user in node.users:
        yield from readers(user) if is_view(user) else [user]


def may_stay_wide(node: Node) -> bool:
    """Whether it only feeds further arithmetic, with which it will surely be fused."""
    if len(node.users) != 1:
        return False
    [user] = node.users
    return (
        is_operator(user)
        and torch.Tag.pointwise in user.target.tags
        and user.target.overloadpacket not in _DISCONTINUOUS
        and user.kwargs.get("rounding_mode") is None
        and isinstance(traced(user), torch.Tensor)
        and traced(user).is_floating_point()
        and traced(node).is_floating_point()
    )


def write_back(node: Node) -> Node | None:
    """The node that overwrites this one's first argument with its result, if nothing later sees the old values."""
    target: Any = node.args[0] if node.args else None
    copy = next((user for user in node.users if user.target is aten.copy_.default and user.args[0] is target), None)
    if copy is None or copy.args[1] is not node or target.op != "placeholder":
        return None
    operands = torch.utils._pytree.tree_leaves((node.args[1:], node.kwargs))
    later = [reader for reader in readers(target) if not reader < node]
    is_returned = any(reader.op == "output" for reader in readers(node))
    return None if target in operands or len(later) != 2 or is_returned else copy


def is_overwritten(node: Node) -> bool:
    """Whether it is, or views, an input that the graph writes."""
    if is_view(node):
        return is_overwritten(node.args[0])
    return any(user.target is aten.copy_.default and user.args[0] is node for user in node.users)


def arguments(node: Node) -> tuple[list[Any], dict[str, Any]]:
    """All that the operator's schema has: those that may go by position, and those that can't."""
    positional, named = [], {}
    for i, declared in enumerate(node.target._schema.arguments):
        value = node.args[i] if i < len(node.args) else node.kwargs.get(declared.name, declared.default_value)
        if declared.kwarg_only:
            named[declared.name] = value
        else:
            positional.append(value)
    return positional, named


def name_of(node: Node) -> str:
    """As users know the operator."""
    return str(node.target) if is_operator(node) else getattr(node.target, "__name__", str(node.target))
