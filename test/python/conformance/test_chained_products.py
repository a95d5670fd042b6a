"""A product that feeds another within a launch gives what two launches would."""

import isaac
import numpy as np
import pytest
from reference import assert_matches, sample

ATTENTION = """kernel f<T>(q: T[B, M, D], k: T[B, N, D], v: T[B, N, E], bias: T[M, N]) -> (o: T[B, M, E]) {
  let s[b, i, j] = sum(q[b, i, d] * k[b, j, d] for d) * rsqrt(D) + bias[i, j]
  let top[b, i] = max(s[b, i, j] for j FILTER)
  let p[b, i, j] = exp(s[b, i, j] - top[b, i])
  o[b, i, e] = sum(T(p[b, i, j]) * v[b, j, e] for j FILTER) / sum(p[b, i, j] for j FILTER)
}"""
ONE_LOOP = "isaac-normalize,isaac-recognize{online=true},isaac-rewrite,isaac-fuse{chain=true running=true}"
MLP = """kernel f<T>(x: T[M, K], up: T[H, K], down: T[N, H]) -> (y: T[N, M]) {
  y[n, m] = sum(down[n, j] * T(relu(sum(x[m, k] * up[j, k] * 0.25 for k))) for j)
}"""


def assert_chains_agree(device, source, *arguments):
    expected = isaac.compile(source, device="cpu")(*arguments)
    kernel = isaac.compile(source, device=device)
    schedules = [each for each in kernel.schedules(*arguments) if "chain=true" in each and "repack" not in each]
    assert schedules
    for schedule in schedules[:: len(schedules) // 3 + 1]:
        assert_matches(kernel(*arguments, schedule=schedule), expected)


@pytest.mark.parametrize("condition", ["", "if j <= i"])
@pytest.mark.parametrize("queries, keys, depth, width", [(256, 384, 64, 64), (197, 197, 40, 72)])
def test_attention(ptx_device, condition, queries, keys, depth, width):
    q, k, v = sample("f16", 2, queries, depth), sample("f16", 2, keys, depth, salt="k"), sample("f16", 2, keys, width)
    v[1, 150, 3] = np.inf
    bias = sample("f16", queries, keys)
    assert_chains_agree(ptx_device, ATTENTION.replace("FILTER", condition), q, k, v, bias)


@pytest.mark.parametrize("condition", ["", "if j < i", "if i - 150 < j and j <= i", "if bias[0, j] < 1"])
@pytest.mark.parametrize("divides", [True, False])
@pytest.mark.parametrize(
    "tile, layouts, reads", [("128,32,64,32", "wgmma=true warps=8,1", "tma"), ("32,16,48,32", "warps=2,1", "none")]
)
def test_a_running_maximum_meets_any_scores(ptx_device, condition, divides, tile, layouts, reads):
    q, k, v = (sample("bf16", 1, 400, 32, salt=name) for name in "qkv")
    bias = sample("bf16", 400, 400)
    v[0, 390, 3] = np.inf
    bias[300] = bias[301, :260] = bias[302, 10:] = -np.inf
    bias[303, 200], bias[304, 200] = np.inf, np.nan
    bias[305], bias[306], bias[307] = np.arange(400) * 4, np.arange(400) * -4, -3e38
    source = (
        ATTENTION
        if divides
        else ATTENTION.replace(" / sum(p[b, i, j] for j FILTER)", " + 0 * sum(p[b, i, j] for j FILTER)")
    )
    source = source.replace("FILTER", condition)
    pinned = (
        f"{ONE_LOOP},isaac-tile{{sizes={tile}}},isaac-assign-layouts{{{layouts}}},isaac-promote-shared{{reads={reads}}}"
    )
    pinned += ",isaac-pipeline" * (reads == "tma")
    assert_matches(
        isaac.compile(source, device=ptx_device)(q, k, v, bias, schedule=pinned),
        isaac.compile(source, device="cpu")(q, k, v, bias),
    )


@pytest.mark.parametrize(
    "old, new",
    [
        ("v[b, j, e] for j FILTER", "v[b, j, e] for j if j > 3"),
        ("T(p[b, i, j])", "T(p[b, i, j] + 1)"),
        ("T(p[b, i, j])", "T(p[b, i, j] * bias[0, j])"),
        ("T(p[b, i, j])", "T(where(bias[i, j] > 0, p[b, i, j], 0))"),
        ("T(p[b, i, j])", "T(p[b, i, j] * top[b, i])"),
        ("T(p[b, i, j])", "T(exp(s[b, i, j] / 2 - top[b, i]))"),
    ],
)
def test_other_weights_wait_for_their_maximum(old, new):
    head = isaac.Spec((8, 1024, 64), "bf16")
    kernel = isaac.compile(ATTENTION.replace(old, new).replace("FILTER", ""), device="sim")
    assert not any("running" in each for each in kernel.schedules(head, head, head, isaac.Spec((1024, 1024), "bf16")))


@pytest.mark.parametrize("sign, runs", [("/", True), ("+", False)])
def test_a_sum_of_weights_that_shows_in_f32_is_blocked(sign, runs):
    source = ATTENTION.replace("o: T[", "o: f32[").replace("FILTER) / sum", f") {sign} sum").replace("FILTER", "")
    head = isaac.Spec((8, 16384, 64), "bf16")
    schedules = isaac.compile(source, device="sim").schedules(head, head, head, isaac.Spec((16384, 16384), "bf16"))
    assert any("running" in each for each in schedules) == runs


def test_no_score_exceeds_its_maximum(ptx_device):
    """A score that was rounded otherwise in the product than in the maximum would overflow `exp`."""
    q, k, v = (sample("bf16", 1, 256, 48, salt=name) for name in "qkv")
    bias = (sample("bf16", 256, 256) * 2.0**40).astype(q.dtype)
    q = (q * 2.0**40).astype(q.dtype)
    kernel = isaac.compile(ATTENTION.replace("FILTER", ""), device=ptx_device)
    expected = isaac.compile(ATTENTION.replace("FILTER", ""), device="cpu")(q, k, v, bias)
    variants = {each.partition(",isaac-tile")[0]: each for each in reversed(kernel.schedules(q, k, v, bias))}
    for schedule in variants.values():
        assert_matches(kernel(q, k, v, bias, schedule=schedule), expected)


def test_the_fed_operand_may_be_either_factor(ptx_device):
    assert_chains_agree(ptx_device, MLP, sample("bf16", 1000, 48), sample("bf16", 200, 48), sample("bf16", 32, 200))


def test_long_attention_stores_no_scores():
    head = isaac.Spec((8, 16384, 64), "bf16")
    kernel = isaac.compile(ATTENTION.replace("FILTER", ""), device="sim")
    assert kernel.workspace_bytes(head, head, head, isaac.Spec((16384, 16384), "bf16")) == 0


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
