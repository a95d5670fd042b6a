"""The library's indexing, attention, quantised and expert kernels."""

import isaac
import ml_dtypes
import numpy as np
import pytest
from reference import array, assert_matches, exact, sample, softmax

rng = np.random.default_rng


@pytest.fixture
def stock(device):
    return isaac.Library(device=device)


def test_embedding_and_segment_sum(stock):
    table, token = sample("bf16", 11, 24), rng(0).integers(0, 11, 70)
    assert_matches(stock["embedding"](table, token), exact(table)[token], "bf16")
    rows = sample("f32", 70, 5)
    assert_matches(stock["segment_sum"](rows, token - 1, segments=10), (token - 1 == np.c_[:10]) @ exact(rows))


def test_cumsum(stock):
    x = sample("f32", 3, 700)
    assert_matches(stock["cumsum"](x), exact(x).cumsum(1))
    assert_matches(stock["cumsum"](x > 0, U="i64"), (x > 0).cumsum(1), "i64")


@pytest.mark.parametrize("element", ["f16", "u8"])
def test_top_k_and_sort(stock, element):
    x = sample(element, 3, 150)
    falling, rising = np.argsort(-exact(x), stable=True), np.argsort(x, stable=True)
    for (value, at), order in [
        (stock["top_k"](x, K=5), falling[:, :5]),
        (stock["sort"](x), rising),
        (stock["sort"](x, descending=1), falling),
    ]:
        assert_matches(at, order)
        np.testing.assert_array_equal(value, np.take_along_axis(x, order, 1))


def test_histogram(stock):
    x = np.array([*rng(0).integers(-40, 40, 900) / 8, np.nan, np.inf], np.float32)
    assert_matches(stock["histogram"](x, bins=8, low=-1, high=3), np.histogram(x, 8, (-1, 3))[0])


def attend(q, k, v, seen, scale):
    k, v = (exact(t).repeat(q.shape[-3] // t.shape[-3], -3) for t in (k, v))
    scores = np.where(seen, exact(q) @ k.swapaxes(-1, -2) * scale, -1e300)
    return softmax(scores) * seen @ v


class TestAttention:
    q, k, v = sample("f16", 2, 4, 40, 32), sample("f16", 2, 2, 72, 32), sample("f16", 2, 2, 72, 16)

    @pytest.mark.parametrize("options", [{}, {"causal": 1, "scale": 0.1}, {"window": 9}, {"causal": 1, "window": 9}])
    def test_masks(self, stock, options):
        distance = np.c_[32:72] - np.r_[:72]
        seen = (abs(distance) < options.get("window", 99)) & ((distance >= 0) | ("causal" not in options))
        expected = attend(self.q, self.k, self.v, seen, options.get("scale", 32**-0.5))
        np.testing.assert_allclose(stock["attention"](self.q, self.k, self.v, **options), expected, atol=3e-3)

    def test_packed(self, stock):
        first, k, v = np.repeat(np.int32([0, 7, 8]), [7, 1, 32]), self.k[:, :, :40], self.v[:, :, :40]
        expected = attend(self.q, k, v, (first[:, None] <= np.r_[:40]) & np.tri(40, dtype=bool), 32**-0.5)
        np.testing.assert_allclose(stock["packed_attention"](self.q, k, v, first), expected, atol=3e-3)

    @pytest.mark.parametrize("cache", ["f16", "f8e4m3"])
    def test_paged(self, stock, cache):
        q, k, v = sample("f16", 3, 4, 32), sample(cache, 7, 16, 2, 32), sample(cache, 7, 16, 2, 16)
        page, length = np.int32([[5, 0, 3], [6, -1, -1], [-1, -1, -1]]), np.int32([41, 16, 0])
        keys, values = (t[page].reshape(3, 48, 2, -1).swapaxes(1, 2) for t in (k, v))
        expected = attend(q[:, :, None], keys, values, np.r_[:48] < length[:, None, None, None], 32**-0.5)
        np.testing.assert_allclose(stock["paged_attention"](q, k, v, page, length), expected[:, :, 0], atol=3e-3)


def pack(fields, bits, dtype, order=None):
    """Packs the last axis into words, the first of `order` lowest."""
    count = 8 * np.dtype(dtype).itemsize // bits
    words = fields.reshape(*fields.shape[:-1], -1, count)[..., order or slice(None)]
    return (words << bits * np.arange(count)).sum(-1).astype(dtype)


def as_bytes(halves):
    return halves[..., None].view(np.uint8)


class TestQuantised:
    N, K = 24, 512
    x, level = sample("f16", 5, K), rng(0).integers(0, 16, (N, K))

    def check(self, y, w):
        assert_matches(y, exact(self.x) @ exact(array("f16", w)).T, "f16")

    def test_gptq_and_awq(self, stock):
        zero, scale = rng(1).integers(1, 16, (4, self.N)), sample("f16", 4, self.N)
        w = (self.level - zero.T.repeat(128, 1)) * exact(scale).T.repeat(128, 1)
        words = pack(self.level, 4, np.int32).T.copy()
        self.check(stock["linear_gptq"](self.x, words, pack(zero - 1, 4, np.int32), scale), w)
        words, zeros = (pack(t, 4, np.int32, [0, 2, 4, 6, 1, 3, 5, 7]) for t in (self.level.T, zero))
        self.check(stock["linear_awq"](self.x, words, zeros, scale), w)

    def test_nf4(self, stock):
        absmax, code = sample("f32", self.N, 8), np.sort(sample("f32", 16))
        y = stock["linear_nf4"](self.x, pack(self.level, 4, np.uint8, [1, 0]), absmax, code)
        self.check(y, code[self.level] * absmax.repeat(64, 1))

    def test_mxfp4(self, stock):
        power = rng(1).integers(120, 130, (self.N, 16))
        w = exact(self.level.astype(np.uint8).view(ml_dtypes.float4_e2m1fn)) * 2.0 ** (power.repeat(32, 1) - 127)
        self.check(stock["linear_mxfp4"](self.x, pack(self.level, 4, np.uint8), power.astype(np.uint8)), w)

    def test_q8_0(self, stock):
        level, scale = sample("i8", self.N, 16, 32), sample("f16", self.N, 16) / 16
        blocks = np.concatenate([as_bytes(scale), level.view(np.uint8)], -1)
        self.check(stock["linear_q8_0"](self.x, blocks), (level * exact(scale)[..., None]).reshape(self.N, -1))

    def test_q4_k(self, stock):
        d, dmin = sample("f16", 2, self.N, 2) / 64
        scale, least = rng(1).integers(0, 64, (2, self.N, 2, 8))
        level = self.level.reshape(self.N, 2, 4, 2, 32)
        parts = [as_bytes(d), as_bytes(dmin), *(t[..., :4] | t[..., 4:] >> 4 << 6 for t in (scale, least))]
        parts += [scale[..., 4:] & 15 | (least[..., 4:] & 15) << 4]
        parts += [(level[..., 0, :] | level[..., 1, :] << 4).reshape(self.N, 2, 128)]
        factor, offset = (
            (exact(a)[..., None] * b).reshape(self.N, 16).repeat(32, 1) for a, b in [(d, scale), (dmin, least)]
        )
        y = stock["linear_q4_k"](self.x, np.concatenate(parts, -1).astype(np.uint8))
        self.check(y, factor * self.level - offset)

    def test_block_scaled(self, stock):
        x, w = sample("f8e4m3", 5, 256), sample("f8e4m3", 136, 256)
        x_scale, w_scale = sample("f32", 5, 2), sample("f32", 2, 2)
        expected = (exact(x) * x_scale.repeat(128, 1)) @ (exact(w) * w_scale.repeat(128, 0)[:136].repeat(128, 1)).T
        assert_matches(stock["linear_block_scaled"](x, w, x_scale, w_scale), expected, "bf16")


def test_expert_linear(stock):
    x, w, expert = sample("f16", 37, 32), sample("f16", 4, 24, 32), rng(0).integers(-1, 4, 37)
    expected = np.einsum("mk,mnk->mn", exact(x), exact(w)[expert]) * (expert >= 0)[:, None]
    assert_matches(stock["expert_linear"](x, w, expert), expected)


def test_experts(stock):
    x, up, down = sample("f16", 19, 32), sample("f16", 5, 32, 32) / 4, sample("f16", 5, 32, 16) / 4
    logit = sample("f32", 19, 5)
    pick = np.argsort(-logit)[:, :2]
    gate, value = np.split(np.einsum("mk,mrik->mri", exact(x), exact(up)[pick]), 2, -1)
    weight = softmax(np.take_along_axis(exact(logit), pick, 1))
    expected = np.einsum("mr,mri,mrki->mk", weight, gate / (1 + np.exp(-gate)) * value, exact(down)[pick])
    np.testing.assert_allclose(stock["experts"](x, up, down, logit), expected, atol=1e-2)
