"""The kernel object. Its call is native; the methods here take the same arguments as that."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

from isaac import _native
from isaac._native import ArgumentError, Artifact, CheckResult, CompileError, Plan, Spec, Trial, TuneResult

Device: TypeAlias = Literal["cuda", "sim", "cpu"]
Source: TypeAlias = str | os.PathLike[str]
Dynamic: TypeAlias = Iterable[str] | Mapping[str, range | None]
Ranges: TypeAlias = list[tuple[str, int, int, int]]
Names: TypeAlias = str | Iterable[str]

_DERIVED = "<gradient>"


class Kernel(_native.Kernel):
    """A kernel, which compiles itself for each new kind of arguments. `compile` makes one.

    A call returns one output, a tuple of several, or None. Beside the kernel's own parameters it takes
    `out` (one array or a tuple), `schedule` (one of `schedules`) and `stream` (a CUstream's address).
    """

    def __init__(self, source: str, file_name: str, name: str, device: Device | None, dynamic: Ranges) -> None:
        super().__init__(source, file_name, name, device, dynamic)
        self._recipe = source, file_name, name, device, dynamic

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, self._recipe

    def __repr__(self) -> str:
        return f"<isaac.Kernel {self.signature}>"

    def tune(
        self,
        /,
        *args: Any,
        budget: float | None = None,
        exhaustive: bool = False,
        force: bool = False,
        on_trial: Callable[[Trial], object] | None = None,
        **keywords: Any,
    ) -> TuneResult:
        """Searches for up to `budget` seconds; later calls use the winner. The arguments are left untouched."""
        return self._tune(args, keywords, budget, exhaustive, force, on_trial)

    def schedules(self, /, *args: Any, **keywords: Any) -> list[str]:
        """Up to 64 legal schedules, best guess first."""
        return self._schedules(args, keywords)

    def schedule(self, /, *args: Any, **keywords: Any) -> str:
        """The schedule that a call would use: the tuned one, else the best guess."""
        return self._schedule(args, keywords)

    def problem(self, /, *args: Any, **keywords: Any) -> str:
        """What a call would be specialised to, as the option of `isaac-specialize`."""
        return self._problem(args, keywords)

    def output_specs(self, /, *args: Any, **keywords: Any) -> list[Spec]:
        """The outputs that a call would allocate. Compiles nothing."""
        return self._output_specs(args, keywords)

    def workspace_bytes(self, /, *args: Any, **keywords: Any) -> int:
        """The GPU memory that a call would use beside its arguments."""
        return self._workspace_bytes(args, keywords)

    def why_not(self, /, *args: Any, **keywords: Any) -> str | None:
        """Why the kernel can't run these arguments, or None if it can."""
        try:
            return self._why_not(args, keywords)
        except ArgumentError as error:
            return str(error)

    def time(self, /, *args: Any, **keywords: Any) -> float:
        """Microseconds a call, on inputs that have left the L2 cache."""
        return self._time(args, keywords)

    def time_launches(self, /, *args: Any, **keywords: Any) -> list[float]:
        """That time, shared out among the launches of the plan."""
        return self._time_launches(args, keywords)

    def check(self, /, *args: Any, **keywords: Any) -> CheckResult:
        """Compares with the `cpu` device, on scratch outputs. The result is true if they agree."""
        return self._check(args, keywords)

    def plan(self, /, *args: Any, arch: str = "", **keywords: Any) -> Plan:
        """What a call would do on a GPU: its launches, their predicted times, and its workspace."""
        return self._plan(args, keywords, arch)

    def explain(self, /, *args: Any, arch: str = "", **keywords: Any) -> str:
        """The plan as text, with the reasons for it."""
        return self._emit(args, keywords, Artifact.remarks, arch).decode()

    def mlir(self, /, *args: Any, arch: str = "", **keywords: Any) -> str:
        """The IR after the schedule's passes."""
        return self._emit(args, keywords, Artifact.mlir, arch).decode()

    def ptx(self, /, *args: Any, arch: str = "", **keywords: Any) -> str:
        return self._emit(args, keywords, Artifact.ptx, arch).decode()

    def cubin(self, /, *args: Any, arch: str = "", **keywords: Any) -> bytes:
        return self._emit(args, keywords, Artifact.cubin, arch)

    def gradient(self, *inputs: str, of: Names = ()) -> "Kernel":
        """A kernel that also takes `grad_y` for each output `y`, and returns `grad_x` for each of the inputs.

        With no names, those are the floating input tensors. `of` picks the outputs and inouts that bring gradients.
        """
        return self._derived(self._gradient(inputs, _names(of)))

    def split_gradient(
        self, /, *args: Any, inputs: Names = (), of: Names = (), **keywords: Any
    ) -> tuple["Kernel", "Kernel"]:
        """A forward kernel that also returns what is worth saving at these sizes, and a backward one that takes it."""
        forward, backward = self._split_gradient(args, keywords, _names(inputs), _names(of))
        return self._derived(forward), self._derived(backward)

    def _derived(self, source: str) -> "Kernel":
        device, dynamic = self._recipe[3:]
        kernel = Kernel(source, _DERIVED, "", device, [])
        dynamic = [extent for extent in dynamic if extent[0] in kernel.extents]
        return Kernel(source, _DERIVED, "", device, dynamic) if dynamic else kernel

    def _by_name(self, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> dict[str, Any]:
        names = [parameter.name for parameter in self.parameters]
        if len(args) > len(names):
            raise ArgumentError(f"kernel '{self.name}' takes {len(names)} arguments, not {len(args)}")
        positional = dict(zip(names, args, strict=False))
        for name in positional.keys() & keywords.keys():
            raise ArgumentError(f"argument '{name}' is given twice")
        return {**positional, **keywords}


def _names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def read_source(source: Source) -> tuple[str, str]:
    """The text, and the name that error messages give it."""
    if isinstance(source, str):
        return source, "<source>"
    try:
        return Path(source).read_text(encoding="utf-8"), os.fspath(source)
    except UnicodeDecodeError as error:
        raise CompileError(f"{os.fspath(source)}: error: the file is not UTF-8 text: {error}") from None


def _ranges(dynamic: Dynamic) -> Ranges:
    if not isinstance(dynamic, Mapping):
        dynamic = dict.fromkeys([dynamic] if isinstance(dynamic, str) else dynamic)
    ranges = []
    for name, values in dynamic.items():
        if values is None:
            ranges.append((name, 1, 0, 1))
        elif isinstance(values, range) and values and values.step > 0 and values.start % values.step == 0:
            ranges.append((name, values[0], values[-1], values.step))
        else:
            raise ArgumentError(f"dynamic extent '{name}' needs a rising range of multiples of its step, not {values}")
    return ranges


def compile(source: Source, *, name: str | None = None, device: Device | None = None, dynamic: Dynamic = ()) -> Kernel:
    """Parses and checks a kernel. Its code is generated at the first call, when shapes are known.

    Args:
        source: The text, or a `pathlib.Path` to it.
        name: Picks one of several kernels.
        device: Without it, the kernel runs where its arrays are.
        dynamic: Extents to pass at launch, so that a new value seldom compiles anything: their names, or
            a mapping such as `{"M": range(1, 4097)}`.
    """
    return Kernel(*read_source(source), name or "", device, _ranges(dynamic))
