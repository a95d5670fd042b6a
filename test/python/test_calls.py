"""How Python's values become a call's arguments."""

import array
import contextlib
import gc
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import isaac
import numpy as np
import pytest
from reference import TYPES, assert_matches, sample

AFFINE = """kernel affine<T>(x: T[N], gain: f32 = 1, const step = 1) -> (y: T[(N + step - 1) // step]) {
  y[i] = gain * x[i * step]
}"""
PAIR = "kernel pair(x: f32[N]) -> (low: f32[], high: f32[]) { low = min(x[i] for i); high = max(x[i] for i) }"
X = np.arange(6, dtype=np.float32)


@pytest.fixture
def affine():
    return isaac.compile(AFFINE)


def test_parameters_go_by_position_or_keyword(affine):
    assert_matches(affine(X), X)
    assert_matches(affine(X, 2, 3), [0, 6.0])
    assert_matches(affine(step=np.int32(2), gain=np.float16(0.5), x=X), [0, 1, 2.0])


def test_a_new_scalar_compiles_nothing(affine):
    for gain in (1, 2.5, -3):
        assert_matches(affine(X, gain), X * gain)
    assert affine.variants_compiled == 1


def test_calls_leave_nothing_behind(affine):
    out = np.empty_like(X)

    def call_many():
        for _ in range(1000):
            affine(X, gain=2, out=out)
            affine(X)
            with contextlib.suppress(isaac.ArgumentError):
                affine(X, out=(X, out))
        gc.collect()
        return sys.getallocatedblocks(), sys.getrefcount(X), sys.getrefcount(out), sys.getrefcount(affine)

    before, after = call_many(), call_many()
    assert after[0] < before[0] + 100 and after[1:] == before[1:]


def test_a_kernel_that_was_never_initialised_is_refused():
    with pytest.raises(isaac.Error, match="__init__"):
        isaac.Kernel.__new__(isaac.Kernel)(X)


@pytest.mark.parametrize("spelling", ["bf16", TYPES["bf16"], np.dtype(TYPES["bf16"])])
def test_type_variable_by_keyword(spelling):
    iota = isaac.compile("kernel iota<U>(const n) -> (y: U[n]) { y[i] = U(i) }")
    assert_matches(iota(4, U=spelling), [0, 1, 2, 3.0], "bf16")


def test_several_outputs():
    pair = isaac.compile(PAIR)
    assert pair(X) == (0, 5)
    out = np.empty((), np.float32), np.empty((), np.float32)
    assert pair(X + 1, out=out) is out
    assert out == (1, 6)


def test_parameters_may_have_the_names_of_options():
    kernel = isaac.compile("kernel f(out: f32[N], stream: f32) -> (y: f32[N]) { y[i] = out[i] + stream }")
    assert_matches(kernel(out=X, stream=2), X + 2)


@pytest.mark.parametrize(
    "args, keywords, message",
    [
        ((), {}, "'x'"),
        ((X, 1, 1, X), {}, "takes 3 arguments"),
        ((X,), {"x": X}, "'x'"),
        ((X,), {"gian": 1}, "no parameter 'gian'"),
        (([1.0],), {}, "'x': expected an array, not list"),
        ((array.array("f"),), {}, "'x': expected an array"),
        ((X.astype(np.longdouble),), {}, "'x': float128 is none of the element types"),
        ((X.astype(">f4"),), {}, "'x'.*byte order"),
        ((np.zeros(4, "f4,i1")["f0"],), {}, "'x'.*multiple of itemsize"),
        ((np.zeros(17, np.uint8)[1:].view(np.float32),), {}, "'x'.*multiple of 4"),
        ((np.ma.masked_less(X, 2),), {}, "'x'.*mask"),
        ((np.zeros((1,) * 17, np.float32),), {}, "'x'"),
        ((X, "2"), {}, "'gain': expected a number, not str"),
        ((X, 1j), {}, "'gain'"),
        ((X, 1, 1.5), {}, "'step'"),
        ((X, 1, 2**70), {}, "'step'"),
        ((X,), {"T": "f33"}, "'T': f33 is none"),
        ((X,), {"out": (X, X)}, "'out' holds 2 arrays"),
        ((X,), {"out": np.broadcast_to(X + 1, 6)}, "'y'.*read-only"),
        ((X,), {"out": np.empty(5, np.float32)}, "'y'"),
        ((X,), {"schedule": 3}, "'schedule'"),
        ((X,), {"stream": "main"}, "'stream'"),
        ((isaac.Spec((6,), "f32"),), {}, "'x'"),
    ],
)
def test_refusals_name_the_argument(affine, args, keywords, message):
    with pytest.raises(isaac.ArgumentError, match=message):
        affine(*args, **keywords)


@pytest.mark.parametrize(
    "keywords, message",
    [({"device": "gpu"}, "gpu"), ({"name": "third"}, "third"), ({"name": "pair", "dynamic": ["Z"]}, "Z"), ({}, "pair")],
)
def test_refusals_of_compile(keywords, message):
    with pytest.raises(isaac.Error, match=message):
        isaac.compile(AFFINE + "\n" + PAIR, **keywords)


def test_any_dlpack_producer(affine):
    class Foreign:
        def __init__(self, values):
            self.values = values

        def __dlpack__(self):
            return self.values.__dlpack__()

    y = np.zeros(6, np.float32)
    affine(Foreign(X), 2, out=Foreign(y))
    assert_matches(y, 2 * X)
    with pytest.raises(isaac.Error, match="pass out="):
        affine(Foreign(X))


def test_calls_hold_no_reference(affine):
    x, y = X.copy(), X.copy()
    before = sys.getrefcount(x), sys.getrefcount(y)
    affine(x, out=[y])
    with pytest.raises(isaac.ArgumentError):
        affine(x, "wrong", out=y)
    assert (sys.getrefcount(x), sys.getrefcount(y)) == before
    assert sys.getrefcount(affine(x)) == sys.getrefcount(X + 1)


def test_other_threads_run_while_it_compiles():
    kernel, ran = isaac.Library("sim")["conv2d"], threading.Event()
    x = isaac.Spec((8, 64, 32, 32), "f16"), isaac.Spec((64, 64, 3, 3), "f16")
    kernel.output_specs(*x)
    gate = threading.Lock()
    gate.acquire()
    other = threading.Thread(target=lambda: (gate.acquire(), ran.set()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now only a release of the GIL lets the other thread in.
    try:
        other.start()
        gate.release()
        kernel.ptx(*x)
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)


def test_many_threads_share_a_kernel(device):
    kernel = isaac.compile(AFFINE, device=device)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda gain: kernel(X, gain, 1 + gain % 2), range(16)))
    for gain, result in enumerate(results):
        assert_matches(result, gain * X[:: 1 + gain % 2])


def test_pickling(affine):
    assert_matches(pickle.loads(pickle.dumps(affine))(X, 2), 2 * X)


def test_questions_need_no_data():
    gemm = isaac.Library("sim")["gemm"]
    a, b = isaac.Spec((256, 128), "bf16"), isaac.Spec((128, 64), "bf16", strides=(1, 128))
    [c] = gemm.output_specs(a, b)
    assert (c.shape, c.type, c.strides) == ((256, 64), "bf16", (64, 1))
    assert "b.strides=1:128" in gemm.problem(a, b)
    assert gemm.schedule(a, b) == gemm.schedules(a, b)[0]
    assert ".target sm_90a" in gemm.ptx(a, b, arch="sm_90a")
    assert "isaac.kernel" in gemm.mlir(a, b)
    assert gemm.explain(a, b)
    assert gemm.why_not(a, b) is None
    assert "'b'" in gemm.why_not(a, a)


def test_tuning_is_kept_and_can_move(ptx_device, tmp_path, monkeypatch):
    x, seen = sample("f32", 4, 300), []
    result = isaac.Library(ptx_device)["softmax"].tune(x, on_trial=seen.append)
    assert result.schedule in [trial.schedule for trial in seen]
    exported = isaac.Cache().export()

    monkeypatch.setenv("ISAAC_CACHE_DIR", str(tmp_path / "elsewhere"))
    assert isaac.Cache().merge(exported) == 1
    assert [record.schedule for record in isaac.Cache().results()] == [result.schedule]
    softmax = isaac.Library(ptx_device)["softmax"]
    assert softmax.tune(x).trials == []
    assert softmax.check(x)


def test_an_exhaustive_search_goes_past_the_ranking(ptx_device):
    negate = isaac.compile("kernel negate(x: f32[M, N]) -> (y: f32[M, N]) { y[m, n] = -x[m, n] }", device=ptx_device)
    x = sample("f32", 24, 64)
    ranked, tried = negate.schedules(x), [trial.schedule for trial in negate.tune(x, exhaustive=True).trials]
    assert len(set(tried)) == len(tried) > 64 and set(ranked) < set(tried)
    assert len(negate.tune(x, exhaustive=True, budget=0).trials) < len(tried)


def test_an_exception_stops_tuning(ptx_device):
    def stop(trial):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        isaac.Library(ptx_device)["softmax"].tune(sample("f32", 4, 300), on_trial=stop)


def test_library_takes_more_kernels():
    library = isaac.Library()
    library.append("# The extremes\r\n# of x.\r\n" + PAIR)
    assert library.operations["pair"].description == "The extremes of x."
    assert library["pair"].signature == "pair(x: f32[N]) -> (low: f32[], high: f32[])"
    assert library["pair"] is library["pair"]
    with pytest.raises(isaac.ArgumentError, match="already has a kernel 'pair'"):
        library.append(AFFINE + "\n" + PAIR)
    assert "affine" not in library
    assert all(operation.description for operation in library.operations.values())


def test_import_loads_no_framework_and_no_driver():
    code = """import isaac, sys
assert not {"torch", "jax", "tensorflow", "cupy"} & set(sys.modules)
assert "libcuda" not in open("/proc/self/maps").read()"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_version_is_the_commands():
    from isaac._commands import path_of

    assert isaac.__version__ in subprocess.check_output([path_of("isaac"), "--version"], text=True).split()


def test_hundreds_of_tensors_by_position_or_name():
    count = 120
    inputs = ", ".join(f"x{i}: f32[N{i}]" for i in range(count))
    outputs = ", ".join(f"y{i}: f32[N{i}]" for i in range(count))
    body = "\n".join(f"y{i}[n] = x{i}[n] + {i}" for i in range(count))
    kernel = isaac.compile(f"kernel many({inputs}) -> ({outputs}) {{\n{body}\n}}")
    arrays = [np.zeros(1 + i % 3, np.float32) for i in range(count)]
    kernel(*arrays, out=arrays)
    results = kernel(**{f"x{i}": array for i, array in reversed(list(enumerate(arrays)))})
    assert [y.tolist() for y in results] == [[2 * i] * (1 + i % 3) for i in range(count)]
