"""Autograd for an operator whose gradients are derived."""

import contextlib
import hashlib
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function

from isaac._kernel import Kernel
from isaac._tracing import as_result
from isaac._training import Training, Trainings, free_types, gradient_names
from isaac.torch._operator import Operator

_MOST_CALLS = 1024
_registering = threading.RLock()


def derive_gradients(operator: Operator) -> None:
    operator.on_autograd(_Recorder(operator).record)


def _part(whole: Operator, kernel: Kernel, types: dict[str, str]) -> Operator:
    """An operator for a derived kernel. Its name depends only on what it is, since compiled graphs are cached."""
    types = free_types(kernel, types)
    digest = hashlib.sha256(repr((kernel.source, types)).encode()).hexdigest()[:8]
    name = f"{whole.name}{kernel.name.removeprefix(whole.kernel.name)}_{digest}"
    with _registering:
        if name not in whole.parts:
            whole.parts[name] = Operator(name, kernel, types)
            derive_gradients(whole.parts[name])
        return whole.parts[name]


class _Step:
    """What a call runs and saves, for some types and some inputs that need gradients."""

    def __init__(self, operator: Operator, training: Training) -> None:
        self.operator, self.training = operator, training
        self.forward = _part(operator, training.forward, training.types)
        self.backward = _part(operator, training.backward, training.types)
        self.returned = [each.name for each in training.forward.outputs]
        self.outputs = [each.name for each in operator.kernel.outputs]
        self.changed = [name for name in operator.written if name in training.results]
        self.needs_extents = not set(operator.kernel.extents).isdisjoint(self.backward.names)
        self.kept = [name for name in self.backward.names if name not in training.gradients]
        # Autograd doesn't know where saved tensors come from, so a second derivative starts from the inputs.
        self.hides = self.returned != self.outputs or bool(operator.written)
        if self.hides:
            sources = [name for name in operator.names if name not in operator.written or name in self.changed]
            self.kept = list(dict.fromkeys(self.kept + sources + self.returned[len(self.outputs) :]))
        saved = training.forward.outputs[len(self.outputs) :]
        self.unseen = len(saved) if any(len(each.shape) > 1 for each in saved) else 0
        self._whole: Operator | None = None

    def differentiably(self, values: dict[str, Any], gradients: list[Any], buffers: dict[str, Any]) -> tuple[Any, ...]:
        training = self.training
        if not self._whole:
            kernel = self.operator.kernel.gradient(*training.inputs, of=training.results)
            self._whole = _part(self.operator, kernel, training.types)
        for name, (shape, dtype) in buffers.items():
            # Old values that weren't saved aren't read.
            unread = gradients[0].new_zeros((), dtype=dtype).expand(shape)
            values[name] = values.get("saved_" + name, unread)
        values |= zip(gradient_names(self._whole.kernel, training.results), gradients, strict=True)
        return self._whole.run([values[name] for name in self._whole.names])


@contextlib.contextmanager
def _at_next_level() -> Iterator[None]:
    """Lets the outer transforms of `torch.func` record what a function's forward method calls."""
    with (
        torch.enable_grad(),
        torch.autograd.forward_ad._set_fwd_grad_enabled(True),
        torch._C._AutoDispatchBelowAutograd(),
    ):
        yield


class IsaacKernel(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, step: _Step, *args: Any) -> tuple[Any, ...]:
        values = dict(zip(step.operator.names, args, strict=True))
        with _at_next_level() if torch._C._are_functorch_transforms_active() else contextlib.nullcontext():
            changed = {name: values[name].clone() for name in step.changed}
            results = step.forward.run(list((values | changed).values()), step.unseen)
        numbers = step.operator.symbols.of(values) if step.needs_extents else {}
        ctx.buffers = {
            name: (values[name].shape, values[name].dtype) for name in step.operator.written if name not in changed
        }
        values |= zip(step.returned, results, strict=True)
        tensors = {}
        for name in step.kept:
            if isinstance(value := values.get(name), torch.Tensor):
                tensors[name] = value
            elif value is not None:
                numbers[name] = value
        ctx.step, ctx.numbers, ctx.names = step, numbers, list(tensors)
        ctx.save_for_backward(*tensors.values())
        return *results[: len(step.outputs)], *changed.values()

    @staticmethod
    def backward(ctx: Any, *incoming: Any) -> tuple[Any, ...]:
        step: _Step = ctx.step
        training = step.training
        values = ctx.numbers | dict(zip(ctx.names, ctx.saved_tensors, strict=True))
        by_result = dict(zip(step.outputs + step.changed, incoming, strict=True))
        gradients = [by_result[name] for name in training.results]
        if step.hides and torch.is_grad_enabled():
            found = step.differentiably(values, gradients, ctx.buffers)
        else:
            values |= zip(training.gradients, gradients, strict=True)
            found = step.backward.run([values[name] for name in step.backward.names])
        by_input = dict(zip(training.inputs, found, strict=True))
        return None, *map(by_input.get, step.operator.names)


class _Recorder:
    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.trainings = Trainings(operator.kernel)
        self.integers = [each.name for each in operator.parameters if each.kind == "const"] + operator.extents
        self.steps: dict[Training, _Step] = {}
        self.calls: dict[tuple[Any, ...], _Step] = {}

    def find_step(self, values: dict[str, Any]) -> _Step | None:
        tensors = [values[name] for name in self.operator.tensors]
        key = tuple([(t.requires_grad, t.dtype, t.shape) for t in tensors] + [values[name] for name in self.integers])
        # Symbolic sizes can't be hashed.
        is_concrete = not torch._C._len_torch_dispatch_stack() and not torch._C._is_tracing()
        if is_concrete and key in self.calls:
            return self.calls[key]

        inputs = tuple(name for name in self.operator.tensors if values[name].requires_grad)
        if not (training := self.trainings.find(inputs, *self.operator.describe(values))):
            return None
        if training not in self.steps:
            self.steps[training] = _Step(self.operator, training)
        if is_concrete:
            if len(self.calls) >= _MOST_CALLS:
                self.calls.clear()
            self.calls[key] = self.steps[training]
        return self.steps[training]

    def record(self, _: Any, args: tuple[Any, ...]) -> Any:
        values = self.operator.by_name(args)
        if not (step := self.find_step(values)):
            with torch.no_grad():
                return self.operator.op(*args)

        # An inout that carries a gradient is an input and an output, which is then copied back.
        old = {name: values[name].clone() for name in step.changed}
        # This runs inside the dispatcher, where `torch.func` has already picked one of its levels.
        is_transformed = torch._C._are_functorch_transforms_active()
        with enable_single_level_autograd_function() if is_transformed else contextlib.nullcontext():
            results = super(torch.autograd.Function, IsaacKernel).apply(step, *(values | old).values())  # type: ignore[misc, unused-ignore]
        count = len(step.outputs)
        for name, new in zip(step.changed, results[count:], strict=True):
            values[name].copy_(new)
        return as_result(results[:count]) if count else None
