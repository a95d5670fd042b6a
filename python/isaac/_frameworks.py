"""What differs between array frameworks: exporting an array, allocating one, and the current stream.

The native module asks `framework_of` once for each type. No framework is imported before one of its arrays is seen.
"""

import ctypes
import functools
import importlib
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from isaac._native import ArgumentError, Error, Spec
from isaac._types import DTYPE_NAMES, NOT_IN_NUMPY, element_name, numpy_dtype


def _capsule(array: Any) -> Any:
    try:
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:  # The producer is older than DLPack 1.0.
        return array.__dlpack__()


class Framework:
    """Any array that has `__dlpack__`."""

    writable = True
    #: If so, the native module also checks what DLPack leaves out.
    is_pytorch = False
    #: DLPack's C exchange API, which then stands in for `export` and `stream`.
    exchange_api: object = None
    #: Takes over the whole call, as `delegate(kernel, *args, **keywords)`.
    delegate: Callable[..., Any] | None = None
    #: Stands in for `empty` and `empty_channels_last`, as `empty_strided(shape, strides, element, gpu)`.
    empty_strided: Callable[[tuple[int, ...], tuple[int, ...], str, int | None], Any] | None = None

    def number(self, array: Any) -> Any:
        """The value of an array that stands for a scalar."""
        return array.item()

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

    def empty_channels_last(self, shape: tuple[int, ...], element: str, gpu: int | None, like: Any) -> Any:
        dense = self.empty((shape[0], *shape[2:], shape[1]), element, gpu, like)
        return self.permute(dense, (0, len(shape) - 1, *range(1, len(shape) - 1)))

    def permute(self, array: Any, axes: tuple[int, ...]) -> Any:
        return array.__array_namespace__().permute_dims(array, axes)

    def workspace(self, size: int, gpu: int, like: Any, stream: int | None) -> Any:
        """An array of bytes that may be dropped once the call is enqueued, or None for ISAAC's own memory.

        `stream` is None for the framework's current one.
        """
        return None


class NumPy(Framework):
    def export(self, array: Any) -> tuple[Any, str | None]:
        if isinstance(array, np.ma.MaskedArray):
            raise ArgumentError("a kernel would ignore its mask; pass array.filled(value)")
        if isinstance(array, np.generic):
            array = np.broadcast_to(array, ())
        element = element_name(array.dtype)
        if element in NOT_IN_NUMPY:
            array = array.view(np.uint8 if array.itemsize == 1 else np.float16)
        return _capsule(array), element

    def empty(self, shape: tuple[int, ...], element: str, gpu: int | None, like: Any) -> Any:
        return np.empty(shape, numpy_dtype(element))


class PyTorch(Framework):
    is_pytorch = True

    def __init__(self) -> None:
        self.torch = torch = sys.modules["torch"]
        self.exchange_api = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        self.forward_ad = torch.autograd.forward_ad
        self.dtypes = {element: getattr(torch, name) for element, name in DTYPE_NAMES.items()}
        self.empty_strided = self._empty_strided = self._make_allocator()
        self.library = ctypes.CDLL(torch._C.__file__)

    def address_of(self, symbol: str) -> int:
        """Of a function in PyTorch's libraries, or 0."""
        return ctypes.cast(getattr(self.library, symbol, 0), ctypes.c_void_p).value or 0

    def loses_gradient(self, tensor: Any) -> bool:
        return bool(tensor.requires_grad and self.torch.is_grad_enabled())

    def mark_written(self, tensor: Any) -> None:
        self.torch.autograd.graph.increment_version(tensor)

    def check_call(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """Raises if PyTorch would miss the effect of a kernel on these arguments."""
        state = self.torch._C
        has_modes = state._len_torch_dispatch_stack() or state._len_torch_function_stack()
        if state._is_tracing() or (has_modes and self._is_making_graph()):
            raise Error("a trace would leave out a bare call of a kernel; use isaac.torch.custom_op")
        if self.forward_ad._current_level >= 0:
            self.refuse_tangents(self.torch.utils._pytree.tree_leaves((args, keywords)))

    def _make_allocator(self) -> Callable[[tuple[int, ...], tuple[int, ...], str, int | None], Any]:
        # Inductor's allocators take a quarter of the time of torch.empty, but know only the current GPU.
        torch, dtypes, guards = self.torch, self.dtypes, self.torch._C._dynamo.guards
        on_host, on_current_gpu = guards._empty_strided_cpu, guards._empty_strided_cuda

        def empty_strided(shape: tuple[int, ...], strides: tuple[int, ...], element: str, gpu: int | None) -> Any:
            if gpu is None:
                return on_host(shape, strides, dtypes[element])
            if gpu == torch._C._cuda_getDevice():
                return on_current_gpu(shape, strides, dtypes[element])
            return torch.empty_strided(shape, strides, dtype=dtypes[element], device=f"cuda:{gpu}")

        return empty_strided

    def _is_making_graph(self) -> bool:
        tracer = sys.modules.get("torch.fx.experimental.proxy_tensor")
        return tracer is not None and tracer.get_proxy_mode() is not None

    def refuse_tangents(self, values: Iterable[Any]) -> None:
        for value in values:
            if isinstance(value, self.torch.Tensor) and self.forward_ad.unpack_dual(value).tangent is not None:
                raise ArgumentError("an argument has a tangent, but kernels have no forward-mode derivatives")

    def number(self, array: Any) -> Any:
        if self.loses_gradient(array):
            raise ArgumentError("it requires a gradient, which a scalar can't have; declare it as a tensor of rank 0")
        self.check_call((array,), {})
        return array.item()

    def export(self, array: Any) -> tuple[Any, str | None]:
        # Before the exchange API, PyTorch's DLPack had no 8-bit floats.
        stand_in = array.detach().view(self.torch.uint8) if array.itemsize == 1 else array.detach()
        return self.torch.utils.dlpack.to_dlpack(stand_in), element_name(array.dtype)

    def stream(self, gpu: int) -> int | None:
        return int(self.torch.cuda.current_stream(gpu).cuda_stream)

    def workspace(self, size: int, gpu: int, like: Any, stream: int | None) -> Any:
        # A block is reused only on the stream that allocated it, and a graph's blocks only within that graph.
        if stream is None:
            return self._empty_strided((size,), (1,), "u8", gpu)
        cuda = self.torch.cuda
        with cuda.stream(cuda.ExternalStream(stream, gpu) if stream else cuda.default_stream(gpu)):
            return self._empty_strided((size,), (1,), "u8", gpu)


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

    def permute(self, array: Any, axes: tuple[int, ...]) -> Any:
        return array.transpose(axes)

    def workspace(self, size: int, gpu: int, like: Any, stream: int | None) -> Any:
        # CuPy's pool serves its current stream, and would hand out again what a captured graph still uses.
        if stream is not None or self.cupy.cuda.get_current_stream(gpu).is_capturing():
            return None
        return self.empty((size,), "u8", gpu, like)


class Jax(Framework):
    """Only XLA may fill a JAX array, so calls go through it. Tuning and the like just read."""

    writable = False

    def __init__(self) -> None:
        self.delegate = importlib.import_module("isaac.jax").call


class Untaped:
    """One of TensorFlow's eager tensors, in a call that TensorFlow needn't know of."""

    def __init__(self, tensor: Any) -> None:
        self.tensor, self.device = tensor, tensor.device


class TensorFlowUntaped(Framework):
    writable = False

    def __init__(self) -> None:
        self.tf = sys.modules["tensorflow"]

    def export(self, array: Any) -> tuple[Any, str | None]:
        tensor = array.tensor if isinstance(array, Untaped) else array
        return self.tf.experimental.dlpack.to_dlpack(self.tf.convert_to_tensor(tensor)), None

    def empty(self, shape: tuple[int, ...], element: str, gpu: int | None, like: Any) -> Any:
        with self.tf.device("CPU:0" if gpu is None else like.device):
            return self.tf.raw_ops.Empty(shape=shape, dtype=self.tf.as_dtype(DTYPE_NAMES[element]))

    def workspace(self, size: int, gpu: int, like: Any, stream: int | None) -> Any:
        # Only a call on the default stream is waited for.
        return self.empty((size,), "u8", gpu, like) if stream is None else None


class TensorFlow(TensorFlowUntaped):
    """A tape or a `tf.function` may be recording, so calls go through TensorFlow. Tuning and the like just read."""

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
    ("tensorflow", "Tensor", TensorFlow),
    ("tensorflow", "Variable", TensorFlow),
    (__name__, "Untaped", TensorFlowUntaped),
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
