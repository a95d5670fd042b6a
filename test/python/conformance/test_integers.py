"""Unsigned and 16-bit integers, wide sums, bits and random numbers."""

import isaac
import ml_dtypes
import numpy as np
import pytest
from reference import TYPES, assert_matches, sample

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def extremes(element):
    info = np.iinfo(TYPES[element])
    return np.array([info.min, 0, 1, 7, 31, 40, info.max // 2, info.max // 2 + 1, info.max], TYPES[element])


@pytest.mark.parametrize("element", ["i16", "u16", "u32", "u64"])
def test_operators(run, element):
    forms = {
        "a + b * 3": lambda a, b: a + b * 3,
        "a // b": np.floor_divide,
        "a % b": np.mod,
        "a >> b": np.right_shift,
        "a << b": np.left_shift,
        "max(a, b) - min(a, b)": lambda a, b: np.maximum(a, b) - np.minimum(a, b),
        "(a < b) + 2 * (a >= b)": lambda a, b: (a < b) + 2 * (a >= b),
    }
    choice = "".join(f"where(k == {k}, T({form}), " for k, form in enumerate(forms)) + "0" + ")" * len(forms)
    source = f"""fn pick(k, a, b) = {choice.replace("T(", f"{element}(")}
    kernel f<T>(x: T[N]) -> (y: T[{len(forms)}, N, N]) {{ y[k, i, j] = pick(k, x[i], x[j]) }}"""
    x = extremes(element)
    wide = x.astype(np.int32) if x.itemsize == 2 else x
    assert_matches(run(source, x), [form(wide[:, None], wide).astype(x.dtype) for form in forms.values()], element)


@pytest.mark.parametrize("element", ["u16", "u32", "u64"])
def test_unsigned_reductions_and_casts(run, element):
    source = """kernel f<T>(x: T[N], far: f32[3]) -> (ends: T[2], at: i64[], real: f64[N], back: T[3]) {
      ends[k] = where(k == 0, min(x[i] for i), max(x[i] for i))
      at = argmax(x[i] for i)
      real[i] = x[i]
      back[k] = T(far[k])
    }"""
    x = extremes(element)
    ends, at, real, back = run(source, x, np.array([-3, 9.5, 1e30], np.float32))
    assert (ends.tolist(), at, back.tolist()) == ([0, x.max()], 8, [0, 9, x.max()])
    np.testing.assert_array_equal(real, x.astype(float))


def test_a_u64_scalar(run):
    assert run("kernel f(s: u64) -> (y: u64[]) { y = s // 2 }", 2**64 - 1) == 2**63 - 1


def test_mixed_signs(run):
    x = np.array([0xFFFFFFFF], np.uint32)
    assert run("kernel f(x: u32[1], by: i32) -> (y: i64[]) { y = x[0] * by }", x, -2) == -0x1FFFFFFFE
    assert run("kernel f(x: u32[1]) -> (y: u64[]) { y = x[0] * 0x9E3779B97F4A7C15 >> 60 }", x) == 14
    with pytest.raises(isaac.CompileError, match="u64 with i64"):
        run("kernel f(x: u64[N]) -> (y: u64[N]) { y[i] = x[i] + i }", x.astype(np.uint64))


class TestWideSums:
    def test_sums_products_and_means(self, run):
        source = """kernel f(x: i32[N], u: u32[N]) -> (total: i64[], product: i64[], average: f32[], all: u64[]) {
          total = sum(x[i] for i)
          product = prod(x[i] for i if i < 2)
          average = mean(where(i % 2 == 0, x[i], 1 - x[i]) for i)
          all = sum(u[i] for i)
        }"""
        x = np.full(1000, (1 << 30) + 1, np.int32)
        assert run(source, x, np.full(1000, 0xFFFFFFFF, np.uint32)) == (
            1000 * int(x[0]),
            int(x[0]) ** 2,
            0.5,
            1000 * 0xFFFFFFFF,
        )

    def test_a_long_product_of_bytes_does_not_wrap(self, run):
        x = np.full(140000, -128, np.int8)
        assert run("kernel f(x: i8[N]) -> (y: f64[]) { y = sum(x[i] * x[i] for i) }", x) == 140000 * 128 * 128

    def test_only_some_results_need_the_high_bits(self, run):
        source = """kernel f(x: i32[N]) -> (low: i32[], high: i32[]) {
          let total = sum(x[i] for i)
          low = total + 1
          high = total >> 32
        }"""
        assert run(source, np.full(9, 1 << 30, np.int32)) == ((1 << 30) + 1, 2)


class TestBits:
    @pytest.mark.parametrize(
        "name, dtype",
        [("f4e2m1", ml_dtypes.float4_e2m1fn), ("f8e8m0", ml_dtypes.float8_e8m0fnu), ("i8", np.int8)],
    )
    def test_every_code_and_back(self, run, name, dtype):
        source = f"""kernel f(code: u8[N]) -> (y: f32[N], again: u8[N]) {{
          y[i] = from_bits({name}, code[i] + 256)
          again[i] = to_bits({name}, y[i])
        }}"""
        codes = np.arange(16 if name == "f4e2m1" else 256, dtype=np.uint8)
        y, again = run(source, codes)
        np.testing.assert_array_equal(y, codes.view(dtype).astype(np.float32))
        np.testing.assert_array_equal(again, codes)

    @pytest.mark.parametrize("element", ["f32", "f64"])
    def test_rounding(self, run, element):
        source = "kernel f<T>(x: T[N]) -> (y: u8[N]) {{ y[i] = to_bits({}, x[i]) }}"
        x = np.array([*np.arange(-64, 64) / 8, np.inf], TYPES[element])
        nibbles = np.clip(x, -6, 6).astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
        np.testing.assert_array_equal(run(source.format("f4e2m1"), x), nibbles)
        x = np.array([0, 2.0**-127, 1.5 * 2.0**-127, 1, 1.001, -3, 3e38, np.inf, np.nan], TYPES[element])
        np.testing.assert_array_equal(run(source.format("f8e8m0"), x), [0, 0, 1, 127, 128, 129, 254, 254, 255])

    @pytest.mark.parametrize("element", ["f8e4m3", "bf16", "f64"])
    def test_element_types(self, run, element):
        source = """kernel f<T>(x: T[N]) -> (bits: u64[N], y: T[N]) {
          bits[i] = to_bits(T, x[i])
          y[i] = from_bits(T, bits[i])
        }"""
        x = sample(element, 40)
        bits, y = run(source, x)
        np.testing.assert_array_equal(bits, x.view(f"u{x.itemsize}"))
        assert y.tobytes() == x.tobytes()


def philox(key, counter):
    state, key = [counter & 0xFFFFFFFF, counter >> 32, 0, 0], [key & 0xFFFFFFFF, key >> 32]
    for _ in range(10):
        first, second = state[0] * 0xD2511F53, state[2] * 0xCD9E8D57
        state = [
            second >> 32 ^ state[1] ^ key[0],
            second & 0xFFFFFFFF,
            first >> 32 ^ state[3] ^ key[1],
            first & 0xFFFFFFFF,
        ]
        key = [(key[0] + 0x9E3779B9) & 0xFFFFFFFF, (key[1] + 0xBB67AE85) & 0xFFFFFFFF]
    return state


@pytest.mark.parametrize("seed, first", [(0, 0), (0x123456789ABCDEF, (1 << 34) - 5)])
def test_random(run, seed, first):
    y = run("kernel f(seed: i64, first: i64) -> (y: f32[16]) { y[i] = random(seed, first + i) }", seed, first)
    assert philox(0, 0)[0] == 0x6627E8D5
    assert y.tolist() == [(philox(seed, n // 4)[n % 4] >> 8) / 2**24 for n in range(first, first + 16)]
