"""The table of translations.

A translation takes the `Source` and then the operator's arguments in the order of its schema, with defaults
filled in, and the keyword-only ones that it names. It returns a `Tensor`, or a sequence of them in which None
stands for a result that doesn't matter. The caller gives each its traced shape and type.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

Translation = TypeVar("Translation", bound=Callable[..., Any])
Item = TypeVar("Item")

TRANSLATIONS: dict[Any, Callable[..., Any]] = {}


def overloads(names: str) -> list[Any]:
    """Those such as `max.dim`, or all that write to no argument for a name such as `max`."""
    found = []
    for name in names.split():
        space, _, name = name.rpartition("::")
        packet_name, _, overload = name.partition(".")
        packet = getattr(getattr(torch.ops, space or "aten"), packet_name)
        each = [getattr(packet, overload) for overload in ([overload] if overload else packet.overloads())]
        found += [op for op in each if not op._schema.is_mutable]
    return found


def translates(names: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        TRANSLATIONS.update(dict.fromkeys(overloads(names), translation))
        return translation

    return register


def replaced(items: Sequence[Item], position: int, *others: Item) -> list[Item]:
    """With none, one or several items in place of one. Rank 0 counts as having a dimension 0 to replace."""
    return [*items[:position], *others, *items[position + 1 :]]
