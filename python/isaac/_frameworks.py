"""What differs between array frameworks: exporting an array, allocating one, and the current stream.

The native module asks `framework_of` once for each type. No framework is imported before one of its arrays is seen.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from isaac._native import ArgumentError, Error, Spec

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
_NOT_IN_NUMPY = ("f8e4m3", "f8e5m2", "bf16")


def element_name(dtype: Any) -> str:
    """The language's name for any framework's dtype."""
    name = getattr(dtype, "name", None) or getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    if name not in _ELEMENT_NAMES:
        raise ArgumentError(f"{name} is none of the element types: {' '.join(DTYPE_NAMES)}")
    return _ELEMENT_NAMES[name]


@functools.cache
def numpy_dtype(element: str) -> np.dtype[Any]:
    if element in _NOT_IN_NUMPY:
        importlib.import_module("ml_dtypes")
    return np.dtype(DTYPE_NAMES[element])


def _capsule(array: Any) -> Any:
    try:
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:  # The producer is older than DLPack 1.0.
        return array.__dlpack__()


class Framework:
    """Any array that has `__dlpack__`."""

    writable = True
    #: DLPack's C exchange API, which then stands in for `export` and `stream`.
    exchange_api: object = None
    #: Takes over the whole call, as `delegate(kernel, *args, **keywords)`.
    delegate: Callable[..., Any] | None = None
    #: Is told of a tuple of arrays that a kernel wrote in place.
    mark_written: Callable[[Any], object] | None = None
    #: Only PyTorch has it: whether operations are being recorded for differentiation.
    records_gradients: Callable[[], bool] | None = None

    def export(self, array: Any) -> tuple[Any, str | None]:
        """A DLPack capsule (or a Spec with an address), and the element type if the capsule's only stands in for it."""
        return _capsule(array), None

    def stream(self, gpu: int) -> int | None:
        """With None, the kernel runs on the default stream and the call waits for it."""
        return None

    def empty(self, shape: tuple[int, ...], element: str, gpu: int | None, like: Any) -> Any:
        if not hasattr(like, "__array_namespace__"):
            raise Error(f"can't allocate an output of type {type(like).__name__}; pass out=")
        namespace = like.__array_namespace__()
        return namespace.empty(shape, dtype=getattr(namespace, DTYPE_NAMES[element]), device=like.device)


class NumPy(Framework):
    def export(self, array: Any) -> tuple[Any, str | None]:
        if isinstance(array, np.ma.MaskedArray):
            raise ArgumentError("a kernel would ignore its mask; pass array.filled(value)")
        if isinstance(array, np.generic):
            array = np.broadcast_to(array, ())
        element = element_name(array.dtype)
        if element in _NOT_IN_NUMPY:
            array = array.view(np.uint8 if array.itemsize == 1 else np.float16)
        return _capsule(array), element

    def empty(self, shape: tuple[int, ...], element: str, gpu: int | None, like: Any) -> Any:
        return np.empty(shape, numpy_dtype(element))


class PyTorch(Framework):
    def __init__(self) -> None:
        self.torch = torch = sys.modules["torch"]
        self.exchange_api = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        # The public function only wraps the native one, at several times its cost.
        self.mark_written = getattr(torch._C, "_increment_version", torch.autograd.graph.increment_version)
        self.records_gradients = torch.is_grad_enabled
        self.dtypes = {element: getattr(torch, name) for element, name in DTYPE_NAMES.items()}

    def export(self, array: Any) -> tuple[Any, str | None]:
        # Before the exchange API, PyTorch's DLPack had no 8-bit floats.
        stand_in = array.detach().view(self.torch.uint8) if array.itemsize == 1 else array.detach()
        return self.torch.utils.dlpack.to_dlpack(stand_in), element_name(array.dtype)

    def stream(self, gpu: int) -> int | None:
        return int(self.torch.cuda.current_stream(gpu).cuda_stream)

    def empty(self, shape: tuple[int, ...], element: str, gpu: int | None, like: Any) -> Any:
        return self.torch.empty(shape, dtype=self.dtypes[element], device=like.device)


class CuPy(Framework):
    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]

    def export(self, array: Any) -> tuple[Any, str | None]:
        # CuPy's DLPack has had negative strides come out as huge positive ones.
        if any(stride % array.itemsize for stride in array.strides):
            raise ArgumentError("its strides are no multiples of its element's size")
        strides = [stride // array.itemsize for stride in array.strides]
        return Spec(array.shape, array.dtype, strides)._on_gpu(array.device.id, array.data.ptr), None

    def stream(self, gpu: int) -> int | None:
        return int(self.cupy.cuda.get_current_stream(gpu).ptr)

    def empty(self, shape: tuple[int, ...], element: str, gpu: int | None, like: Any) -> Any:
        with like.device:
            return self.cupy.empty(shape, numpy_dtype(element))


class Jax(Framework):
    """Only XLA may fill a JAX array, so calls go through it. Tuning and the like just read."""

    writable = False

    def __init__(self) -> None:
        self.delegate = importlib.import_module("isaac.jax").call


class TensorFlow(Framework):
    """Eager tensors."""

    writable = False

    def __init__(self) -> None:
        self.tf = sys.modules["tensorflow"]

    def export(self, array: Any) -> tuple[Any, str | None]:
        return self.tf.experimental.dlpack.to_dlpack(self.tf.convert_to_tensor(array)), None

    def empty(self, shape: tuple[int, ...], element: str, gpu: int | None, like: Any) -> Any:
        with self.tf.device("CPU:0" if gpu is None else like.device):
            return self.tf.raw_ops.Empty(shape=shape, dtype=self.tf.as_dtype(DTYPE_NAMES[element]))


class TensorFlowGraph(TensorFlow):
    """Variables, and the tensors of a `tf.function` that is being traced."""

    def __init__(self) -> None:
        super().__init__()
        self.delegate = importlib.import_module("isaac.tensorflow").call


_KNOWN: list[tuple[str, str, Callable[[], Framework]]] = [
    ("numpy", "ndarray", NumPy),
    ("numpy", "generic", NumPy),
    ("torch", "Tensor", PyTorch),
    ("cupy", "ndarray", CuPy),
    ("jax", "Array", Jax),
    ("jax", "core.Tracer", Jax),
    ("tensorflow", "__internal__.EagerTensor", TensorFlow),
    ("tensorflow", "Tensor", TensorFlowGraph),
    ("tensorflow", "Variable", TensorFlowGraph),
]


@functools.cache
def _instance(framework: Callable[[], Framework]) -> Framework:
    return framework()


def framework_of(array_type: type) -> Framework | None:
    if array_type in (bool, int, float, complex, str, tuple, list):
        return None
    for package, path, framework in _KNOWN:
        base: Any = sys.modules.get(package)
        if base and issubclass(array_type, functools.reduce(getattr, path.split("."), base)):
            return _instance(framework)
    return _instance(Framework) if hasattr(array_type, "__dlpack__") else None
