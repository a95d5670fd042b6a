"""Run as a script, in a process of its own: prints the milliseconds to a first result, stage by stage.

It calls the driver itself, because importing PyTorch would take longer than all the rest.
"""

import ctypes
import importlib
import itertools
import time

SIZE = 256


def main() -> None:
    cuda, context, memory = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    matrix_bytes = 2 * SIZE * SIZE
    if (
        cuda.cuInit(0)
        or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        or cuda.cuCtxPushCurrent_v2(context)
        or cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(3 * matrix_bytes))
        or not memory.value
    ):
        raise SystemExit("can't create a CUDA context")
    importlib.import_module("numpy")

    times = [time.perf_counter()]
    import isaac

    times.append(time.perf_counter())
    gemm = isaac.compile("""
        kernel gemm<T>(a: T[M, K], b: T[N, K]) -> (c: T[M, N]) { c[m, n] = sum(a[m, k] * b[n, k] for k) }
    """)
    times.append(time.perf_counter())
    a, b, c = (isaac.Spec((SIZE, SIZE), "bf16")._on_gpu(0, memory.value + i * matrix_bytes) for i in range(3))
    gemm(a, b, out=c)
    if cuda.cuStreamSynchronize(None):
        raise SystemExit("the kernel failed")
    times.append(time.perf_counter())
    print(gemm.variants_compiled, *(1e3 * (end - start) for start, end in itertools.pairwise(times)))


if __name__ == "__main__":
    main()
