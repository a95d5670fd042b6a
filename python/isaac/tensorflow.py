"""Kernels on TensorFlow's tensors, eagerly, under a tape or inside `tf.function`, and its convolutions."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager.record import could_possibly_record

from isaac._frameworks import Untaped
from isaac._kernel import Device, Kernel
from isaac._library import Library
from isaac._native import ArgumentError, Spec
from isaac._tracing import as_outputs, as_result, split_arguments
from isaac._training import gradient_names, is_floating
from isaac._types import DTYPE_NAMES, element_name


def call(kernel: Kernel, /, *args: Any, **keywords: Any) -> Any:
    """Calling a kernel with a tensor or a variable comes here. Shapes must be known while tracing."""
    if tf.executing_eagerly() and not could_possibly_record():
        return _run(kernel, kernel._by_name(args, keywords))
    tensors, rest = split_arguments(kernel, args, keywords, tf.convert_to_tensor, "TensorFlow")
    inputs = {name: Spec(_shape(name, tensor), element_name(tensor.dtype)) for name, tensor in tensors.items()}
    specs = kernel.output_specs(**inputs, **rest)

    def run(*values: Any) -> tuple[Any, ...]:
        return as_outputs(_run(kernel, dict(zip(tensors, values, strict=True)) | rest))

    def forward(*values: Any) -> tuple[Any, Any]:
        if tf.executing_eagerly():
            outputs = list(run(*values))
        else:
            types = [tf.as_dtype(DTYPE_NAMES[spec.type]) for spec in specs]
            outputs = tf.py_function(run, values, types, name=kernel.name)
            outputs = [tf.ensure_shape(output, spec.shape) for output, spec in zip(outputs, specs, strict=True)]
        arguments = dict(zip(tensors, values, strict=True))
        return outputs, lambda *incoming: _gradients(kernel, arguments, rest, specs, incoming)

    return as_result(tf.custom_gradient(forward)(*tensors.values()))


def _run(kernel: Kernel, values: dict[str, Any]) -> Any:
    return kernel(**{name: Untaped(value) if tf.is_tensor(value) else value for name, value in values.items()})


def _gradients(
    kernel: Kernel, tensors: dict[str, Any], rest: dict[str, Any], specs: list[Spec], incoming: Sequence[Any]
) -> list[Any]:
    """They are made of the arguments alone, so that a tape around this can differentiate them again."""
    inputs = tuple(name for name, tensor in tensors.items() if is_floating(element_name(tensor.dtype)))
    outputs = zip(kernel.outputs, specs, incoming, strict=True)
    given = {output.name: gradient for output, spec, gradient in outputs if is_floating(spec.type)}
    if not inputs or not given:
        return [None] * len(tensors)
    derived = vars(kernel).setdefault("_gradients", {})
    if (key := (inputs, *given)) not in derived:
        derived[key] = kernel.gradient(*inputs, of=given)
    backward = derived[key]
    names = {each.name for each in backward.parameters} | {*backward.extents, *backward.type_variables}
    values = {name: value for name, value in (tensors | rest).items() if name in names}
    values |= zip(gradient_names(backward, list(given)), given.values(), strict=True)
    found = dict(zip(inputs, as_outputs(call(backward, **values)), strict=True))
    return list(map(found.get, tensors))


def _shape(name: str, tensor: Any) -> list[int]:
    if not tensor.shape.is_fully_defined():
        raise ArgumentError(f"argument '{name}': its shape {tensor.shape} must be known while tracing")
    return list(tensor.shape)


def _per_side(name: str, value: int | Sequence[int], count: int) -> list[int]:
    values = [value] if isinstance(value, int) else list(value)
    if len(values) == count + 2 and values[0] == values[-1] == 1:
        values = values[1:-1]
    if len(values) not in (1, count) or min(values) < 1:
        raise ArgumentError(f"'{name}' needs a positive value for each of the {count} spatial dimensions, not {value}")
    return values * (count // len(values))


class _Convolution:
    def __init__(self, name: str, sides: str) -> None:
        self._kernel = functools.cache(lambda device: Library(device)[name])
        self._sides = sides

    def __call__(
        self,
        input: Any,
        filters: Any,
        strides: int | Sequence[int] = 1,
        padding: str = "VALID",
        dilations: int | Sequence[int] = 1,
        *,
        device: Device | None = None,
    ) -> Any:
        if padding not in ("SAME", "VALID"):
            raise ArgumentError(f"'padding' must be 'SAME' or 'VALID', not {padding!r}")
        x, w = tf.convert_to_tensor(input), tf.convert_to_tensor(filters)
        count = len(self._sides)
        if not x.shape.rank == w.shape.rank == count + 2:
            raise ArgumentError(f"'input' and 'filters' need rank {count + 2}, not shapes {x.shape} and {w.shape}")
        sizes, taps = _shape("input", x)[1:-1], _shape("filters", w)
        steps, gaps = _per_side("strides", strides, count), _per_side("dilations", dilations, count)
        consts = {}
        for i, side in enumerate(self._sides):
            reach = (taps[i] - 1) * gaps[i] + 1
            extent = (sizes[i] - (1 if padding == "SAME" else reach)) // steps[i] + 1
            # Of an odd overhang, TensorFlow puts the smaller half first.
            overhang = max((extent - 1) * steps[i] + reach - sizes[i], 0)
            consts["OPQ"[i - count]] = extent
            consts |= {f"stride_{side}": steps[i], f"dilation_{side}": gaps[i], f"pad_{side}": overhang // 2}
        return self._kernel(device)(x, w, **consts)


#: `tf.nn.conv2d` on NHWC data.
conv2d = _Convolution("conv2d_nhwc", "hw")
#: `tf.nn.conv3d` on NDHWC data.
conv3d = _Convolution("conv3d_ndhwc", "dhw")
