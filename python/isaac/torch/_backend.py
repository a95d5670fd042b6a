"""`torch.compile(model, backend="isaac")`."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from isaac.torch import _constants, _layouts, _memory, _nodes
from isaac.torch._decompositions import decompositions
from isaac.torch._graph import Rewriter
from isaac.torch._options import Options


def backend(
    module: GraphModule, inputs: Sequence[Any], mode: str = "default", options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """Compiles a graph of TorchDynamo's. docs/pytorch.md has the modes and options."""
    chosen = Options.parse(mode, options or {})
    layouts: dict[str, _layouts.Layout] = {}
    _keep_attention_whole(module)

    def partition(
        joint: GraphModule, *args: Any, num_fwd_outputs: int, **keywords: Any
    ) -> tuple[GraphModule, GraphModule]:
        _constants.recompute_in_backward(joint.graph)
        _narrow_positions(joint.graph)
        forward, backward = min_cut_rematerialization_partition(
            joint, *args, num_fwd_outputs=num_fwd_outputs, **keywords
        )
        outputs = forward.graph.output_node().args[0]
        saved = [node for node in outputs[num_fwd_outputs:] if node not in outputs[:num_fwd_outputs]]
        layouts.update(_private_layouts(forward.graph, saved))
        return forward, backward

    def rewrite(name: str, graph: GraphModule, _: Any) -> Any:
        _restore_boolean_masks(graph)
        cuts = _memory.cuts(graph.graph) if name == "backward" else {}
        results = graph.graph.output_node().all_input_nodes
        passed = [node for crossing in cuts.values() for node in crossing if node not in results]
        layouts.update(_private_layouts(graph.graph, passed))
        return _boxed(Rewriter(graph, name, chosen, layouts, cuts).run())

    return aot_autograd(  # type: ignore[no-any-return, unused-ignore]
        inference_compiler=functools.partial(rewrite, "inference"),
        fw_compiler=functools.partial(rewrite, "forward"),
        bw_compiler=functools.partial(rewrite, "backward"),
        partition_fn=partition,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )(module, inputs)


def _boxed(module: GraphModule) -> Callable[[list[Any]], Any]:
    """Takes the arguments out of a list, so that each can be freed after its last use."""
    module.graph.set_codegen(torch.fx.graph._BoxedCodeGen())
    module.recompile()
    function = functools.partial(module.forward)
    function._boxed_call = True  # type: ignore[attr-defined]
    return function


def _keep_attention_whole(module: GraphModule) -> None:
    """PyTorch would store the scores if an operand's last stride isn't 1, as a broadcast mask's isn't."""
    graph = module.graph

    def is_strided(node: Node) -> bool:
        value: Any = node.meta.get("example_value")
        is_dense = isinstance(value, torch.Tensor) and not value.is_nested and value.dim() > 0
        return is_dense and not statically_known_true(value.stride(-1) == 1)

    for node in graph.find_nodes(op="call_function", target=torch.nn.functional.scaled_dot_product_attention):
        strided = list(filter(is_strided, node.all_input_nodes))
        for operand in strided:
            with graph.inserting_before(node):
                node.replace_input_with(operand, graph.call_method("contiguous", (operand,)))
        # Later views rely on the strides that were traced.
        if strided and node.meta["example_value"].is_contiguous():
            with graph.inserting_after(node):
                result = graph.call_method("contiguous", (node,))
            node.replace_all_uses_with(result, lambda user: user.target != "contiguous")
    module.recompile()


def _restore_boolean_masks(module: GraphModule) -> None:
    """For cuDNN, PyTorch lets -65504 stand for the -inf of a boolean mask, which hides what can be skipped."""
    for node in module.graph.find_nodes(op="call_function", target=_nodes.aten.scalar_tensor.default):
        origin = node.meta.get("source_fn_stack") or [(None, None)]
        if node.args[0] == -65504 and origin[-1][1] is torch.nn.functional.scaled_dot_product_attention:
            node.update_arg(0, -math.inf)


def _narrow_positions(joint: Graph) -> None:
    """Lets the partitioner save where each maximum of a pool lies in 16 or 32 bits, and not in 64."""
    aten = _nodes.aten
    for target, sides in (aten.max_pool2d_with_indices_backward, 2), (aten.max_pool3d_with_indices_backward, 3):
        for node in joint.find_nodes(op="call_function", target=target.default):
            positions, places = node.args[-1], math.prod(_nodes.traced(node).shape[-sides:])
            if not isinstance(places, int) or places > 1 << 31:
                continue
            for dtype in torch.int16 if places <= 1 << 15 else torch.int32, torch.int64:
                value = _nodes.traced(positions).to(dtype)
                with joint.inserting_after(positions):
                    positions = joint.call_function(aten._to_copy.default, (positions,), {"dtype": dtype})
                positions.meta["val"] = value
            node.update_arg(len(node.args) - 1, positions)


def _private_layouts(graph: Graph, private: Iterable[Node]) -> dict[str, _layouts.Layout]:
    """For tensors that only the backward pass sees: how the tensor cores want them to lie."""

    def is_free(node: Node) -> bool:
        is_made = isinstance(_nodes.traced(node), torch.Tensor) and node.op == "call_function"
        return is_made and not _nodes.is_view(node) and not _is_viewed_outside(node)

    convolutions = _nodes.aten.convolution.default, _nodes.aten.convolution_backward.default
    # Images are the operands of convolutions, and what is made of those without a view.
    near = {node for node in graph.nodes if node.target in convolutions}
    near |= {operand for node in near for operand in node.args[:2]}
    for node in graph.nodes:
        if not _nodes.is_view(node) and not near.isdisjoint(node.all_input_nodes):
            near.add(node)
    layouts: dict[str, _layouts.Layout] = {}
    for node in filter(is_free, private):
        value = _nodes.traced(node)
        if value.dim() == 4 and node in near and not _layouts.has_few_channels(value.shape, value.dtype):
            layouts[node.name] = _layouts.channels_last
        elif _layouts.has_unaligned_rows(value.shape, value.dtype) and value.stride(-1) == 1:
            layouts[node.name] = _layouts.padded_rows
    return layouts


def _is_viewed_outside(node: Node) -> bool:
    views = filter(_nodes.is_view, node.users)
    return any(reader.op == "output" for view in views for reader in _nodes.readers(view))
