"""Kernels as PyTorch operators, which autograd and `torch.compile` understand."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from isaac._kernel import Kernel
from isaac._native import ArgumentError
from isaac._tracing import as_outputs
from isaac._training import is_tensor
from isaac.torch._derived import derive_gradients
from isaac.torch._operator import Operator

_GRADIENT = "grad_"


def custom_op(
    name: str, kernel: Kernel, backward: Kernel | Sequence[Kernel] = (), **types: object
) -> Callable[..., Any]:
    """Registers a kernel as an operator with the same parameters. Its gradients are derived.

    Args:
        name: Such as "mylib::linear_gelu".
        kernel: The forward kernel.
        backward: Kernels to use in place of the derived ones. Their outputs are named `grad_x`, for inputs `x`.
            Their parameters are matched by name with the forward kernel's parameters, extents and outputs, and
            with `grad_y` for an output `y`.
        types: The type variables that no input binds.
    """
    backward = [backward] if isinstance(backward, Kernel) else list(backward)
    _check_names(kernel, backward)

    def register(name: str, kernel: Kernel) -> Operator:
        return Operator(name, kernel, {each: types[each] for each in kernel.type_variables if each in types})

    operator = register(name, kernel)
    operator.follow_autocast()
    if backward:
        parts = [register(f"{name}_{part.name}", part) for part in backward]
        for part in parts:
            derive_gradients(part)
        _register_autograd(operator, parts)
    else:
        derive_gradients(operator)
    return operator.op  # type: ignore[no-any-return]


def _check_names(kernel: Kernel, backward: list[Kernel]) -> None:
    if not any(map(is_tensor, kernel.parameters)):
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


def _register_autograd(operator: Operator, parts: list[Operator]) -> None:
    kernel, inputs = operator.kernel, operator.names
    outputs = [output.name for output in kernel.outputs]
    used = {name for part in parts for name in part.names}

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        values = operator.by_name(inputs) | dict(zip(outputs, as_outputs(output), strict=True))
        values = {name: value for name, value in (values | operator.symbols.of(values)).items() if name in used}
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
        for part in parts:
            given = [output.name for output in part.kernel.outputs]
            if any(needs.get(name) for name in given):
                found |= zip(given, part.run([values[name] for name in part.names]), strict=True)
        for name, need in needs.items():
            if need and name not in found:
                raise ArgumentError(f"no backward kernel of '{kernel.name}' has the output '{name}'")
        return tuple(found[name] if need else None for name, need in needs.items())

    def record(usual: Callable[[], Any], _: tuple[Any, ...]) -> Any:
        # PyTorch would leave what is written in place out of the graph.
        if operator.written:
            raise ArgumentError(
                f"an argument of '{kernel.name}' requires a gradient, which its inout '{operator.written[0]}' would "
                "lose; leave out backward=, so that it is derived"
            )
        return usual()

    if not operator.written:
        operator.op.register_autograd(differentiate, setup_context=save)
    operator.on_autograd(record)
