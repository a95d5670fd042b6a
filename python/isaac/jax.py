"""Kernels on JAX arrays, eagerly or under `jax.jit` and `jax.grad`. Calling a kernel with such an array comes here."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from isaac._kernel import Kernel, compile
from isaac._native import ArgumentError, Spec
from isaac._tracing import as_outputs, as_result, split_arguments
from isaac._training import Extents, Training, Trainings, free_types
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
    launch, operands = buffer_callback(callback, results, vmap_method="sequential"), tensors | traced
    if any(isinstance(operand, jax.core.Tracer) for operand in operands.values()):
        launch = _with_gradients(launch, kernel, list(operands), specs, rest)
    return as_result(launch(*operands.values()))


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Static:
    value: Any


def _with_gradients(
    launch: Callable[..., Any], kernel: Kernel, names: list[str], specs: dict[str, Spec], rest: dict[str, Any]
) -> Callable[..., Any]:
    known = {each.name for each in kernel.parameters} | {*kernel.extents, *kernel.type_variables}
    numbers = {each.name: each.default for each in kernel.parameters if each.default is not None}
    numbers |= {name: value for name, value in rest.items() if name in known}
    outputs = [each.name for each in kernel.outputs]

    def forward(*primals: Any) -> tuple[Any, Any]:
        operands = {name: primal.value for name, primal in zip(names, primals, strict=True)}
        perturbed = {name for name, primal in zip(names, primals, strict=True) if primal.perturbed}
        inputs = tuple(name for name in names if name in perturbed and _is_inexact(operands[name].dtype))
        trainings = vars(kernel).setdefault("_trainings", Trainings(kernel))
        if not inputs or not (training := trainings.find(inputs, specs, numbers)):
            return tuple(launch(*operands.values())), (_Static(None), {})
        results = as_outputs(call(training.forward, **numbers | operands))
        arrays = operands | dict(zip((each.name for each in training.forward.outputs), results, strict=True))
        saved = {each.name: arrays[each.name] for each in training.backward.parameters if each.name in arrays}
        return results[: len(outputs)], (_Static((training, tuple(operands[name].dtype for name in inputs))), saved)

    def backward(residuals: tuple[_Static, dict[str, Any]], cotangents: tuple[Any, ...]) -> tuple[Any, ...]:
        static, saved = residuals
        if not static.value:
            return (None,) * len(names)
        training, dtypes = static.value
        values = numbers | Extents(kernel).of(numbers | specs) | saved
        found = _run_backward(training, values, dict(zip(outputs, cotangents, strict=True)))
        gradients = {name: each.astype(dtype) for name, each, dtype in zip(training.inputs, found, dtypes, strict=True)}
        return tuple(map(gradients.get, names))

    function: Any = jax.custom_vjp(lambda *operands: tuple(launch(*operands)))
    function.defvjp(forward, backward, symbolic_zeros=True)
    return function  # type: ignore[no-any-return]


def _is_inexact(dtype: Any) -> bool:
    return bool(jax.numpy.issubdtype(dtype, jax.numpy.inexact))


def _run_backward(training: Training, values: dict[str, Any], cotangents: dict[str, Any]) -> list[Any]:
    """JAX's complex cotangents are the conjugates of the gradients."""
    kernel = training.backward
    for name, result in zip(training.gradients, training.results, strict=True):
        cotangent = cotangents[result]
        if isinstance(cotangent, jax.custom_derivatives.SymbolicZero):
            cotangent = jax.numpy.zeros(cotangent.shape, cotangent.dtype)
        values[name] = jax.numpy.conj(cotangent)
    needed = [each.name for each in kernel.parameters] + Extents(kernel).free
    gradients = call(kernel, **{name: values[name] for name in needed}, **free_types(kernel, training.types))
    return [jax.numpy.conj(gradient) for gradient in as_outputs(gradients)]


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
