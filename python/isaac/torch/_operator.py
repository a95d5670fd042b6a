"""A kernel in PyTorch's dispatcher: its schema, and its rules for fake tensors, `vmap` and autocast."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from isaac._frameworks import PyTorch
from isaac._kernel import Kernel
from isaac._native import ArgumentError, Spec
from isaac._tracing import as_outputs, as_result
from isaac._training import Extents, evaluate, is_floating, is_tensor
from isaac._types import DTYPE_NAMES, element_name
from isaac.torch._layouts import has_unaligned_rows, padded_rows

#: Each operator's kernel and the types that no input binds, from which the backend fuses it.
KERNELS: dict[Any, tuple[Kernel, dict[str, object]]] = {}

_AUTOCAST_TYPES = (torch.float16, torch.bfloat16, torch.float32)
#: Stands for a size that a trace leaves open, and has no example of.
_TYPICAL_SIZE = 1024


class Operator:
    """It takes the kernel's parameters, and then the extents that no argument's shape gives."""

    def __init__(self, name: str, kernel: Kernel, types: dict[str, Any]) -> None:
        self.name, self.kernel, self.types = name, kernel, types
        self.symbols = Extents(kernel)
        self.parameters, self.extents = kernel.parameters, self.symbols.free
        self.tensors = [each.name for each in self.parameters if is_tensor(each)]
        self.names = [each.name for each in self.parameters] + self.extents
        self.written = [each.name for each in self.parameters if each.kind == "inout"]
        self._defaults = [each.default for each in self.parameters]
        #: The operators of its derived kernels.
        self.parts: dict[str, Operator] = {}
        self.op: Any = torch.library.custom_op(
            name,
            lambda *args: self._launch(list(map(_resolved, args))),
            mutates_args=self.written,
            schema=self._schema(),
        )
        self.op.register_fake(self._fake)
        self.op.register_vmap(self._map)
        if not self.extents:
            KERNELS[self.op._opoverload] = kernel, types

    def by_name(self, args: Sequence[Any]) -> dict[str, Any]:
        # The dispatcher leaves out trailing arguments that have their default values.
        return dict(zip(self.names, (*self._filled(args), *self._defaults[len(args) :]), strict=True))

    def _filled(self, args: Sequence[Any]) -> list[Any]:
        return [self._defaults[i] if arg is None else arg for i, arg in enumerate(args)]

    def run(self, args: Sequence[Any], unseen: int = 0) -> tuple[Any, ...]:
        """Spares the dispatcher where it has nothing to do. So many of the last outputs may then have padded rows."""
        result = self._launch(args, unseen) if _are_plain(args) else self.op(*args)
        return () if result is None else as_outputs(result)

    def _launch(self, args: Sequence[Any], unseen: int = 0) -> Any:
        count = len(self.parameters)
        own, keywords = self._filled(args[:count]), dict(zip(self.extents, args[count:], strict=True), **self.types)
        if unseen:
            device = next(arg.device for arg in own if isinstance(arg, torch.Tensor))
            keywords["out"] = _allocate(self.kernel.output_specs(*own, **keywords), unseen, device)
        return self.kernel(*own, **keywords)

    def describe(self, values: dict[str, Any]) -> tuple[dict[str, Spec], dict[str, Any]]:
        """A call's tensors and its other arguments, with examples in place of what is symbolic."""
        specs = {
            name: Spec(list(map(example, values[name].shape)), element_name(values[name].dtype))
            for name in self.tensors
        }
        return specs, {name: example(value) for name, value in values.items() if name not in specs} | self.types

    def _fake(self, *args: Any) -> Any:
        values, outputs = self.by_name(args), self.kernel.outputs
        tensors, symbols = [values[name] for name in self.tensors], self.symbols.of(values)
        types = {name: name for name in DTYPE_NAMES}
        types |= {each.type: element_name(values[each.name].dtype) for each in filter(is_tensor, self.parameters)}
        types |= {name: Spec((), dtype).type for name, dtype in self.types.items()}
        if any(output.type not in types for output in outputs):
            # The kernel has a default for it, or else says what is missing.
            specs, rest = self.describe(values)
            found = self.kernel.output_specs(**specs, **rest)
            types |= {output.type: spec.type for output, spec in zip(outputs, found, strict=True)}
        results = []
        for output in outputs:
            shape = [evaluate(extent, symbols, torch.sym_min, torch.sym_max) for extent in output.shape]
            order = _order(next((tensor for tensor in tensors if tensor.dim() == len(shape)), None), len(shape))
            dtype = getattr(torch, DTYPE_NAMES[types[output.type]])
            results.append(torch.empty_permuted(shape, order, dtype=dtype, device=tensors[0].device))
        return as_result(results) if results else None

    def on_autograd(self, record: Callable[[Callable[[], Any], tuple[Any, ...]], Any]) -> None:
        """Sends the calls that need gradients to `record`, with a function that does what PyTorch would."""
        framework = PyTorch()

        def register(key: str) -> None:
            usual = torch.library.get_kernel(self.op._opoverload, key)

            def guarded(keys: Any, *args: Any) -> Any:
                # Of itself, an operator drops tangents.
                if torch.autograd.forward_ad._current_level >= 0:
                    framework.refuse_tangents(args)
                if torch.is_grad_enabled() and torch._C._any_requires_grad(*args):
                    return record(lambda: usual.call_boxed(keys, *args), args)
                if _are_plain(args) and not keys.has(torch._C.DispatchKey.Functionalize):
                    return self._launch(args)
                return usual.call_boxed(keys, *args)

            self.op._lib.impl(self.op._name, guarded, key, with_keyset=True)

        for device in ("CPU", "CUDA", "Meta"):
            register("Autograd" + device)

    def follow_autocast(self) -> None:
        lowers = self.kernel._has_products()
        keys = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU).add(torch._C.DispatchKey.AutocastCUDA)

        def register(device: str) -> None:
            def cast(*args: Any) -> Any:
                with torch._C._ExcludeDispatchKeyGuard(keys):
                    return self.op(*self._autocast(args, torch.get_autocast_dtype(device) if lowers else None))

            self.op._lib.impl(self.op._name, cast, "Autocast" + device.upper())

        register("cpu")
        register("cuda")

    def _autocast(self, args: tuple[Any, ...], lower: torch.dtype | None) -> list[Any]:
        """A type variable becomes its inout's type, else `lower`, else the widest of its tensors'."""
        pairs = list(zip(self.parameters, args, strict=False))
        eligible = [(each, arg) for each, arg in pairs if is_tensor(each) and arg.dtype in _AUTOCAST_TYPES]
        wanted = {name: getattr(torch, dtype) for name, dtype in DTYPE_NAMES.items() if is_floating(name)}
        for variable in self.kernel.type_variables:
            wanted.pop(variable, None)
            for each, arg in eligible:
                if each.type == variable:
                    wanted[variable] = lower or torch.promote_types(arg.dtype, wanted.get(variable, arg.dtype))
        wanted |= {each.type: arg.dtype for each, arg in eligible if each.kind == "inout"}
        cast = {
            each.name: arg.to(wanted[each.type]) for each, arg in eligible if wanted.get(each.type) in _AUTOCAST_TYPES
        }
        return [
            cast.get(name, arg) if name not in self.written else arg
            for name, arg in zip(self.names, args, strict=False)
        ]

    def _map(self, info: Any, dims: tuple[int | None, ...], *args: Any) -> tuple[Any, Any]:
        """One call for each item of the batch."""
        for name, dim in zip(self.names, dims, strict=False):
            if name in self.written and dim is None:
                raise ArgumentError(f"'{name}' is inout, so vmap must map it too")
        if not info.batch_size:
            items = [arg if dim is None else arg.sum(dim, dtype=arg.dtype) for arg, dim in zip(args, dims, strict=True)]
            outputs = [output.expand(0, *output.shape) for output in self.run(items)]
        else:
            calls = [
                self.run([arg if dim is None else arg.select(dim, i) for arg, dim in zip(args, dims, strict=True)])
                for i in range(info.batch_size)
            ]
            outputs = [torch.stack(parts) for parts in zip(*calls, strict=True)]
        return (as_result(outputs), as_result([0] * len(outputs))) if outputs else (None, None)

    def _schema(self) -> str:
        declarations = [f"SymInt {name}" for name in self.extents]
        may_default = not declarations
        for i, parameter in reversed(list(enumerate(self.parameters))):
            kinds = {"input": "Tensor", "inout": f"Tensor(a{i}!)", "scalar": "Scalar", "const": "SymInt"}
            # A schema has defaults only at its end, and spells only finite, real ones. None stands for another.
            may_default &= parameter.default is not None
            is_spelt = isinstance(parameter.default, int | float) and abs(parameter.default) < float("inf")
            mark, default = (
                ("", "") if not may_default else ("", f"={parameter.default}") if is_spelt else ("?", "=None")
            )
            declarations.insert(0, f"{kinds[parameter.kind]}{mark} {parameter.name}{default}")
        results = ", ".join("Tensor" for _ in self.kernel.outputs)
        return f"({', '.join(declarations)}) -> {results if len(self.kernel.outputs) == 1 else f'({results})'}"


def _allocate(specs: Sequence[Spec], unseen: int, device: torch.device) -> tuple[Any, ...]:
    outputs = []
    for number, spec in enumerate(specs, -len(specs)):
        dtype = getattr(torch, DTYPE_NAMES[spec.type])
        if number >= -unseen and has_unaligned_rows(spec.shape, dtype) and spec.strides[-1] == 1:
            outputs.append(padded_rows(spec.shape, dtype, device))
        else:
            outputs.append(torch.empty_strided(spec.shape, spec.strides, dtype=dtype, device=device))
    return tuple(outputs)


def _are_plain(args: Sequence[Any]) -> bool:
    """Whether nothing records, traces or transforms a call on these."""
    state = torch._C
    if state._len_torch_dispatch_stack() or state._are_functorch_transforms_active() or state._is_tracing():
        return False
    if state._len_torch_function_stack() and not _only_sets_device():
        return False
    if torch.is_grad_enabled() and state._any_requires_grad(*args):
        return False
    return all(
        type(arg) in (torch.Tensor, torch.nn.Parameter)
        and state._has_storage(arg)
        and not (arg.is_meta or arg.is_conj() or arg.is_neg())
        for arg in args
        if isinstance(arg, torch.Tensor)
    )


def _only_sets_device() -> bool:
    modes = torch.overrides._get_current_function_mode_stack()  # type: ignore[no-untyped-call, unused-ignore]
    return all(type(mode).__name__ == "DeviceContext" for mode in modes)


def _resolved(value: Any) -> Any:
    return value.detach().resolve_conj().resolve_neg() if isinstance(value, torch.Tensor) else value


def example(size: Any) -> Any:
    """The number that a symbolic one was traced with."""
    if isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool):
        return _TYPICAL_SIZE if size.node.hint is None else size.node.hint
    return int(size) if isinstance(size, torch.Tensor) else size


def _order(first: Any, rank: int) -> tuple[int, ...]:
    """The order in memory that a call gives an output, after the first input of its rank."""
    is_image = rank in (4, 5) and first is not None
    if is_image and first.stride(1) == 1 and first.shape[1] > 1 and any(size > 1 for size in first.shape[2:]):
        return (0, *range(2, rank), 1)
    return tuple(range(rank))
