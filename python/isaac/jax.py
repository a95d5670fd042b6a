"""Kernels on JAX arrays, eagerly or under `jax.jit`. Calling a kernel with such an array comes here."""

import functools
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from isaac._kernel import Kernel, compile
from isaac._native import ArgumentError, Spec
from isaac._tracing import as_result, split_arguments
from isaac._types import element_name, numpy_dtype

_DLPACK_CPU = 1


def call(kernel: Kernel, /, *args: Any, **keywords: Any) -> Any:
    """Runs on XLA's own buffers and stream. Consts must be known while tracing."""
    values = kernel._by_name(args, keywords)
    kinds = dict.fromkeys(kernel.extents, "extent") | {each.name: each.kind for each in kernel.parameters}
    traced = {}
    for name, value in values.items():
        if kinds.get(name) not in ("scalar", "const", "extent") or not hasattr(value, "item"):
            continue
        if np.size(value) != 1:
            raise ArgumentError(f"argument '{name}': expected a number, not an array of shape {value.shape}")
        if not isinstance(value, jax.core.Tracer):
            values[name] = value.item()
        elif kinds[name] == "scalar":
            traced[name] = value.reshape(())
        else:
            raise ArgumentError(f"argument '{name}' must be known while tracing; make it a static argument")
    if not any(isinstance(value, jax.Array | jax.core.Tracer) for value in values.values()):
        return kernel(**values)

    values |= {name: np.zeros((), scalar.dtype).item() for name, scalar in traced.items()}
    tensors, rest = split_arguments(kernel, (), values, jax.numpy.asarray, "JAX")
    specs = {name: Spec(tensor.shape, element_name(tensor.dtype)) for name, tensor in tensors.items()}
    results = []
    for output, spec in zip(kernel.outputs, kernel.output_specs(**specs, **rest), strict=True):
        dtype = numpy_dtype(spec.type)
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ArgumentError(f"output '{output.name}' is {spec.type}, which JAX has only with jax_enable_x64")
        results.append(jax.ShapeDtypeStruct(spec.shape, dtype))

    # The repr of one of Python's own numbers is exact, and tells -0.0 from 0.0.
    callback = _Callback(kernel, (*tensors, *traced), frozenset(traced), repr(rest), rest)
    return as_result(buffer_callback(callback, results, vmap_method="sequential")(*tensors.values(), *traced.values()))


@dataclass(frozen=True)
class _Callback:
    """JAX compiles once for callbacks that are equal."""

    kernel: Kernel
    operands: tuple[str, ...]
    scalars: frozenset[str]
    key: str
    rest: dict[str, Any] = field(compare=False)

    def __call__(self, context: Any, outputs: list[Any], *inputs: Any) -> None:
        stream = None if outputs[0].__dlpack_device__()[0] == _DLPACK_CPU else context.stream
        values = self.rest | dict(zip(self.operands, inputs, strict=True))
        values |= {name: _number(values[name], stream) for name in self.scalars}
        self.kernel(**{**values, "out": outputs, "stream": stream})


def _number(buffer: Any, stream: int | None) -> Any:
    if stream is None:
        return np.asarray(buffer).item()
    return _fetch()(buffer, out=np.empty((), buffer.dtype), stream=stream).item()


@functools.cache
def _fetch() -> Kernel:
    return compile("kernel fetch<T>(x: T[]) -> (y: T[]) { y = x }", device="cuda")
