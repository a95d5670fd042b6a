"""`torch.compile(model, backend="isaac")`."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node

from isaac.torch import _constants, _nodes
from isaac.torch._decompositions import decompositions
from isaac.torch._graph import Rewriter
from isaac.torch._options import Options


def backend(
    module: GraphModule, inputs: Sequence[Any], mode: str = "default", options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """Compiles a graph of TorchDynamo's. docs/pytorch.md has the modes and options."""
    chosen = Options.parse(mode, options or {})
    channels_last: set[str] = set()

    def partition(
        joint: GraphModule, *args: Any, num_fwd_outputs: int, **keywords: Any
    ) -> tuple[GraphModule, GraphModule]:
        _constants.recompute_in_backward(joint.graph)
        forward, backward = min_cut_rematerialization_partition(
            joint, *args, num_fwd_outputs=num_fwd_outputs, **keywords
        )
        channels_last.update(_saved_images(forward, num_fwd_outputs))
        return forward, backward

    def rewrite(name: str, graph: GraphModule, _: Any) -> Any:
        _restore_boolean_masks(graph)
        return make_boxed_func(Rewriter(graph, name, chosen, channels_last).run().forward)

    return aot_autograd(  # type: ignore[no-any-return, unused-ignore]
        inference_compiler=functools.partial(rewrite, "inference"),
        fw_compiler=functools.partial(rewrite, "forward"),
        bw_compiler=functools.partial(rewrite, "backward"),
        partition_fn=partition,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )(module, inputs)


def _restore_boolean_masks(module: GraphModule) -> None:
    """For cuDNN, PyTorch lets -65504 stand for the -inf of a boolean mask, which hides what can be skipped."""
    for node in module.graph.find_nodes(op="call_function", target=_nodes.aten.scalar_tensor.default):
        origin = node.meta.get("source_fn_stack") or [(None, None)]
        if node.args[0] == -65504 and origin[-1][1] is torch.nn.functional.scaled_dot_product_attention:
            node.update_arg(0, -math.inf)


def _saved_images(forward: GraphModule, results: int) -> set[str]:
    """The activations of convolutions that only the backward pass sees, which the tensor cores want channels-last."""
    outputs = forward.graph.output_node().args[0]

    def is_free(node: Node) -> bool:
        value = _nodes.traced(node)
        is_image = isinstance(value, torch.Tensor) and value.dim() == 4 and node in near
        return is_image and node.op == "call_function" and not _nodes.is_view(node) and node not in outputs[:results]

    # Images are the operands of convolutions, and what is made of those without a view.
    near = set(forward.graph.find_nodes(op="call_function", target=_nodes.aten.convolution.default))
    near |= {operand for node in near for operand in node.args[:2]}
    for node in forward.graph.nodes:
        if not _nodes.is_view(node) and not near.isdisjoint(node.all_input_nodes):
            near.add(node)
    return {node.name for node in outputs[results:] if is_free(node) and not _is_viewed_outside(node)}


def _is_viewed_outside(node: Node) -> bool:
    views = filter(_nodes.is_view, node.users)
    return any(reader.op == "output" for view in views for reader in _nodes.readers(view))
