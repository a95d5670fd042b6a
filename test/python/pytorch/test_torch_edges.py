"""Formulas at the values that samples seldom have: zeros, infinities, NaN, ties and the ends of a type's range."""

import math

import pytest
import torch
from comparing import compiled
from torch.nn import functional

FLOATS = [0.0, -0.0, 1e-30, -1e-8, 0.5, -0.5, 1, -1, 1.5, 2.5, -3, 7, 100, -100, 3e30, math.inf, -math.inf, math.nan]
UNARY = "abs neg sign ceil floor round trunc reciprocal sqrt rsqrt log10 acosh asinh atanh signbit isinf angle relu"
BINARY = "add sub mul maximum minimum fmax fmin eq lt logical_xor remainder fmod floor_divide copysign hypot"


def assert_agree(functions, *inputs):
    def every(*inputs):
        return {name: function(*inputs) for name, function in functions.items()}

    actual, expected = compiled(every)(*inputs), every(*inputs)
    wrong = [
        name
        for name, wanted in expected.items()
        if not torch.isclose(actual[name], wanted, rtol=1e-5, atol=1e-37, equal_nan=True).all()
    ]
    assert not wrong


def test_functions_of_one_float():
    functions = {name: getattr(torch, name) for name in UNARY.split()}
    functions |= {name: getattr(functional, name) for name in ("elu", "hardsigmoid", "leaky_relu", "relu6")}
    functions |= {f"** {power}": lambda x, power=power: x**power for power in (0, 3, -1, -2, 1.5)}
    functions |= {"huge": lambda x: x * 1e39, "tiny": lambda x: x * 1e-50, "narrow": lambda x: x.bfloat16() <= 0.4999}
    assert_agree(functions, torch.tensor(FLOATS))


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8, torch.uint8, torch.int64])
def test_functions_of_two_numbers(dtype):
    functions = {name: getattr(torch, name) for name in BINARY.split()}
    functions["trunc"] = lambda a, b: torch.div(a, b, rounding_mode="trunc")
    if dtype.is_floating_point:
        a = b = torch.tensor([x for x in FLOATS if not 1e20 < x < math.inf and not 0 < abs(x) < 1e-5])
    else:
        del functions["hypot"]
        limits = torch.iinfo(dtype)
        a = torch.tensor([limits.min, limits.max, 0, 1, 7, -7, 100]).to(dtype)
        b = torch.tensor([limits.min + 1, limits.max, 2, -2, 7]).to(dtype)
    assert_agree(functions, a[:, None].clone(), b.clone())


def test_ties_and_nan_in_reductions():
    x = torch.tensor([[1, 3, 3, 1], [-math.inf] * 4, [2, math.nan, math.inf, 0], [1e30, 1e30, -1e30, 0]])
    functions = {
        "argmax": lambda x: x.argmax(1),
        "min": lambda x: x.min(1).indices,
        "ascending": lambda x: x.argsort(stable=True),
        "descending": lambda x: x.argsort(stable=True, descending=True),
        "logsumexp": lambda x: x.logsumexp(1),
        "log_softmax": lambda x: x.log_softmax(1),
        "pool": lambda x: functional.max_pool1d(x, 3, 1, 1, return_indices=True)[1],
        "nothing": lambda x: x[:, :0].sum(1) + x[:, :0].prod(1) + (x[:, :0] @ x[:0])[:, 0],
    }
    assert_agree(functions, x)
