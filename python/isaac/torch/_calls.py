"""Operators from `custom_op`, as calls of their kernels, which the compiler fuses with what is around them."""

import functools
import hashlib
import re
from collections.abc import Callable
from typing import Any

import sympy

from isaac._kernel import Kernel
from isaac._native import Spec
from isaac.torch._operator import KERNELS
from isaac.torch._sizes import Unsupported
from isaac.torch._source import Source
from isaac.torch._values import Tensor, stored

_COMMENT = re.compile(r"#[^\r\n]*|\ufeff")
_DEFINITION = re.compile(r"\b(?:kernel|fn)\s+(\w+)\s*[<(]")


@functools.cache
def _renamed(source: str) -> tuple[str, str]:
    """The source, with a suffix that keeps its kernels and functions apart from any other's; and that suffix."""
    source, suffix = _COMMENT.sub("", source), "_x" + hashlib.sha256(source.encode()).hexdigest()[:8]
    defined = set(_DEFINITION.findall(source))
    # Only calls and definitions change, so that a tensor or a keyword may have the same name.
    calls = re.compile(r"\b\w+(?=\s*\(|\s*<[\w\s,]*>\s*\()")
    return calls.sub(lambda name: name[0] + suffix * (name[0] in defined), source).strip() + "\n\n", suffix


@functools.cache
def translation(target: Any) -> Callable[..., Any] | None:
    return functools.partial(_call, *KERNELS[target]) if target in KERNELS else None


def _call(kernel: Kernel, types: dict[str, object], k: Source, *arguments: Any) -> list[Tensor]:
    source, suffix = _renamed(kernel._recipe[0])
    words = []
    for parameter, given in zip(kernel.parameters, arguments, strict=True):
        value: Any = parameter.default if given is None else given
        if parameter.kind == "input":
            words.append(k.whole(value))
        elif isinstance(value, Tensor):
            words.append(value())
        elif isinstance(value, sympy.Expr | complex):
            raise Unsupported(f"the argument {value}")
        else:
            words.append(repr(value).lower())
    words += [f"{name}={Spec((), dtype).type}" for name, dtype in types.items()]
    names = [k.name(output.name) for output in kernel.outputs]
    k.callees[source] = None
    k.add(names, f"let {', '.join(names)} = {kernel.name}{suffix}({', '.join(words)})")
    results = zip(names, k.operation.results, strict=True)
    return [stored(name, [(size,) for size in shape], dtype) for name, (shape, dtype) in results]
