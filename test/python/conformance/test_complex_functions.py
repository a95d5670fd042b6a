"""Functions of complex numbers, near the origin, far from it, and on both sides of each branch cut."""

import cmath

import numpy as np
import pytest

PARTS = [sign * size for size in (0.0, 1e-10, 0.3, 0.99, 1.25, 20) for sign in (1, -1)]
IN_C = ["sqrt", "exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"]
FUNCTIONS = {
    **{name: getattr(cmath, name) for name in IN_C},
    "rsqrt": lambda z: 1 / cmath.sqrt(z),
    "exp2": lambda z: 2**z,
    "expm1": lambda z: 2 * cmath.sinh(z / 2) * cmath.exp(z / 2),
    "log2": lambda z: cmath.log(z) / np.log(2),
    "log1p": lambda z: z - z * z / 2 if abs(z) < 1e-6 else cmath.log(complex(1 + z.real, z.imag)),
    "round": np.round,
    "sigmoid": lambda z: 1 / (1 + cmath.exp(-z)),
    "silu": lambda z: z / (1 + cmath.exp(-z)),
}


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_agrees_with_c(run, name, dtype):
    z = np.array([complex(a, b) for a in PARTS for b in PARTS if a or b], dtype)
    actual = run(f"kernel f<T>(z: T[N]) -> (y: T[N]) {{ y[i] = {name}(z[i]) }}", z)
    expected = [FUNCTIONS[name](complex(value)) for value in z]
    np.testing.assert_allclose(actual, expected, rtol=20 * np.finfo(dtype).eps)


def test_nothing_overflows_on_the_way(run):
    z = np.array([-200 + 1j, 200 - 1j, 1e30 + 1e30j, -1e30 - 2j], np.complex64)
    source = """kernel f(z: c64[N]) -> (s: c64[N], a: c64[N], t: c64[N]) {
      s[i] = sigmoid(z[i]); a[i] = asin(z[i]); t[i] = atan(z[i]) }"""
    expected = [[0, 1, 1, 0], np.arcsin(z.astype(complex)), np.arctan(z.astype(complex))]
    np.testing.assert_allclose(run(source, z), expected, rtol=1e-6, atol=1e-30)
