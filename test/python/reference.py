"""Test data, and NumPy versions of what the kernels compute."""

import itertools
import math
import zlib

import ml_dtypes
import numpy as np

TYPES = {
    "bool": np.bool_,
    "i8": np.int8,
    "u8": np.uint8,
    "i16": np.int16,
    "u16": np.uint16,
    "i32": np.int32,
    "u32": np.uint32,
    "i64": np.int64,
    "u64": np.uint64,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "c64": np.complex64,
    "c128": np.complex128,
}


def array(element, values):
    return np.array(values).astype(TYPES[element])


def sample(element, *shape, salt=""):
    """Random data that depends only on the arguments."""
    rng = np.random.default_rng(zlib.crc32(f"{shape}{salt}".encode()))
    if element == "bool":
        return array(element, rng.random(shape) < 0.5)
    if element[0] in "iu":
        return array(element, rng.integers(-100, 100, shape))
    values = rng.normal(size=shape)
    return array(element, values + 1j * rng.normal(size=shape) if element[0] == "c" else values)


def exact(*arrays):
    """The same values in double precision."""
    widened = [a.astype(np.complex128 if a.dtype.kind == "c" else np.float64) for a in arrays]
    return widened if len(widened) > 1 else widened[0]


def assert_matches(actual, expected, element=None):
    """Integers match exactly; floats to a rounding of their own type plus the error of a sum."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    if element:
        assert actual.dtype == TYPES[element]
    if actual.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    step = float(ml_dtypes.finfo(actual.dtype).eps)
    largest = np.max(np.abs(expected), where=np.isfinite(expected), initial=0)
    np.testing.assert_allclose(exact(actual), expected, rtol=0, atol=largest * (step if step > 1e-4 else 40 * step))


def best_of_each_variant(schedules):
    """Of ranked schedules, the first with each way to rewrite and fuse the program."""
    return list({each.partition(",isaac-tile")[0]: each for each in reversed(schedules)}.values())


erf = np.vectorize(math.erf, otypes=[float])


def gelu(x):
    return 0.5 * x * (1 + erf(x * 0.5**0.5))


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)


def softmax(x):
    return np.exp(log_softmax(x))


def taps(x, sizes, stride=1, padding=0, dilation=1, fill=0.0):
    """For each filter position, the elements of x[N, C, ...] that it meets."""
    x = np.pad(exact(x), [(0, 0), (0, 0)] + [(padding, padding)] * len(sizes), constant_values=fill)
    for tap in itertools.product(*map(range, sizes)):
        spans = zip(tap, sizes, x.shape[2:], strict=True)
        window = [slice(t * dilation, n - (size - 1 - t) * dilation, stride) for t, size, n in spans]
        yield tap, x[(..., *window)]


def convolve(x, w, groups=1, **geometry):
    """x[N, C, ...] by w[K, C / groups, ...], tap by tap."""
    w = exact(w).reshape(groups, -1, *w.shape[1:])
    total = 0
    for tap, seen in taps(x, w.shape[3:], **geometry):
        seen = seen.reshape(len(x), groups, -1, *seen.shape[2:])
        total = total + np.einsum("ngc...,gkc->ngk...", seen, w[(..., *tap)])
    return total.reshape(len(x), -1, *total.shape[3:])
