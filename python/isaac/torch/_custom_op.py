"""Kernels as PyTorch operators, which autograd and `torch.compile` understand."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from isaac._frameworks import PyTorch
from isaac._kernel import Kernel
from isaac._native import ArgumentError, Parameter, Spec
from isaac._tracing import as_outputs, as_result
from isaac._types import DTYPE_NAMES, element_name

_GRADIENT = "grad_"

#: Each operator's kernel and the types that no input binds, from which the backend fuses it.
KERNELS: dict[Any, tuple[Kernel, dict[str, object]]] = {}


def custom_op(
    name: str, kernel: Kernel, backward: Kernel | Sequence[Kernel] = (), **types: object
) -> Callable[..., Any]:
    """Registers a kernel as an operator with the same parameters.

    Args:
        name: Such as "mylib::linear_gelu".
        kernel: The forward kernel.
        backward: Kernels whose outputs are named `grad_x`, for inputs `x`. Their parameters are matched by
            name with the forward kernel's parameters, extents and outputs, and with `grad_y` for an output `y`.
        types: The type variables that no input binds.
    """
    backward = [backward] if isinstance(backward, Kernel) else list(backward)
    _check_names(kernel, backward)
    names = [parameter.name for parameter in kernel.parameters]
    bound = {variable: value for variable, value in types.items() if variable in kernel.type_variables}

    def arguments(args: tuple[Any, ...]) -> dict[str, Any]:
        # The dispatcher leaves out trailing arguments that have their default values.
        defaults = {parameter.name: parameter.default for parameter in kernel.parameters}
        return defaults | dict(zip(names, args, strict=False)) | bound

    written = [parameter.name for parameter in kernel.parameters if parameter.kind == "inout"]
    op = torch.library.custom_op(
        name, lambda *args: kernel(*map(_resolved, args), **bound), mutates_args=written, schema=_schema(kernel)
    )
    op.register_fake(lambda *args: _fake_outputs(kernel, arguments(args)))
    KERNELS[op._opoverload] = kernel, bound
    _refuse_lost_gradients(op, kernel.name, written)
    if backward:
        parts = [(part, custom_op(f"{name}_{part.name}", part, (), **types)) for part in backward]
        _register_autograd(op, kernel, parts)
    return op  # type: ignore[no-any-return, unused-ignore]


def _refuse_lost_gradients(op: Any, name: str, written: list[str]) -> None:
    """Of itself, an operator drops tangents, and leaves what it writes in place out of the autograd graph."""
    framework = PyTorch()

    def register(key: str) -> None:
        differentiate = torch.library.get_kernel(op._opoverload, key)

        def guarded(keys: Any, *args: Any) -> Any:
            if torch.autograd.forward_ad._current_level >= 0:
                framework.refuse_tangents(args)
            if written and torch.is_grad_enabled() and any(getattr(arg, "requires_grad", False) for arg in args):
                raise ArgumentError(
                    f"an argument of '{name}' requires a gradient, which its inout '{written[0]}' would lose; "
                    "make that an output, or use torch.no_grad()"
                )
            return differentiate.call_boxed(keys, *args)

        op._lib.impl(op._name, guarded, key, with_keyset=True)

    register("AutogradCPU")
    register("AutogradCUDA")


def _resolved(value: Any) -> Any:
    return value.detach().resolve_conj().resolve_neg() if isinstance(value, torch.Tensor) else value


def _is_tensor(parameter: Parameter) -> bool:
    return parameter.kind not in ("scalar", "const")


def _schema(kernel: Kernel) -> str:
    declarations: list[str] = []
    may_default = True
    for i, parameter in reversed(list(enumerate(kernel.parameters))):
        kind = {"input": "Tensor", "inout": f"Tensor(a{i}!)", "scalar": "Scalar", "const": "SymInt"}[parameter.kind]
        # A schema spells only finite, real defaults, and only at its end.
        may_default &= isinstance(parameter.default, int | float) and abs(parameter.default) < float("inf")
        declarations.insert(0, f"{kind} {parameter.name}" + (f"={parameter.default}" if may_default else ""))
    results = ", ".join("Tensor" for _ in kernel.outputs)
    return f"({', '.join(declarations)}) -> {results if len(kernel.outputs) == 1 else f'({results})'}"


def _symbols(kernel: Kernel, values: dict[str, Any]) -> dict[str, Any]:
    """The extents and consts of a call."""
    symbols = {parameter.name: values[parameter.name] for parameter in kernel.parameters if parameter.kind == "const"}
    for parameter in filter(_is_tensor, kernel.parameters):
        for text, size in zip(parameter.shape, values[parameter.name].shape, strict=False):
            if text in kernel.extents:
                symbols.setdefault(text, size)
    return symbols


def _evaluate(extent: str, symbols: dict[str, Any]) -> Any:
    """The compiler prints extents with Python's operators, so PyTorch's symbolic sizes can go through them."""
    code = re.sub(r"\b[^\W\d]\w*", lambda word: f"s[{word[0]!r}]" if word[0] in symbols else word[0], extent)
    functions = {"min": torch.sym_min, "max": torch.sym_max, "where": lambda c, a, b: a if c else b}
    return eval(code, {"__builtins__": {}, "s": symbols, **functions})


def _fake_outputs(kernel: Kernel, values: dict[str, Any]) -> Any:
    tensors = {parameter: values[parameter.name] for parameter in filter(_is_tensor, kernel.parameters)}
    types = {parameter.type: element_name(tensor.dtype) for parameter, tensor in tensors.items()}
    types |= {name: Spec((), values[name]).type for name in kernel.type_variables if name in values}
    symbols = _symbols(kernel, values)
    device = next((tensor.device for tensor in tensors.values()), None)
    outputs = []
    for output in kernel.outputs:
        element = types.get(output.type) if output.type in kernel.type_variables else output.type
        if element is None:
            raise ArgumentError(f"no input binds the type variable '{output.type}'; give it to custom_op")
        shape = [_evaluate(extent, symbols) for extent in output.shape]
        order = _order(next((tensor for tensor in tensors.values() if tensor.dim() == len(shape)), None), len(shape))
        outputs.append(torch.empty_permuted(shape, order, dtype=getattr(torch, DTYPE_NAMES[element]), device=device))
    return as_result(outputs) if outputs else None


def _order(first: Any, rank: int) -> tuple[int, ...]:
    """The order in memory that a call gives an output, after the first input of its rank."""
    is_image = rank in (4, 5) and first is not None
    if is_image and first.stride(1) == 1 and first.shape[1] > 1 and any(size > 1 for size in first.shape[2:]):
        return (0, *range(2, rank), 1)
    return tuple(range(rank))


def _check_names(kernel: Kernel, backward: list[Kernel]) -> None:
    if not any(map(_is_tensor, kernel.parameters)):
        raise ArgumentError(f"kernel '{kernel.name}' has no tensor parameter to give the operator its device")
    known = {parameter.name for parameter in kernel.parameters} | set(kernel.extents)
    known |= {prefix + output.name for output in kernel.outputs for prefix in ("", _GRADIENT)}
    wanted = {_GRADIENT + parameter.name for parameter in kernel.parameters if parameter.kind == "input"}
    for part in backward:
        for parameter in part.parameters:
            if parameter.name not in known:
                raise ArgumentError(f"'{parameter.name}' of '{part.name}' is none of {', '.join(sorted(known))}")
        for output in part.outputs:
            if output.name not in wanted:
                raise ArgumentError(f"output '{output.name}' of '{part.name}' is none of {', '.join(sorted(wanted))}")
            wanted.remove(output.name)


def _register_autograd(op: Any, kernel: Kernel, parts: list[tuple[Kernel, Callable[..., Any]]]) -> None:
    inputs = [parameter.name for parameter in kernel.parameters]
    outputs = [output.name for output in kernel.outputs]
    used = {parameter.name for part, _ in parts for parameter in part.parameters}

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        values = kernel._by_name(inputs, dict(zip(outputs, as_outputs(output), strict=True)))
        values = {name: value for name, value in (values | _symbols(kernel, values)).items() if name in used}
        ctx.saved_names = [name for name, value in values.items() if isinstance(value, torch.Tensor)]
        ctx.save_for_backward(*(values.pop(name) for name in ctx.saved_names))
        ctx.numbers = values
        ctx.results = [(tensor.shape, tensor.dtype, tensor.device) for tensor in as_outputs(output)]
        # The gradient of an output that the loss doesn't use then comes as None.
        ctx.set_materialize_grads(False)

    def differentiate(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        values = ctx.numbers | dict(zip(ctx.saved_names, ctx.saved_tensors, strict=True))
        for name, gradient, (shape, dtype, device) in zip(outputs, gradients, ctx.results, strict=True):
            if _GRADIENT + name in used:
                values[_GRADIENT + name] = (
                    torch.zeros(shape, dtype=dtype, device=device) if gradient is None else gradient
                )
            elif gradient is not None:
                raise ArgumentError(
                    f"output '{name}' of '{kernel.name}' has a gradient, but no backward kernel takes "
                    f"'{_GRADIENT}{name}'; detach it if it shouldn't count"
                )
        needs = {_GRADIENT + name: need for name, need in zip(inputs, ctx.needs_input_grad, strict=False)}
        found: dict[str, Any] = {}
        for part, part_op in parts:
            if any(needs[output.name] for output in part.outputs):
                result = part_op(*(values[parameter.name] for parameter in part.parameters))
                found |= zip((output.name for output in part.outputs), as_outputs(result), strict=True)
        for name, need in needs.items():
            if need and name not in found:
                raise ArgumentError(f"no backward kernel of '{kernel.name}' has the output '{name}'")
        return tuple(found[name] if need else None for name, need in needs.items())

    op.register_autograd(differentiate, setup_context=save)
