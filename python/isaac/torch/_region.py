"""A stretch of a graph's nodes that becomes one kernel."""

import inspect
import operator
from collections.abc import Callable, Container
from functools import cache
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from isaac.torch import _calls, _constants, _nodes
from isaac.torch._aten import TRANSLATIONS
from isaac.torch._indices import MAX_RANK
from isaac.torch._nodes import aten, traced
from isaac.torch._sizes import Size, Unsupported, product, shape_of, size_of, text
from isaac.torch._source import Operation, Source
from isaac.torch._values import Tensor, converted, element, undefined

#: Room is left below the language's limits for one more operator, and for the outputs.
_MOST_STATEMENTS, _MOST_PARAMETERS, _MOST_BYTES = 2500, 1200, 700_000


@cache
def _keywords(translation: Callable[..., Any]) -> set[str]:
    parameters = inspect.signature(translation).parameters.values()
    return {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}


class Region:
    def __init__(self, device: torch.device, symbols: Container[str]) -> None:
        """`symbols` are those whose values are at hand, and which can't be negative."""
        self.source, self.symbols = Source(device), symbols
        self.values: dict[Node, Any] = {}
        #: The nodes whose tensors it computes, and those that are done once it has run.
        self.computed: list[Node] = []
        self.covered: set[Node] = set()
        #: The nodes whose result is an input that has been written.
        self.written: dict[Node, Node] = {}

    def is_full(self) -> bool:
        source = self.source
        return (
            len(source.statements) > _MOST_STATEMENTS
            or source.length > _MOST_BYTES
            or len(source.parameters) > _MOST_PARAMETERS
        )

    def add(self, node: Node) -> None:
        """Translates a node, or raises Unsupported."""
        if node.target is aten.copy_.default:
            self._overwrite(node)
        elif _nodes.is_view(node):
            self.values[node] = self._translate(node)
        else:
            self._compute(node)
        self.covered.add(node)

    def _compute(self, node: Node) -> None:
        copy = _nodes.write_back(node)
        result = self._translate(node, is_in_place=copy is not None)
        if copy is not None and result is self.values.get(node.args[0]):
            self.written |= dict.fromkeys((node, copy), node.args[0])
            self.values |= dict.fromkeys((node, copy), result)
            self.covered.add(copy)
            return
        parts = {user: result[user.args[1]] for user in node.users} if isinstance(result, list) else {node: result}
        # A mere formula would see an input's new values.
        needs_snapshot = any(map(_nodes.is_overwritten, node.all_input_nodes))
        for part, value in parts.items():
            if value is not None:
                self.values[part] = self.source.snapshot(value) if needs_snapshot else value
                self.computed.append(part)
                self.covered.add(part)

    def _overwrite(self, node: Node) -> None:
        target, new = node.args[:2]
        if target.op not in ("placeholder", "get_attr") or not isinstance(new, Node):
            raise Unsupported("a write to a tensor that is no input")
        self.source.operation = Operation(node.name, [self._result(traced(target))])
        self.source.overwrite(self.value(target), converted(self.value(new), traced(target).dtype))
        self.written[node] = target

    def _translate(self, node: Node, is_in_place: bool = False) -> Any:
        if node.target is operator.getitem:
            return self.value(node.args[0])[node.args[1]]
        translation = TRANSLATIONS.get(node.target) or _calls.translation(node.target)
        value = traced(node)
        is_single = isinstance(value, torch.Tensor)
        values = value if isinstance(value, list | tuple) else [value]
        tensors = [each for each in values if isinstance(each, torch.Tensor)]
        if translation is None or not tensors or tensors[0].device != self.source.device:
            raise Unsupported("")
        results = list(map(self._result, values))
        if constant := _constants.formula(node):
            return constant
        if all(product(result[0]) == 0 for result in results if result):
            found: Any = [None] * len(results)
        else:
            positional, named = _nodes.arguments(node)
            args, keywords = map_arg(
                (positional, {name: named[name] for name in _keywords(translation) & set(named)}), self.value
            )
            wide = is_single and _nodes.may_stay_wide(node)
            self.source.operation = Operation(node.name, results, map_arg(positional, traced), wide, is_in_place)
            found = translation(self.source, *args, **keywords)
        found = list(found) if isinstance(found, list | tuple) else [found]
        fitted = [result and _fit(each, *result) for each, result in zip(found, results, strict=False)]
        return fitted[0] if is_single else fitted

    def _result(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return None
        if value.layout != torch.strided or value.is_nested or value.dim() > MAX_RANK:
            raise Unsupported("such a layout")
        if value.is_conj() or value.is_neg():
            raise Unsupported("a pending sign")
        element(value.dtype)
        for stride in value.stride():
            self.known(size_of(stride))
        return tuple(map(self.known, shape_of(value.shape))), value.dtype

    def known(self, size: Size) -> Size:
        if not isinstance(size, int):
            text(size)
            if not all(text(symbol) in self.symbols for symbol in size.free_symbols):
                raise Unsupported(f"the size {size}")
        return size

    def value(self, node: Node) -> Any:
        if node not in self.values:
            try:
                self.values[node] = self._translate(node) if _nodes.is_view(node) else self._argument(node)
            except Unsupported:
                self.values[node] = self._argument(node)
        return self.values[node]

    def _argument(self, node: Node) -> Any:
        """What the kernel is given for a value from outside."""
        value, source = traced(node), self.source
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, torch.SymInt):
            try:
                return self.known(size_of(value))
            except Unsupported:
                return self._scalar(node, torch.int64)
        if isinstance(value, torch.SymFloat | torch.SymBool):
            return self._scalar(node, torch.float64 if isinstance(value, torch.SymFloat) else torch.bool)
        if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.is_nested:
            raise Unsupported(f"an argument of type {type(value).__name__}")
        if value.device == source.device:
            return source.parameter(node.name, tuple(map(self.known, shape_of(value.shape))), value.dtype, node)
        if value.device.type == "cpu" and value.dim() == 0:
            return self._scalar(node, value.dtype)
        raise Unsupported("a tensor on another device")

    def _scalar(self, node: Node, dtype: torch.dtype) -> Tensor:
        if not isinstance(traced(node), torch.Tensor) and not all(map(_takes_any_number, node.users)):
            raise Unsupported("a number that may be negative, or isn't whole")
        return self.source.parameter(node.name, None, dtype, node)


def _takes_any_number(node: Node) -> bool:
    """Whether it treats a number as a value, and not as a size or a position."""
    if not _nodes.is_operator(node) or node.target not in TRANSLATIONS:
        return True
    makes_constants = node.target.overloadpacket in (aten.scalar_tensor, aten.full_like, aten.fill)
    return makes_constants or torch.Tag.pointwise in node.target.tags


def _fit(x: Tensor | None, shape: Any, dtype: torch.dtype) -> Tensor:
    """A result, with the shape and type that were traced."""
    if x is None or product(shape) == 0:
        return undefined(shape, dtype)
    return converted(x.reshape(shape), dtype)
