import enum
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

_Args: TypeAlias = tuple[Any, ...]
_Keywords: TypeAlias = dict[str, Any]

version: str

class Error(Exception): ...
class CompileError(Error): ...
class ArgumentError(Error): ...
class DriverError(Error): ...

def gpu_count() -> int: ...
def set_adapters(framework_of: Callable[[type], object], element_name: Callable[[Any], str], /) -> None: ...

class Spec:
    def __init__(self, shape: Sequence[int], type: object, strides: Sequence[int] | None = None) -> None: ...
    shape: tuple[int, ...]
    type: str
    strides: tuple[int, ...]
    def _on_gpu(self, gpu: int, address: int, /) -> Spec: ...

class Parameter:
    name: str
    kind: Literal["input", "inout", "scalar", "const", "output"]
    type: str
    shape: list[str]
    default: complex | None

class CheckResult:
    def __bool__(self) -> bool: ...
    passed: bool
    relative_error: float
    compared: int
    elements: int
    message: str

class Launch:
    statements: list[str]
    operations: float
    bytes: float
    microseconds: float
    tensor_cores: str | None

class Plan:
    schedule: str
    launches: list[Launch]
    microseconds: float
    workspace_bytes: int

class Trial:
    schedule: str
    status: str
    predicted_microseconds: float
    microseconds: float
    compile_seconds: float
    registers: int
    spilled_bytes: int
    message: str

class TuneResult:
    problem: str
    schedule: str
    microseconds: float
    trials: list[Trial]

class Tuning:
    def begin(self) -> None: ...
    def end(self) -> None: ...

class TuningRecord:
    kernel: str
    gpu: str
    problem: str
    schedule: str
    microseconds: float

class Cache:
    def __init__(self, directory: str | os.PathLike[str] | None = None) -> None: ...
    def results(self) -> list[TuningRecord]: ...
    def export(self) -> str: ...
    def merge(self, exported: str) -> int: ...
    def clear_binaries(self) -> None: ...
    def clear_results(self) -> None: ...

class Artifact(enum.Enum):
    mlir = 0
    ptx = 1
    cubin = 2
    remarks = 3

class Kernel:
    def __init__(
        self, source: str, file_name: str, name: str, device: str | None, dynamic: Sequence[tuple[str, int, int, int]]
    ) -> None: ...
    def __call__(self, /, *args: Any, **keywords: Any) -> Any: ...
    name: str
    parameters: list[Parameter]
    outputs: list[Parameter]
    type_variables: list[str]
    extents: list[str]
    signature: str
    variants_compiled: int
    variants_loaded: int
    source: str
    def _has_products(self) -> bool: ...
    def _gradient(self, inputs: Sequence[str], results: Sequence[str], /) -> str: ...
    def _split_gradient(
        self, args: _Args, keywords: _Keywords, inputs: Sequence[str], results: Sequence[str], /
    ) -> list[str]: ...
    def _output_specs(self, args: _Args, keywords: _Keywords, /) -> list[Spec]: ...
    def _problem(self, args: _Args, keywords: _Keywords, /) -> str: ...
    def _schedules(self, args: _Args, keywords: _Keywords, /) -> list[str]: ...
    def _schedule(self, args: _Args, keywords: _Keywords, /) -> str: ...
    def _workspace_bytes(self, args: _Args, keywords: _Keywords, /) -> int: ...
    def _why_not(self, args: _Args, keywords: _Keywords, /) -> str | None: ...
    def _time(self, args: _Args, keywords: _Keywords, /) -> float: ...
    def _time_launches(self, args: _Args, keywords: _Keywords, /) -> list[float]: ...
    def _plan(self, args: _Args, keywords: _Keywords, arch: str, /) -> Plan: ...
    def _check(self, args: _Args, keywords: _Keywords, /) -> CheckResult: ...
    def _archive(self, args: _Args, keywords: _Keywords, file: os.PathLike[str], arch: str, /) -> None: ...
    def _emit(self, args: _Args, keywords: _Keywords, artifact: Artifact, arch: str, /) -> bytes: ...
    def _tune(
        self,
        args: _Args,
        keywords: _Keywords,
        budget: float | None,
        exhaustive: bool,
        force: bool,
        on_trial: Callable[[Trial], object] | None,
    ) -> TuneResult: ...

class Operation:
    name: str
    description: str
    file_name: str
    source: str

class Library:
    def operations(self) -> list[Operation]: ...
    def append(self, source: str, file_name: str, /) -> None: ...
