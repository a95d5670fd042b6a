"""The language's element types, and the frameworks' names for them."""

import functools
import importlib
from typing import Any

import numpy as np

from isaac._native import ArgumentError

DTYPE_NAMES = {
    "bool": "bool",
    "i8": "int8",
    "u8": "uint8",
    "i16": "int16",
    "u16": "uint16",
    "i32": "int32",
    "u32": "uint32",
    "i64": "int64",
    "u64": "uint64",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}
_ELEMENT_NAMES = {dtype: element for element, dtype in DTYPE_NAMES.items()}
NOT_IN_NUMPY = ("f8e4m3", "f8e5m2", "bf16")


def element_name(dtype: Any) -> str:
    """The language's name for any framework's dtype."""
    name = getattr(dtype, "name", None) or getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    if name not in _ELEMENT_NAMES:
        raise ArgumentError(f"{name} is none of the element types: {' '.join(DTYPE_NAMES)}")
    return _ELEMENT_NAMES[name]


@functools.cache
def numpy_dtype(element: str) -> np.dtype[Any]:
    if element in NOT_IN_NUMPY:
        importlib.import_module("ml_dtypes")
    return np.dtype(DTYPE_NAMES[element])
