"""Rewrites a traced graph as one that allocates outputs and calls kernels, and leaves to PyTorch what remains."""

import functools
import operator
from collections.abc import Callable, Container
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from isaac.torch import _nodes
from isaac.torch._layouts import Layout
from isaac.torch._nodes import aten, traced
from isaac.torch._options import Options
from isaac.torch._region import Region
from isaac.torch._sizes import SIZE_FUNCTIONS, Size, Unsupported, product, shape_of, size_of, text
from isaac.torch._source import Declaration, Program


class Rewriter:
    def __init__(
        self, module: GraphModule, name: str, options: Options, layouts: dict[str, Layout], cuts: Container[Node]
    ) -> None:
        """`layouts` names the tensors that lie otherwise than they were traced, and each of `cuts` starts a kernel."""
        self.module, self.name, self.options, self.layouts, self.cuts = module, name, options, layouts, cuts
        self.graph = Graph()
        #: The new graph's node for each old one whose value exists when the graph runs.
        self.placed: dict[Node, Node] = {}
        self.done: set[Node] = set()
        #: Where each symbol's value can be found: in a number, or in a tensor's dimension.
        self.symbols: dict[str, tuple[Node, int | None]] = {}
        self.sizes: dict[Size, Node] = {}
        devices = [value.device for node in module.graph.nodes if isinstance(value := traced(node), torch.Tensor)]
        self.device = next((device for device in devices if device.type == "cuda"), torch.device("cpu"))
        self.region = Region(self.device, self.symbols)

    def run(self) -> GraphModule:
        for node in self.module.graph.nodes:
            if node.op in ("placeholder", "get_attr"):
                self._place(node, self.graph.node_copy(node))
            elif node.op == "output":
                self._close()
                self.graph.output(map_arg(node.args[0], self._result))
            elif node.target is aten._assert_tensor_metadata.default or self._is_known(node):
                self.done.add(node)
            elif node not in self.done and node not in self.region.covered:
                self._translate(node)
        return GraphModule(self.module, self.graph)

    def _is_known(self, node: Node) -> bool:
        """Whether it is a size or nothing, which can be had without the tensors that it comes from."""
        value = traced(node)
        if node.target is operator.getitem and value is None:
            return node.args[0] not in self.placed
        if not isinstance(value, int | torch.SymInt) or node.is_impure():
            return False
        try:
            self.region.known(size_of(value))
        except Unsupported:
            return False
        return True

    def _translate(self, node: Node) -> None:
        reads_a_write = any(each.target is aten.copy_.default for each in node.all_input_nodes)
        is_after_writes = self.region.source.overwrites and (node.target is not aten.copy_.default or reads_a_write)
        if is_after_writes or node in self.cuts or (self.region.is_full() and node.target is not operator.getitem):
            self._close()
        try:
            if node.target is operator.getitem and node.args[0] in self.placed:
                raise Unsupported("")
            self.region.add(node)
        except Unsupported as reason:
            self._leave_to_pytorch(node, reason)

    def _leave_to_pytorch(self, node: Node, reason: Unsupported) -> None:
        values = torch.utils._pytree.tree_leaves(traced(node))
        devices = {each.device for each in values if isinstance(each, torch.Tensor)}
        if self.device in devices and node.target is not operator.getitem and not _nodes.is_view(node):
            self.options.report(_nodes.name_of(node), reason)
        # What doesn't depend on the kernel that is being written runs before it, and so doesn't end it.
        if node.is_impure(impure_random=False) or any(map(self._is_pending, node.all_input_nodes)):
            self._close()
        self.layouts.pop(node.name, None)
        self._place(node, self.graph.node_copy(node, self._as_traced))

    def _is_pending(self, node: Node) -> bool:
        if node in self.placed:
            return False
        if _nodes.is_view(node):
            return any(map(self._is_pending, node.all_input_nodes))
        return node in self.region.covered

    def _place(self, node: Node, new: Node) -> None:
        self.placed[node] = new
        self.done.add(node)
        if node.op == "get_attr" and "val" not in node.meta:
            node.meta["val"] = operator.attrgetter(node.target)(self.module)
        value = traced(node)
        is_tensor = isinstance(value, torch.Tensor) and not value.is_nested
        for dim, size in enumerate(value.shape) if is_tensor else [(None, value)]:
            is_symbol = isinstance(size, torch.SymInt) and size.node.expr.is_Symbol
            if is_symbol and size.node.shape_env.bound_sympy(size.node.expr).lower >= 0:
                self.symbols.setdefault(text(size.node.expr), (new, dim))

    def _fetch(self, node: Node) -> Any:
        """The value of an old node in the new graph. Views are taken again from their bases, as PyTorch would."""
        if node not in self.placed:
            if not _nodes.is_view(node):
                return None if traced(node) is None else self._size(size_of(traced(node)))
            self.placed[node] = self.graph.node_copy(node, self._as_traced)
        return self.placed[node]

    def _as_traced(self, node: Node) -> Any:
        if node.name in self.layouts:
            return self.graph.call_function(_copy_into, (self._allocate(traced(node)), self._fetch(node)))
        return self._fetch(node)

    def _result(self, node: Node) -> Any:
        return self._as_traced(node) if node.op == "placeholder" else self._fetch(node)

    def _size(self, size: Size) -> Any:
        if isinstance(size, int):
            return size
        if size not in self.sizes:
            names = tuple(map(text, size.free_symbols))
            self.sizes[size] = self.graph.call_function(_formula(names, text(size)), tuple(map(self._symbol, names)))
        return self.sizes[size]

    def _symbol(self, name: str) -> Node:
        node, dim = self.symbols[name]
        return node if dim is None else self.graph.call_method("size", (node, dim))

    def _allocate(self, like: Any, layout: Layout | None = None) -> Node:
        shape, strides = (list(map(self._size, shape_of(sizes))) for sizes in (like.shape, like.stride()))
        function, arguments = (layout, (shape,)) if layout else (torch.empty_strided, (shape, strides))
        return self.graph.call_function(function, arguments, {"dtype": like.dtype, "device": self.device})

    def _close(self) -> None:
        """Ends the kernel. Its outputs are the tensors that later nodes read."""
        region, self.region = self.region, Region(self.device, self.symbols)
        self.done |= region.covered
        for node in region.computed:
            if any(reader not in self.done and not self._is_known(reader) for reader in _nodes.readers(node)):
                self.placed[node] = self._allocate(traced(node), self.layouts.get(node.name))
                if (value := region.values[node]).is_defined and product(value.shape) != 0:
                    region.source.output(value, node)
        self.placed |= {node: self.placed[target] for node, target in region.written.items()}
        if program := region.source.finish(self.name):
            self._launch(program)

    def _launch(self, program: Program) -> None:
        seeds = [each for each in program.parameters if each.origin is None]
        drawn = seeds and self.graph.call_function(_draw_seeds, (len(seeds), self.device))
        written = {_base(each.origin) for each in program.parameters if each.is_inout}
        inputs = [
            self.graph.call_function(operator.getitem, (drawn, seeds.index(each)))
            if each.origin is None
            else self._input(each, written)
            for each in program.parameters
        ]
        outputs = tuple(map(self._output, program.outputs))
        self.graph.call_function(self.options.launcher(program), (tuple(inputs), outputs))

    def _input(self, parameter: Declaration, written: set[Node]) -> Any:
        if isinstance(parameter.origin, str):
            return self.graph.call_function(_of_length, (self._symbol(parameter.origin), self.device))
        value, like = self._fetch(parameter.origin), traced(parameter.origin)
        if parameter.is_inout:
            # AOTAutograd tells autograd of those writes that it should know of, which the kernel would tell again.
            return self.graph.call_function(getattr, (value, "data"))
        if _base(parameter.origin) in written:
            return self.graph.call_method("clone", (value,))
        if isinstance(like, torch.Tensor) and (like.is_conj() or like.is_neg()):
            return self.graph.call_method("resolve_neg", (self.graph.call_method("resolve_conj", (value,)),))
        return value

    def _output(self, output: Declaration) -> Node:
        tensor = self.placed[output.origin]
        if output.shape == shape_of(traced(output.origin).shape):
            return tensor
        return self.graph.call_method("view", (tensor, list(map(self._size, output.shape or ()))))


def _base(node: Any) -> Any:
    """The tensor whose memory a view shares."""
    return _base(node.args[0]) if _nodes.is_view(node) else node


@functools.cache
def _formula(names: tuple[str, ...], size: str) -> Callable[..., int]:
    formula = eval(f"lambda {', '.join(names)}: {size}", {"__builtins__": {}, "__name__": __name__, **SIZE_FUNCTIONS})
    formula.__name__ = formula.__qualname__ = "size"
    return formula  # type: ignore[no-any-return]


def _draw_seeds(count: int, device: torch.device) -> Any:
    return torch.randint(1 << 62, (count,), device=device).unbind()


def _of_length(length: int, device: torch.device) -> Any:
    """A tensor that only gives an extent its value."""
    return torch.empty_strided((length,), (0,), dtype=torch.bool, device=device)


def _copy_into(target: Any, tensor: Any) -> Any:
    return target.copy_(tensor)
