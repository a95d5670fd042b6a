"""Kernels on TensorFlow's variables and inside `tf.function`, and its convolutions."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from isaac._kernel import Device, Kernel
from isaac._library import Library
from isaac._native import ArgumentError, Spec
from isaac._tracing import as_outputs, as_result, split_arguments
from isaac._types import DTYPE_NAMES, element_name


def call(kernel: Kernel, /, *args: Any, **keywords: Any) -> Any:
    """Calling a kernel with a variable or a traced tensor comes here. Shapes must be known while tracing."""
    tensors, rest = split_arguments(kernel, args, keywords, tf.convert_to_tensor, "TensorFlow")
    if tf.executing_eagerly():
        return kernel(**tensors, **rest)
    specs = kernel.output_specs(
        **{name: Spec(_shape(name, tensor), element_name(tensor.dtype)) for name, tensor in tensors.items()}, **rest
    )

    def run(*inputs: Any) -> tuple[Any, ...]:
        return as_outputs(kernel(**dict(zip(tensors, inputs, strict=True)), **rest))

    types = [tf.as_dtype(DTYPE_NAMES[spec.type]) for spec in specs]
    outputs = tf.py_function(run, list(tensors.values()), types, name=kernel.name)
    return as_result([tf.ensure_shape(output, spec.shape) for output, spec in zip(outputs, specs, strict=True)])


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
