"""ISAAC compiles kernels, written in index notation, for NVIDIA GPUs."""

from isaac import _frameworks, _native, _types
from isaac._kernel import Kernel, compile
from isaac._library import Library
from isaac._native import (
    ArgumentError,
    Cache,
    CheckResult,
    CompileError,
    DriverError,
    Error,
    Operation,
    Parameter,
    Spec,
    Trial,
    TuneResult,
    TuningRecord,
    gpu_count,
)

__version__ = _native.version

_native.set_adapters(_frameworks.framework_of, _types.element_name)

__all__ = [
    "ArgumentError",
    "Cache",
    "CheckResult",
    "CompileError",
    "DriverError",
    "Error",
    "Kernel",
    "Library",
    "Operation",
    "Parameter",
    "Spec",
    "Trial",
    "TuneResult",
    "TuningRecord",
    "compile",
    "gpu_count",
]
