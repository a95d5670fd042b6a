"""Quantised weights are decoded in the product's loop, to exactly the values that the source gives them."""

import isaac
import numpy as np
import pytest
from reference import array, assert_matches, exact, sample

each = pytest.mark.parametrize
N, K = 96, 512
NIBBLES = np.arange(0, 32, 4)


def codes(element, *shape, salt=0):
    return array(element, np.random.default_rng(salt).integers(0, 1 << 32, shape))


def gptq(element):
    w, zero, scale = codes("i32", K // 8, N), codes("i32", K // 128, N // 8, salt=1), sample(element, K // 128, N)
    code = (w[:, None] >> NIBBLES[:, None] & 15).reshape(K, N)
    point = (zero[..., None] >> NIBBLES & 15).reshape(-1, N) + 1
    return (w, zero, scale), ((code - point.repeat(128, 0)) * exact(scale).repeat(128, 0)).T


def awq(element):
    w, zero, scale = codes("i32", K, N // 8), codes("i32", K // 128, N // 8, salt=1), sample(element, K // 128, N)
    code, point = ((t[..., None] >> NIBBLES[[0, 4, 1, 5, 2, 6, 3, 7]] & 15).reshape(-1, N) for t in (w, zero))
    return (w, zero, scale), ((code - point.repeat(128, 0)) * exact(scale).repeat(128, 0)).T


def nf4(element):
    w, scale, values = codes("u8", N, K // 2), sample("f32", N, K // 64), sample("f32", 16)
    return (w, scale, values), values[np.stack((w >> 4, w & 15), -1).reshape(N, K)] * scale.repeat(64, 1)


def mxfp4(element):
    w, power = codes("u8", N, K // 2), codes("u8", N, K // 32) % 12 + 120
    values = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()
    return (w, power), values[np.stack((w & 15, w >> 4), -1).reshape(N, K)] * 2 ** (power - 127.0).repeat(32, 1)


def q8_0(element):
    code, scale = codes("i8", N, K // 32, 32), sample("f16", N, K // 32, 1)
    w = np.concatenate((scale.view(np.uint8), code.view(np.uint8)), -1)
    return (w,), (code * exact(scale)).reshape(N, K)


def q4_k(element):
    factors, six, code = (
        sample("f16", N, K // 256, 2),
        codes("u8", N, K // 256, 2, 8) & 63,
        codes("u8", N, K // 256, 4, 2, 32) & 15,
    )
    low, high = six[..., :4], six[..., 4:]
    parts = (
        factors.view(np.uint8),
        low | high >> 4 << 6,
        high[:, :, 0] & 15 | high[:, :, 1] << 4,
        code[..., 0, :] | code[..., 1, :] << 4,
    )
    scale, least = np.moveaxis(factors.astype(np.float32)[..., None] * six, 2, 0)[..., None]
    w = np.concatenate([part.reshape(N, K // 256, -1) for part in parts], -1)
    return (w,), (scale * code.reshape(N, -1, 8, 32) - least).reshape(N, K)


def decoding_schedule(kernel, *arguments):
    return next(s for s in kernel.schedules(*arguments) if "lhs-in-registers" in s and "repack" not in s)


@each("element", ["bf16", "f16"])
@each("form", [gptq, awq, nf4, mxfp4, q8_0, q4_k])
def test_every_weight_is_the_sources(ptx_device, form, element):
    """Each row of x picks one column of the weights."""
    weights, decoded = form(element)
    picked = np.arange(16) * 37 % K
    x = array(element, np.eye(K)[picked])
    kernel = isaac.Library(device=ptx_device)[f"linear_{form.__name__}"]
    y = kernel(x, *weights, schedule=decoding_schedule(kernel, x, *weights))
    np.testing.assert_array_equal(exact(y), exact(array(element, decoded[:, picked].T)))


@each("rows", [1, 70])
@each("form", [gptq, nf4])
def test_other_numbers_of_rows(ptx_device, form, rows):
    weights, decoded = form("bf16")
    x = sample("bf16", rows, K)
    kernel = isaac.Library(device=ptx_device)[f"linear_{form.__name__}"]
    for schedule in None, decoding_schedule(kernel, x, *weights):
        assert_matches(kernel(x, *weights, schedule=schedule), exact(x) @ exact(array("bf16", decoded)).T)


@each(
    "stored, weight, formula",
    [
        ("i8", "w[n, k]", lambda w: w),
        ("u8", "w[n, k] - 128", lambda w: w - 128),
        ("u8", "w[n, k] - (w[n, 0] & 63)", lambda w: w - (w[:, :1] & 63)),
        ("i8", "w[n, k] >> 4", lambda w: w >> 4),
        (
            "u8",
            "(w[n, k // 4] >> (k % 4 * 2) & 3) - 1",
            lambda w: (w.repeat(4, 1)[:, :200] >> np.arange(200) % 4 * 2 & 3) - 1,
        ),
        ("i32", "w[n, k // 10] >> (k % 10 * 3) & 7", lambda w: w.repeat(10, 1)[:, :200] >> np.arange(200) % 10 * 3 & 7),
    ],
)
def test_other_fields_and_a_ragged_depth(ptx_device, stored, weight, formula):
    source = f"""kernel f(x: bf16[M, K], w: {stored}[N, 208]) -> (y: f32[M, N]) {{
      y[m, n] = sum(x[m, k] * bf16({weight}) for k < K)
    }}"""
    x, w = sample("bf16", 5, 200), codes(stored, N, 208)
    kernel = isaac.compile(source, device=ptx_device)
    assert_matches(kernel(x, w, schedule=decoding_schedule(kernel, x, w)), exact(x) @ formula(w.astype(int))[:, :200].T)


@each("form", [gptq, nf4, mxfp4])
def test_parts_that_overhang_the_weights(ptx_device, form):
    weights, decoded = form("bf16")
    x = sample("bf16", 8, K)
    kernel = isaac.Library(device=ptx_device)[f"linear_{form.__name__}"]
    schedule = (
        "isaac-normalize,isaac-recognize,isaac-rewrite{parts=3},isaac-fuse,isaac-tile{launch=0 sizes=1,8,64,64},"
        "isaac-assign-layouts{launch=0 wgmma=true warps=4,1 swap=true},"
        "isaac-promote-shared{launch=0 reads=tma lhs-in-registers=true},isaac-pipeline{launch=0 stages=3},"
        "isaac-tile{launch=1},isaac-assign-layouts{launch=1}"
    )
    assert_matches(kernel(x, *weights, schedule=schedule), exact(x) @ exact(array("bf16", decoded)).T)
