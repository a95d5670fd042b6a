"""What users can choose, and what follows from it: how kernels are called and fallbacks are reported."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import isaac
from isaac._kernel import Device, Kernel, compile
from isaac._native import ArgumentError, CompileError, Error
from isaac.torch._sizes import Unsupported
from isaac.torch._source import Program

_MODES = {"default": False, "reduce-overhead": False, "max-autotune": True, "max-autotune-no-cudagraphs": True}
_reported: set[str] = set()


class FallbackWarning(UserWarning):
    """An operator runs in PyTorch, and so ends the kernel around it."""


class _OutOfRange(Error, IndexError, RuntimeError):
    """PyTorch's operators raise either of those for a bad index."""


@functools.lru_cache(maxsize=256)
def kernel_of(source: str, name: str, device: Device | None, extents: tuple[str, ...]) -> Kernel:
    return compile(source, name=name, device=device, dynamic=extents)


@dataclass
class Options:
    device: Device | None = None
    fallback: bool = True
    on_source: Callable[[str], object] | None = None
    tunes: bool = False

    @staticmethod
    def parse(mode: str, options: Mapping[str, Any]) -> "Options":
        if mode not in _MODES:
            raise ArgumentError(f"the mode {mode!r} is none of {', '.join(_MODES)}")
        for name in options.keys() - {"device", "fallback", "on_source"}:
            raise ArgumentError(f"the option {name!r} is none of device, fallback, on_source")
        return Options(**options, tunes=_MODES[mode])

    def report(self, operator: str, reason: Unsupported) -> None:
        message = reason.message(operator)
        if not self.fallback:
            raise CompileError(message)
        if operator not in _reported:
            _reported.add(operator)
            warnings.warn(f"{message}, so it runs in PyTorch", FallbackWarning, stacklevel=1)

    def launcher(self, program: Program) -> Callable[..., None]:
        if self.on_source:
            self.on_source(program.source)
        kernel = kernel_of(
            program.source, program.name, None if program.is_on_gpu else self.device, tuple(program.extents)
        )
        context = isaac.tuning if self.tunes else contextlib.nullcontext

        def launch(inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
            try:
                with context():
                    kernel(*inputs, out=outputs)
            except Error as error:
                if "checked" in str(error) and not isinstance(error, CompileError):
                    raise _OutOfRange(f"an index is out of range: {error}") from None
                raise

        return launch
