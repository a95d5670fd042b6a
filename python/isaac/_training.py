"""Which derived kernels serve a call that a framework differentiates, and what they take."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from isaac._kernel import Kernel
from isaac._native import Parameter, Spec


def is_tensor(parameter: Parameter) -> bool:
    return parameter.kind not in ("scalar", "const")


def is_floating(element: str) -> bool:
    return element[0] in "fc" or element == "bf16"


def _as_python(extent: str, names: Iterable[str]) -> str:
    """The compiler prints extents with Python's operators, so a framework's symbolic sizes can go through them."""
    return re.sub(r"\b[^\W\d]\w*", lambda word: f"s[{word[0]!r}]" if word[0] in names else word[0], extent)


def evaluate(extent: str, symbols: Mapping[str, Any], least: Any = min, most: Any = max) -> Any:
    if extent in symbols:
        return symbols[extent]
    functions = {"min": least, "max": most, "where": lambda c, a, b: a if c else b}
    return eval(_as_python(extent, symbols), {"__builtins__": {}, "s": symbols, **functions})


def _is_linear_in(node: ast.expr, name: str) -> bool:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult):
        return _is_linear_in(node.left, name) or _is_linear_in(node.right, name)
    return ast.unparse(node) == f"s[{name!r}]"


class Extents:
    """Where the extents and consts of a kernel's call come from."""

    def __init__(self, kernel: Kernel) -> None:
        self._consts = [each.name for each in kernel.parameters if each.kind == "const"]
        #: The extents that no argument's shape gives.
        self.free: list[str] = []
        #: An extent, and the tensor, dimension and formula that it is solved from.
        self._steps: list[tuple[str, str, int, str]] = []
        unknown = dict.fromkeys(kernel.extents)
        shapes = [(each.name, *dimension) for each in kernel.parameters for dimension in enumerate(each.shape)]
        shapes.sort(key=lambda shape: shape[2] not in unknown)
        while count := len(unknown):
            for tensor, dimension, text in shapes:
                found = [word for word in re.findall(r"\w+", text) if word in unknown]
                code = _as_python(text, [*kernel.extents, *self._consts]) if len(found) == 1 else None
                if code and _is_linear_in(ast.parse(code, mode="eval").body, found[0]):
                    self._steps.append((found[0], tensor, dimension, text))
                    del unknown[found[0]]
            if len(unknown) == count:
                self.free.append(next(iter(unknown)))
                del unknown[self.free[-1]]

    def of(self, values: Mapping[str, Any]) -> dict[str, Any]:
        symbols = {name: values[name] for name in self._consts + self.free if name in values}
        for name, tensor, dimension, text in self._steps:
            size = values[tensor].shape[dimension]
            if text != name and name not in values:
                offset = evaluate(text, symbols | {name: 0})
                size = (size - offset) // ((evaluate(text, symbols | {name: 1}) - offset) or 1)
            symbols[name] = values.get(name, size)
        return symbols


def free_types(kernel: Kernel, types: Mapping[str, str]) -> dict[str, str]:
    """Those of the types that no tensor argument of the kernel binds."""
    bound = {each.type for each in filter(is_tensor, kernel.parameters)}
    return {name: types[name] for name in kernel.type_variables if name in types and name not in bound}


def gradient_names(backward: Kernel, results: Sequence[str]) -> list[str]:
    """The parameters that take the results' gradients, whose usual names may have been taken."""
    return [each.name for each in backward.parameters if is_tensor(each)][-len(results) :]


class Training:
    """A forward and a backward kernel, for some inputs of a kernel and some types."""

    def __init__(
        self, forward: Kernel, backward: Kernel, inputs: Sequence[str], results: Sequence[str], types: dict[str, str]
    ) -> None:
        self.forward, self.backward = forward, backward
        self.inputs, self.results, self.types = inputs, results, types
        self.gradients = gradient_names(backward, results)


class Trainings:
    """Those of one kernel. Sizes within a factor of two share a choice of what to save."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._by_call: dict[tuple[Any, ...], Training] = {}
        self._by_source: dict[tuple[Any, ...], Training] = {}

    def find(self, inputs: tuple[str, ...], specs: Mapping[str, Spec], rest: Mapping[str, Any]) -> Training | None:
        """None if there is no floating result. `rest` has the call's other arguments."""
        scalars = {each.name for each in self.kernel.parameters if each.kind == "scalar"}
        shapes = ((spec.type, *_classes(spec.shape)) for spec in specs.values())
        others = (
            _classes([value]) if isinstance(value, int) else value
            for name, value in rest.items()
            if name not in scalars
        )
        key = (inputs, *shapes, *others)
        if key not in self._by_call:
            if not (training := self._derive(inputs, specs, rest)):
                return None
            sources = training.forward.source, training.backward.source, *training.types.values()
            self._by_call[key] = self._by_source.setdefault(sources, training)
        return self._by_call[key]

    def _derive(self, inputs: tuple[str, ...], specs: Mapping[str, Spec], rest: Mapping[str, Any]) -> Training | None:
        kernel, values = self.kernel, {**specs, **rest}
        outputs = list(zip(kernel.outputs, kernel.output_specs(**values), strict=True))
        results = [output.name for output, spec in outputs if is_floating(spec.type)]
        written = [
            each.name for each in kernel.parameters if each.kind == "inout" and is_floating(specs[each.name].type)
        ]
        results += [name for name in written if name in inputs or not results]
        if not results:
            return None
        types = {each.type: specs[each.name].type for each in filter(is_tensor, kernel.parameters)}
        types |= {output.type: spec.type for output, spec in outputs}
        types |= {name: Spec((), rest[name]).type for name in kernel.type_variables if name in rest}
        forward, backward = map(kernel._derived, kernel._split_gradient((), values, inputs, results))
        return Training(forward, backward, inputs, results, types)


def _classes(sizes: Iterable[int]) -> tuple[int, ...]:
    return tuple(size.bit_length() for size in sizes)
