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
    Launch,
    Operation,
    Parameter,
    Plan,
    Spec,
    Trial,
    TuneResult,
    TuningRecord,
    gpu_count,
)
from isaac._tuning import tuning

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
    "Launch",
    "Library",
    "Operation",
    "Parameter",
    "Plan",
    "Spec",
    "Trial",
    "TuneResult",
    "TuningRecord",
    "compile",
    "gpu_count",
    "tuning",
]
