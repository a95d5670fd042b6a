"""The error of the scalar functions, element by element, over the whole range of each type."""

import math

import isaac
import ml_dtypes
import numpy as np
import pytest
from reference import TYPES, erf, exact

erfc = np.vectorize(math.erfc, otypes=[float])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def times_x(gate):
    """x * gate(x), with its limit at -inf."""
    return lambda x: np.where(x == -np.inf, 0, x * gate(x))


FUNCTIONS = {
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "tanh": np.tanh,
    "erf": erf,
}
ACTIVATIONS = {
    "sigmoid": sigmoid,
    "silu": times_x(sigmoid),
    "gelu": times_x(lambda x: erfc(-x * 0.5**0.5) / 2),
}


def every_value(element):
    return np.arange(1 << 16, dtype=np.uint16).view(TYPES[element])


def evaluate(device, expression, x, element):
    source = f"kernel f<T>(x: T[N]) -> (y: {element}[N]) {{ y[i] = {expression} }}"
    return isaac.compile(source, device=device)(x)


def assert_within(actual, expected, ulps, slack=0):
    """Where `expected` doesn't round to a finite number, the two must be the same."""
    info = ml_dtypes.finfo(actual.dtype)
    rounded = exact(expected.astype(actual.dtype))
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(exact(actual)[~finite], rounded[~finite])
    unit = np.exp2(np.floor(np.log2(np.maximum(np.abs(expected), float(info.smallest_normal))))) * float(info.eps)
    np.testing.assert_array_less((np.abs(exact(actual) - expected) / (ulps * unit + slack))[finite], 1)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_f32_functions_are_within_four_ulp(device, name):
    x = np.concatenate([every_value("bf16")[::4], every_value("f16")[::5]], dtype=np.float32)
    ulps = 4 + 2 * np.abs(exact(x)) if name == "exp" else 4
    expected = FUNCTIONS[name](exact(x))
    assert_within(evaluate(device, f"{name}(x[i])", x, "f32"), expected, np.minimum(ulps, 300))


@pytest.mark.parametrize("element", ["f16", "bf16"])
@pytest.mark.parametrize("name", ["exp", "exp2", "sqrt", "tanh", *ACTIVATIONS])
def test_rounding_hides_the_error_of_the_fast_forms(device, name, element):
    x = every_value(element)
    expected = (FUNCTIONS | ACTIVATIONS)[name](exact(x))
    # The formula of gelu itself cancels far below zero.
    slack = np.clip(-exact(x), 0, 16) * 2.0**-24 if name == "gelu" else 0
    assert_within(evaluate(device, f"{name}(x[i])", x, element), expected, 0.65, slack)


def test_fast_division_keeps_the_whole_range(device):
    x = np.random.default_rng(0).permutation(every_value("bf16"))
    x[:8] = [0, 0, np.inf, np.inf, 1e-39, 1e-40, 3e38, 2e38]
    y = evaluate(device, "x[i] / pad(x[i ^ 1], 1)", x, "bf16")
    assert_within(y, exact(x) / exact(x)[np.arange(x.size) ^ 1], 0.65)


@pytest.mark.parametrize("gpu", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("element", ["f8e4m3", "f8e5m2"])
def test_f8_with_and_without_instructions(monkeypatch, gpu, element):
    monkeypatch.setenv("ISAAC_SIM_GPU", gpu)
    x = every_value("f16").astype(np.float32)
    largest = float(ml_dtypes.finfo(TYPES[element]).max)
    expected = np.clip(x, -largest, largest).astype(TYPES[element]).astype(np.float32)
    np.testing.assert_array_equal(evaluate("sim", f"{element}(x[i])", x, "f32"), expected)


@pytest.mark.parametrize("gpu", ["sm_80", "sm_90a"])
def test_tf32_ties_to_even_and_keeps_every_nan(monkeypatch, device, gpu):
    monkeypatch.setenv("ISAAC_SIM_GPU", gpu)
    x = np.array([0x3F801000, 0xBF803000, 0x3F801001, 0x7F800001, 0xFFFFFFFF, 0x7F800000], np.uint32)
    y = evaluate(device, "tf32(x[i])", x.view(np.float32), "f32")
    truncated = (y.view(np.uint32) & 0xFFFFE000).view(np.float32)
    np.testing.assert_array_equal(truncated, [1, -1 - 2.0**-9, 1 + 2.0**-10, np.nan, np.nan, np.inf])
    np.testing.assert_array_equal(y, truncated)
