"""A model as one compiled kernel and a file of weights, for programs without Python."""

import json
import operator
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch.fx import GraphModule
from torch.utils import _pytree

from isaac._kernel import Kernel, compile
from isaac._native import ArgumentError, CompileError, Spec
from isaac.torch import _nodes
from isaac.torch._decompositions import decompositions
from isaac.torch._region import Region
from isaac.torch._sizes import Unsupported
from isaac.torch._source import Program
from isaac.torch._values import element

_SAFETENSORS_TYPES = {"f8e4m3": "F8_E4M3", "f8e5m2": "F8_E5M2"}


def export(
    model: torch.nn.Module, inputs: Sequence[torch.Tensor], path: str | os.PathLike[str], arch: str = ""
) -> Kernel:
    """Compiles a model's forward pass, for inputs of these shapes and types, to an archive for `isaac::load`.

    The kernel takes the inputs and then the weights, all row-major, and returns the model's tensors. The weights go
    to a file with the suffix `.safetensors`, under the names of their parameters and in their order.

    Args:
        model: It runs in the mode that it is in, so call `eval()` first.
        inputs: The arguments of a call. Their values don't matter.
        path: The archive.
        arch: Such as "sm_90a". Without it, this machine's GPU.

    Returns:
        The same kernel, for Python.
    """
    archive, weights_file = Path(path), Path(path).with_suffix(".safetensors")
    if archive == weights_file:
        raise ArgumentError(f"'{archive}' is where the weights go; give the archive another suffix")
    if isinstance(inputs, torch.Tensor) or not inputs or not all(isinstance(each, torch.Tensor) for each in inputs):
        raise ArgumentError("'inputs' must be a sequence of one or more tensors")
    weights = dict(model.named_parameters()) | dict(model.named_buffers())
    given = [("input", tensor) for tensor in inputs] + list(weights.items())
    program = _translate(_trace(model, list(weights), [tensor for _, tensor in given]), given, len(inputs))
    kernel = compile(program.source, name=program.name)
    specs = tuple(Spec(each.shape or (), element(each.dtype)) for each in program.parameters)

    # Neither file is replaced until both have been made.
    with tempfile.TemporaryDirectory(dir=archive.parent) as folder:
        kernel._archive(specs, {}, Path(folder, "archive"), arch)
        with open(Path(folder, "weights"), "wb") as file:
            _write_safetensors(file, {each.name: each.origin for each in program.parameters[len(inputs) :]})
        Path(folder, "weights").replace(weights_file)
        Path(folder, "archive").replace(archive)
    return kernel


class _Traced(Exception):
    """Carries the graph out, so that the model doesn't run."""


def _trace(model: torch.nn.Module, names: list[str], tensors: list[torch.Tensor]) -> GraphModule:
    from torch._functorch.aot_autograd import aot_function

    def forward(*flat: torch.Tensor) -> list[torch.Tensor]:
        count = len(flat) - len(names)
        result = torch.func.functional_call(model, dict(zip(names, flat[count:], strict=True)), flat[:count])
        return [leaf for leaf in _pytree.tree_leaves(result) if isinstance(leaf, torch.Tensor)]

    def stop(graph: GraphModule, _: Any) -> None:
        raise _Traced(graph)

    # Each stands alone and is row-major, as the program that loads the archive will have it.
    blanks = [torch.empty(each.shape, dtype=each.dtype, device=each.device) for each in tensors]
    try:
        with torch.no_grad():
            aot_function(forward, stop, decompositions=decompositions(), keep_inference_input_mutations=True)(*blanks)
    except _Traced as traced:
        return traced.args[0]
    raise ArgumentError("the model computes nothing")


def _translate(module: GraphModule, given: list[tuple[str, torch.Tensor]], inputs: int) -> Program:
    region = Region(given[0][1].device, ())
    source, outside = region.source, iter(given)
    for node in module.graph.nodes:
        try:
            if node.op in ("placeholder", "get_attr"):
                name, tensor = (
                    next(outside)
                    if node.op == "placeholder"
                    else ("constant", operator.attrgetter(node.target)(module))
                )
                region.values[node] = source.parameter(
                    name.replace(".", "_"), tuple(tensor.shape), tensor.dtype, tensor
                )
            elif node.op == "output":
                for result in node.args[0]:
                    source.whole_output(region.value(result))
            elif node not in region.covered and _nodes.traced(node) is not None:
                region.add(node)
        except Unsupported as reason:
            raise CompileError(reason.message(_nodes.name_of(node))) from None
    # With the widest first, every weight is aligned in the file.
    declared = list(source.parameters.items())
    declared[inputs:] = sorted(declared[inputs:], key=lambda item: -item[1].dtype.itemsize)
    source.parameters = dict(declared)
    program = source.finish("model", kept=list(source.parameters)[:inputs])
    if program is None:
        raise ArgumentError("the model computes nothing")
    if any(each.origin is None for each in program.parameters):
        raise ArgumentError("the model draws random numbers; call its eval() first")
    return program


def _write_safetensors(file: BinaryIO, tensors: dict[str, torch.Tensor]) -> None:
    """In the given order, which that format's own library wouldn't keep."""
    header, offset = {}, 0
    for name, tensor in tensors.items():
        dtype = _SAFETENSORS_TYPES.get(element(tensor.dtype), element(tensor.dtype).upper())
        header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [offset, offset + tensor.nbytes]}
        offset += tensor.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for tensor in tensors.values():
        file.write(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
