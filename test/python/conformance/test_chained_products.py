"""A product that feeds another within a launch gives what two launches would."""

import re

import isaac
import numpy as np
import pytest
from reference import assert_matches, best_of_each_variant, sample

ATTENTION = """kernel f<T>(q: T[B, M, D], k: T[B, N, D], v: T[B, N, E], bias: T[M, N]) -> (o: T[B, M, E]) {
  let s[b, i, j] = sum(q[b, i, d] * k[b, j, d] for d) * rsqrt(D) + bias[i, j]
  let top[b, i] = max(s[b, i, j] for j FILTER)
  let p[b, i, j] = exp(s[b, i, j] - top[b, i])
  o[b, i, e] = sum(T(p[b, i, j]) * v[b, j, e] for j FILTER) / sum(p[b, i, j] for j FILTER)
}"""
ONE_LOOP = "isaac-normalize,isaac-recognize{online=true},isaac-rewrite,isaac-fuse{chain=true}"
MLP = """kernel f<T>(x: T[M, K], up: T[H, K], down: T[N, H]) -> (y: T[N, M]) {
  y[n, m] = sum(down[n, j] * T(relu(sum(x[m, k] * up[j, k] * 0.25 for k))) for j)
}"""


def assert_chains_agree(device, source, *arguments):
    expected = isaac.compile(source, device="cpu")(*arguments)
    kernel = isaac.compile(source, device=device)
    schedules = [each for each in kernel.schedules(*arguments) if "chain=true" in each and "repack" not in each]
    assert schedules
    for schedule in schedules[:: len(schedules) // 3 + 1]:
        found = kernel(*arguments, schedule=schedule)
        for pair in zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]:
            assert_matches(*pair)


@pytest.mark.parametrize("condition", ["", "if j <= i"])
@pytest.mark.parametrize("queries, keys, depth, width", [(256, 384, 64, 64), (197, 197, 40, 72), (130, 170, 80, 144)])
def test_attention(ptx_device, condition, queries, keys, depth, width):
    q, k, v = sample("f16", 2, queries, depth), sample("f16", 2, keys, depth, salt="k"), sample("f16", 2, keys, width)
    v[1, 150, 3] = np.inf
    bias = sample("f16", queries, keys)
    assert_chains_agree(ptx_device, ATTENTION.replace("FILTER", condition), q, k, v, bias)


@pytest.mark.parametrize("condition", ["", "if j < i", "if i - 150 < j and j <= i", "if bias[0, j] < 1"])
@pytest.mark.parametrize("divides", [True, False])
@pytest.mark.parametrize(
    "tile, layouts, reads",
    [
        ("128,32,64,32", "wgmma=true warps=8,1", "tma"),
        ("128,32,64,32", "wgmma=true warps=8,1", "overlap"),
        ("64,32,32,32 split=4", "wgmma=true warps=4,1", "tma"),
        ("32,16,48,32", "warps=2,1", "none"),
        # Sums this wide follow their maximum loosely.
        ("128,96,64,32", "wgmma=true warps=8,1", "overlap"),
        ("16,96,32,32 split=2", "warps=1,1", "tma"),
    ],
)
def test_a_running_maximum_meets_any_scores(ptx_device, condition, divides, tile, layouts, reads):
    q, k, v = (sample("bf16", 1, 400, 32, salt=name) for name in "qkv")
    bias = sample("bf16", 400, 400)
    v[0, 390, 3] = np.inf
    bias[300] = bias[301, :260] = bias[302, 10:] = -np.inf
    bias[303, 200], bias[304, 200] = np.inf, np.nan
    bias[305], bias[306], bias[307] = np.arange(400) * 4, np.arange(400) * -4, -3e38
    bias[308] = np.arange(400) / 32
    source = (
        ATTENTION
        if divides
        else ATTENTION.replace(" / sum(p[b, i, j] for j FILTER)", " + 0 * sum(p[b, i, j] for j FILTER)")
    )
    source = source.replace("FILTER", condition)
    pinned = f"{ONE_LOOP},isaac-tile{{sizes={tile}}},isaac-assign-layouts{{{layouts}}}"
    if reads != "none":
        # Threads copy the values under a mask that is read from memory, and `overlap` needs TMA.
        overlaps = str(reads == "overlap" and "bias" not in condition).lower()
        pinned += f",isaac-promote-shared{{reads=tma}},isaac-pipeline{{overlap={overlaps}}}"
    assert_matches(
        isaac.compile(source, device=ptx_device)(q, k, v, bias, schedule=pinned),
        isaac.compile(source, device="cpu")(q, k, v, bias),
    )


def count_launches(source, *specs):
    return isaac.compile(source, device="sim").ptx(*specs).count(".entry")


@pytest.mark.parametrize(
    "old, new, joins",
    [
        ("T(p[b, i, j])", "T(p[b, i, j] * bias[0, j])", True),
        ("T(p[b, i, j])", "T(where(bias[i, j] > 0, p[b, i, j] * 1.25, 0))", True),
        ("T(p[b, i, j])", "T(p[b, i, j] / sum(p[b, i, l] for l))", True),
        ("T(p[b, i, j])", "T(exp(s[b, i, j] - logsumexp(s[b, i, l] for l)))", True),
        ("exp(s[b, i, j] - top[b, i])", "exp2((s[b, i, j] - top[b, i]) * 3)", True),
        ("v[b, j, e] for j FILTER", "v[b, j, e] for j if j > 3", True),
        ("T(p[b, i, j])", "T(p[b, i, j] + 1)", False),
        ("T(p[b, i, j])", "T(p[b, i, j] * top[b, i])", False),
        ("T(p[b, i, j])", "T(exp(s[b, i, j] / 2 - top[b, i]))", False),
    ],
)
def test_any_term_that_is_proportional_to_its_weight_joins_the_loop(ptx_device, old, new, joins):
    source = ATTENTION.replace(old, new).replace("FILTER", "")
    head = isaac.Spec((64, 1024, 64), "f16")
    assert (count_launches(source, head, head, head, isaac.Spec((1024, 1024), "f16")) == 1) == joins
    arguments = (*(sample("f16", 1, 150, 32, salt=name) for name in "qkv"), sample("f16", 150, 150))
    kernel = isaac.compile(source, device=ptx_device)
    schedule = next(each for each in kernel.schedules(*arguments) if "online=true" in each)
    assert_matches(kernel(*arguments, schedule=schedule), isaac.compile(source, device="cpu")(*arguments))


def test_the_total_of_a_long_row_keeps_its_accuracy(ptx_device):
    source = ATTENTION.replace("E]) {", "E], total: f32[B, M]) {").replace("FILTER", "")
    source = source.replace("\n}", "\n  total[b, i] = sum(p[b, i, j] for j)\n}")
    keys = 16384
    q, k, v = np.zeros((1, 16, 16), np.float16), np.zeros((1, keys, 16), np.float16), sample("f16", 1, keys, 16)
    bias = np.full((16, keys), -0.1, np.float16)
    bias[:, 0] = 0
    pinned = f"{ONE_LOOP},isaac-tile{{sizes=16,16,16,16}},isaac-assign-layouts{{warps=1,1}}"
    total = isaac.compile(source, device=ptx_device)(q, k, v, bias, schedule=pinned)[1]
    np.testing.assert_allclose(total, np.exp(bias.astype(np.float64)).sum(1)[None], rtol=1e-6)


DECODE = """kernel f(q: f16[B, G, D], k: f16[P, 16, D], v: f16[P, 16, D], page: i32[B, S], length: i32[B])
    -> (o: f16[B, G, D]) {
  let s[b, g, j < S * 16] = sum(q[b, g, d] * pad(k[page[b, j // 16], j % 16, d], 0) for d) * rsqrt(D)
  let top[b, g] = max(s[b, g, j] for j if j < length[b])
  let e[b, g, j] = exp(s[b, g, j] - top[b, g])
  o[b, g, d] = sum(f16(e[b, g, j] / sum(e[b, g, l] for l if l < length[b])) * pad(v[page[b, j // 16], j % 16, d], 0)
                   for j if j < length[b])
}"""


@pytest.mark.parametrize("heads", [1, 4])
def test_decoding_ignores_what_lies_past_a_length(ptx_device, heads):
    q, k, v = sample("f16", 3, heads, 32), sample("f16", 192, 16, 32), sample("f16", 192, 16, 32, salt="v")
    page, length = np.arange(192, dtype=np.int32)[::-1].reshape(3, 64).copy(), np.array([1000, 0, 37], np.int32)
    for pages, used in zip(page, length, strict=True):
        for j in range(used, 1024):
            k[pages[j // 16], j % 16] = v[pages[j // 16], j % 16] = np.nan
    expected = isaac.compile(DECODE, device="cpu")(q, k, v, page, length)
    kernel = isaac.compile(DECODE, device=ptx_device)
    for schedule in best_of_each_variant(kernel.schedules(q, k, v, page, length))[-4:]:
        assert_matches(kernel(q, k, v, page, length, schedule=schedule), expected)


def test_ranges_that_are_read_from_memory(ptx_device):
    source = ATTENTION.replace("FILTER", "if first[i] <= j <= i").replace("N]) ->", "N], first: i32[M]) ->")
    q, k, v = (sample("f16", 1, 450, 32, salt=name) for name in "qkv")
    first = np.repeat(np.array([0, 200, -5, 230], np.int32), [200, 30, 1, 219])
    assert_chains_agree(ptx_device, source, q, k, v, sample("f16", 450, 450), first)


BACKWARD = """kernel f<T>(q: T[N, D], k: T[N, D], v: T[N, D], do: T[N, D], level: f32[N], delta: f32[N])
    -> (dq: T[N, D], dk: T[N, D], dv: T[N, D]) {
  let p[i, j] = exp(sum(q[i, d] * k[j, d] for d) * rsqrt(D) - level[i])
  let ds[i, j] = T(p[i, j] * (sum(do[i, d] * v[j, d] for d) - delta[i]))
  dq[i, d] = sum(ds[i, j] * k[j, d] for j FILTER)
  dk[j, d] = sum(ds[i, j] * q[i, d] for i FILTER)
  dv[j, d] = sum(T(p[i, j]) * do[i, d] for i FILTER)
}"""


@pytest.mark.parametrize("condition", ["", "if j <= i"])
def test_a_loop_holds_several_feeders_and_products(ptx_device, condition):
    source = BACKWARD.replace("FILTER", condition)
    head, row = isaac.Spec((16384, 64), "bf16"), isaac.Spec((16384,), "f32")
    assert count_launches(source, *[head] * 4, row, row) == 2
    arguments = (*(sample("bf16", 200, 64, salt=name) for name in "qkvo"), sample("f32", 200) + 4, sample("f32", 200))
    assert_chains_agree(ptx_device, source, *arguments)


def test_f32_attention_stores_no_scores(ptx_device):
    source = ATTENTION.replace("FILTER", "")
    head = isaac.Spec((8, 16384, 64), "f32")
    kernel = isaac.compile(source, device=ptx_device)
    assert kernel.workspace_bytes(head, head, head, isaac.Spec((16384, 16384), "f32")) < 1 << 28
    arguments = (*(sample("f32", 1, 140, 32, salt=name) for name in "qkv"), sample("f32", 140, 140))
    pinned = (
        "isaac-normalize,isaac-recognize{online=true},isaac-rewrite{split-f32=true},isaac-fuse{chain=true},"
        "isaac-tile{sizes=32,32,32,32},isaac-assign-layouts{warps=2,1}"
    )
    assert_matches(kernel(*arguments, schedule=pinned), isaac.compile(source, device="cpu")(*arguments))


def test_a_loss_picks_the_very_logit_that_it_sums(ptx_device):
    source = """kernel f(x: bf16[M, K], w: bf16[V, K], label: i64[M]) -> (y: f32[M]) {
      let z[m, v] = sum(x[m, k] * w[v, k] for k)
      y[m] = logsumexp(z[m, v] for v) - pad(z[m, label[m]], 0)
    }"""
    kernel = isaac.compile(source, device=ptx_device)
    large = isaac.Spec((16384, 512), "bf16"), isaac.Spec((65536, 512), "bf16"), isaac.Spec((16384,), "i64")
    assert kernel.workspace_bytes(*large) < 1 << 24
    x, w, label = sample("bf16", 130, 64), sample("bf16", 700, 64), np.arange(130) * 6 - 1
    expected = isaac.compile(source, device="cpu")(x, w, label)
    # So few tiles have no work for a second team.
    schedule = re.sub(r" teams=\d", "", kernel.schedule(*large))
    assert_matches(kernel(x, w, label, schedule=schedule), expected)


def test_a_let_that_is_computed_twice_has_one_value(ptx_device):
    source = """kernel f(q: f32[M, D], k: f32[N, D]) -> (y: f32[M]) {
      let s[i, j] = sum(q[i, d] * k[j, d] for d)
      let best[i] = max(s[i, j] for j)
      y[i] = sum(f32(s[i, j] == best[i]) for j)
    }"""
    kernel = isaac.compile(source, device=ptx_device, dynamic={"M": range(1, 50001)})
    q, k = sample("f32", 64, 56), sample("f32", 128, 56)
    for schedule in kernel.schedules(q, k)[:4]:
        assert (kernel(q, k, schedule=schedule) == 1).all(), schedule


def test_a_repair_weighs_by_its_own_maximum(ptx_device):
    source = ATTENTION.replace("FILTER", "if j <= i")
    q, k = ((sample("f32", 1, 136, 64, salt=name) * 3000).astype(sample("bf16", 1).dtype) for name in "qk")
    v, bias = np.ones_like(q), np.zeros((136, 136), q.dtype)
    v[0, -1] = np.nan
    kernel = isaac.compile(source, device=ptx_device)
    for schedule in best_of_each_variant(kernel.schedules(q, k, v, bias)):
        np.testing.assert_allclose(kernel(q, k, v, bias, schedule=schedule)[0, :-1].astype(np.float32), 1, rtol=0.02)


def test_no_score_exceeds_its_maximum(ptx_device):
    """A score that was rounded otherwise in the product than in the maximum would overflow `exp`."""
    q, k, v = (sample("bf16", 1, 256, 48, salt=name) for name in "qkv")
    bias = (sample("bf16", 256, 256) * 2.0**40).astype(q.dtype)
    q = (q * 2.0**40).astype(q.dtype)
    kernel = isaac.compile(ATTENTION.replace("FILTER", ""), device=ptx_device)
    expected = isaac.compile(ATTENTION.replace("FILTER", ""), device="cpu")(q, k, v, bias)
    for schedule in best_of_each_variant(kernel.schedules(q, k, v, bias)):
        assert_matches(kernel(q, k, v, bias, schedule=schedule), expected)


def test_the_fed_operand_may_be_either_factor(ptx_device):
    assert_chains_agree(ptx_device, MLP, sample("bf16", 1000, 48), sample("bf16", 200, 48), sample("bf16", 32, 200))


def test_long_attention_stores_no_scores():
    head = isaac.Spec((8, 16384, 64), "bf16")
    kernel = isaac.compile(ATTENTION.replace("FILTER", ""), device="sim")
    assert kernel.workspace_bytes(head, head, head, isaac.Spec((16384, 16384), "bf16")) == 0


@pytest.mark.parametrize("score, weight", [("f32", "f32"), ("bf16", "f32"), ("f32", "bf16")])
def test_queries_and_keys_of_8_bits_store_no_scores(ptx_device, score, weight):
    source = f"""kernel f(q: f8e4m3[B, M, D], k: f8e4m3[B, N, D], v: bf16[B, N, E]) -> (o: bf16[B, M, E]) {{
      let s[b, i, j] = {score}(sum(q[b, i, d] * k[b, j, d] for d) / 16)
      let p[b, i, j] = {weight}(exp(s[b, i, j] - max(s[b, i, l] for l)))
      o[b, i, e] = sum(bf16(p[b, i, j]) * v[b, j, e] for j) / sum(p[b, i, j] for j)
    }}"""
    types = "f8e4m3", "f8e4m3", "bf16"
    heads = [isaac.Spec((32, 4096, 128), element) for element in types]
    assert isaac.compile(source, device="sim").workspace_bytes(*heads) == 0
    arguments = [sample(element, 2, 192, 64, salt=name) for element, name in zip(types, "qkv", strict=True)]
    assert_chains_agree(ptx_device, source, *arguments)


@pytest.mark.parametrize("size", [80, 112])
def test_small_tiles_pad_their_heads_to_avoid_narrow_boxes(size):
    head = isaac.Spec((256, 512, size), "bf16")
    kernel = isaac.compile(re.sub(r" \+ bias.*", "", ATTENTION).replace("FILTER", "if j <= i"), device="sim")
    text = kernel.mlir(head, head, head, isaac.Spec((512, 512), "bf16"))
    assert min(map(int, re.findall(r"tensor_map %[kv] .* swizzle (\d+)", text))) >= 64


@pytest.mark.parametrize("element", ["bf16", "f32"])
@pytest.mark.parametrize(
    "terms",
    [
        "a[i, k] * b[k, l] * c[l, j] for k, l",
        "a[i, k] * (b[k, l] * c[l, j]) for k, l",
        "a[i, k] * b[k, l] * c[l, j] * 2 for k, l",
        "a[i, k] * b[k, l] * c[l, p] * a[p, j] for k, l, p",
    ],
)
def test_a_sum_of_many_factors_becomes_several_products(ptx_device, element, terms):
    source = f"kernel f<T>(a: T[N, N], b: T[N, N], c: T[N, N]) -> (y: f32[N, N]) {{ y[i, j] = sum({terms}) }}"
    kernel = isaac.compile(source, device=ptx_device)
    assert "factor=true" in kernel.schedules(*[isaac.Spec((512, 512), element)] * 3)[0]

    a, b, c = (sample(element, 24, 24, salt=name) for name in "abc")
    a[2, 3] = np.inf if terms.count("a[") == 1 else 0
    factored = next(schedule for schedule in kernel.schedules(a, b, c) if "factor=true" in schedule)
    assert_matches(kernel(a, b, c, schedule=factored), isaac.compile(source, device="cpu")(a, b, c))


def test_a_factored_sum_that_a_whole_row_uses(ptx_device):
    source = """kernel f(a: f32[N, N], c: f32[N, N]) -> (y: f32[N, N]) {
      y[i, j] = a[i, j] - sum(c[i, k] * a[k, l] * c[i, l] for k, l)
    }"""
    kernel = isaac.compile(source, device=ptx_device)
    a, c = sample("f32", 300, 300), sample("f32", 300, 300, salt="c")
    c[5, 7] = np.inf
    expected = isaac.compile(source, device="cpu")(a, c)
    for schedule in [each for each in kernel.schedules(a, c) if "factor=true" in each][:6]:
        assert_matches(kernel(a, c, schedule=schedule), expected)
    assert ".entry" in kernel.ptx(*[isaac.Spec((4096, 4096), "f32")] * 2)


@pytest.mark.parametrize("size", [0.01, 1, 8])
def test_capped_scores_keep_their_log_sum(ptx_device, size):
    source = """kernel f(q: f16[M, D], k: f16[N, D]) -> (o: f16[M, D], level: f32[M]) {
      let s[i, j] = 30 * tanh(sum(q[i, d] * k[j, d] for d) * rsqrt(D) / 30)
      level[i] = logsumexp(s[i, j] for j)
      o[i, d] = sum(f16(exp(s[i, j] - level[i])) * k[j, d] for j)
    }"""
    q, k = (sample("f16", count, 64) * np.float16(size) for count in (70, 200))
    scores = 30 * np.tanh(q.astype(float) @ k.astype(float).T / 240)
    kernel = isaac.compile(source, device=ptx_device)
    _, level = kernel(q, k, schedule=next(each for each in kernel.schedules(q, k) if "chain=true" in each))
    np.testing.assert_allclose(level, np.logaddexp.reduce(scores, 1), atol=2e-5)
