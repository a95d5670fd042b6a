"""TMA copies a paged or cut operand, and the results are those of the source."""

import isaac
import numpy as np
import pytest
from reference import assert_matches, sample

DECODE = """kernel f<C>(q: bf16[B, G, D], k: C[P, L, D], v: C[P, L, E], page: i32[B, S], length: i32[B])
    -> (o: bf16[B, G, E]) {
  let s[b, g, j < S * L] = sum(q[b, g, d] * bf16(pad(k[page[b, j // L], j % L, d], 0)) for d) * rsqrt(D)
  let top[b, g] = max(s[b, g, j] for j if j < length[b])
  let e[b, g, j] = exp(s[b, g, j] - top[b, g])
  o[b, g, d] = sum(bf16(e[b, g, j]) * bf16(pad(v[page[b, j // L], j % L, d], 0)) for j if j < length[b]) / max(
    sum(e[b, g, j] for j if j < length[b]), 1)
}"""
LATENT = DECODE.replace(" v: C[P, L, E],", "").replace("v[", "k[").replace("G, E]", "G, D - 64]")
ONE_LOOP = "isaac-normalize,isaac-recognize{online=true},isaac-rewrite,isaac-fuse{chain=true}"
LENGTHS = np.array([200, 0, 37], np.int32)


def paged(element, rows, *widths):
    """Caches with NaN past each length, and a table whose unused entries name no page."""
    count = -(-208 // rows)
    page = np.arange(3 * count, dtype=np.int32)[::-1].reshape(3, count).copy()
    caches = [sample(element, 3 * count, rows, width, salt=number) for number, width in enumerate(widths)]
    for pages, used in zip(page, LENGTHS, strict=True):
        for j in range(used, count * rows):
            for cache in caches:
                cache[pages[j // rows], j % rows] = np.nan
        pages[-(-used // rows) + 1 :] = -7
    return *caches, page, LENGTHS


def assert_right_by_tma(device, source, arguments, tile, layouts, pipeline=""):
    kernel = isaac.compile(source, device=device)
    schedule = (
        f"{ONE_LOOP},isaac-tile{{sizes={tile}}},isaac-assign-layouts{{{layouts}}},"
        f"isaac-promote-shared{{reads=tma}},isaac-pipeline{{{pipeline}}}"
    )
    assert "without TMA" not in kernel.explain(*arguments, schedule=schedule)
    assert_matches(kernel(*arguments, schedule=schedule), isaac.compile(source, device="cpu")(*arguments))
    return kernel.mlir(*arguments, schedule=schedule)


@pytest.mark.parametrize("rows", [16, 24, 64])
@pytest.mark.parametrize(
    "element, heads, tile, layouts, pipeline",
    [
        ("bf16", 4, "1,64,64,32,64", "wgmma=true warps=4,1", ""),
        ("bf16", 100, "1,128,64,48,64", "wgmma=true warps=8,1", "overlap=true"),
        ("bf16", 4, "1,16,64,32,64 split=4", "warps=1,1", ""),
        ("f8e4m3", 4, "1,16,64,64,64", "warps=1,1", ""),
        ("bf16", 1, "16,1,64,32,64", "warps=1,1", ""),
    ],
)
def test_pages_of_any_length(ptx_device, rows, element, heads, tile, layouts, pipeline):
    arguments = sample("bf16", 3, heads, 64), *paged(element, rows, 64, 64)
    assert_right_by_tma(ptx_device, DECODE, arguments, tile, layouts, pipeline)


@pytest.mark.parametrize("element, tile", [("bf16", "1,2,16,64,16,64 split=2"), ("f8e4m3", "1,4,16,64,16,64")])
def test_a_tile_takes_several_heads_of_a_page(ptx_device, element, tile):
    source = DECODE.replace("B, G", "B, H, G").replace("P, L", "P, L, H").replace("b, g", "b, h, g")
    *caches, page, length = paged(element, 16, 6 * 64, 6 * 64)
    arguments = sample("bf16", 3, 6, 4, 64), *(cache.reshape(-1, 16, 6, 64) for cache in caches), page, length
    assert_right_by_tma(ptx_device, source.replace("j % L,", "j % L, h,"), arguments, tile, "warps=1,1")


@pytest.mark.parametrize("rows, layouts", [(64, "wgmma=true warps=4,2"), (16, "warps=1,2")])
def test_keys_that_are_also_the_values_are_copied_once(ptx_device, rows, layouts):
    arguments = sample("bf16", 3, 16, 192), *paged("bf16", 32, 192)
    ir = assert_right_by_tma(ptx_device, LATENT, arguments, f"1,{rows},128,32,192", layouts)
    assert "isaac.view" in ir


@pytest.mark.parametrize("rows, heads", [(4, 4), (16, 1), (16, 8)])
def test_the_first_choices_for_pages(ptx_device, rows, heads):
    arguments = sample("bf16", 3, heads, 32), *paged("bf16", rows, 32, 48)
    kernel, expected = isaac.compile(DECODE, device=ptx_device), isaac.compile(DECODE, device="cpu")(*arguments)
    for schedule in kernel.schedules(*arguments)[:12:3]:
        assert_matches(kernel(*arguments, schedule=schedule), expected)


@pytest.mark.parametrize("condition", ["k < length[b]", "length[b] <= k < length[b] + 70"])
def test_a_product_ignores_what_lies_outside_its_range(ptx_device, condition):
    source = f"""kernel f(x: f16[B, K, M], w: f16[B, K, N], length: i32[B]) -> (y: f32[B, M, N]) {{
      y[b, m, n] = sum(x[b, k, m] * w[b, k, n] for k if {condition})
    }}"""
    x, w = sample("f16", 3, 300, 64), sample("f16", 3, 300, 128)
    for b, used in enumerate(LENGTHS):
        x[b, used + 70 :] = w[b, used + 70 :] = np.nan
    kernel = isaac.compile(source, device=ptx_device)
    schedule = next(each for each in kernel.schedules(x, w, LENGTHS) if "reads=tma" in each)
    assert "without TMA" not in kernel.explain(x, w, LENGTHS, schedule=schedule)
    assert_matches(kernel(x, w, LENGTHS, schedule=schedule), isaac.compile(source, device="cpu")(x, w, LENGTHS))


def test_a_bound_may_be_any_i64(ptx_device):
    source = """kernel f(x: f16[B, K, M], w: f16[B, K, N], last: i64[B]) -> (y: f32[B, M, N]) {
      y[b, m, n] = sum(x[b, k, m] * w[b, k, n] for k if k <= last[b])
    }"""
    last = np.array([-(2**63), -1, 0, 70, 199, 2**63 - 1])
    x, w = sample("f16", 6, 200, 64), sample("f16", 6, 200, 32)
    kept = np.where(np.arange(200)[:, None] <= last[:, None, None], x.astype(float), 0)
    assert_matches(isaac.compile(source, device=ptx_device)(x, w, last), kept.mT @ w.astype(float))


@pytest.mark.parametrize("dynamic", [(), {"S": range(1, 49)}])
@pytest.mark.parametrize("parts", [2, 3])
def test_parts_that_overhang_the_table(ptx_device, dynamic, parts):
    kernel = isaac.compile(DECODE, device=ptx_device, dynamic=dynamic)
    arguments = sample("bf16", 3, 4, 64), *paged("bf16", 16, 64, 64)
    schedule = ONE_LOOP.replace("rewrite", f"rewrite{{parts=1,{parts}}}") + (
        ",isaac-tile{launch=0 sizes=1,1,16,64,32,64},isaac-assign-layouts{launch=0 warps=1,1},"
        "isaac-promote-shared{launch=0 reads=tma},isaac-pipeline{launch=0},"
        "isaac-tile{launch=1},isaac-assign-layouts{launch=1}"
    )
    report = kernel.explain(*arguments, schedule=schedule)
    assert report.startswith("2 launches")
    assert "without TMA" not in report
    assert_matches(kernel(*arguments, schedule=schedule), isaac.compile(DECODE, device="cpu")(*arguments))


@pytest.mark.parametrize("dynamic", [(), ("S",), ("B", "S", "P")])
def test_a_few_long_sequences_are_shared_out(dynamic):
    cache = isaac.Spec((3000, 16, 128), "bf16")
    arguments = isaac.Spec((2, 8, 128), "bf16"), cache, cache, isaac.Spec((2, 750), "i32"), isaac.Spec((2,), "i32")
    schedule = isaac.compile(DECODE, device="sim", dynamic=dynamic).schedule(*arguments)
    assert "chain=true" in schedule
    assert "parts=" in schedule or "split=" in schedule
    assert "copiers" not in schedule


def test_a_long_table_is_priced_at_the_end_of_its_range():
    def predict(slots, dynamic):
        cache = isaac.Spec((50000, 16, 128), "bf16")
        table, lengths = isaac.Spec((8, slots), "i32"), isaac.Spec((8,), "i32")
        kernel = isaac.compile(DECODE, device="sim", dynamic=dynamic)
        schedule = ONE_LOOP + (
            ",isaac-tile{launch=0 sizes=1,16,128,32,128},isaac-assign-layouts{launch=0 warps=1,1},"
            "isaac-promote-shared{launch=0 reads=tma},isaac-pipeline{launch=0}"
        )
        return kernel.plan(
            isaac.Spec((8, 8, 128), "bf16"), cache, cache, table, lengths, schedule=schedule
        ).microseconds

    assert predict(2000, {"S": range(1025, 4097)}) == pytest.approx(predict(4096, ()), rel=0.1)
