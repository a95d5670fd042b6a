"""Reductions that ride in another launch, under every kind of schedule that the search proposes for them."""

import re

import isaac
import pytest
from reference import assert_matches, sample

NORM_GRADIENT = """kernel f(x: bf16[M, N], g: f32[N], dy: bf16[M, N]) -> (dx: bf16[M, N], dg: f32[N], db: f32[N]) {
  let along[m] = mean(dy[m, n] * g[n] * x[m, n] for n)
  dx[m, n] = dy[m, n] * g[n] - along[m] * x[m, n]
  dg[n] = sum(dy[m, n] * x[m, n] for m)
  db[n] = sum(dx[m, n] for m)
}"""
MASK = """kernel f(x: f32[M, N], y: f32[M, N]) -> (z: f32[M, N], best: i64[N], top: f32[N]) {
  z[m, n] = where(y[m, n] > 0, x[m, n], 0)
  best[n] = argmax(x[m, n] + y[m, n] for m)
  top[n] = max(x[m, n] for m)
}"""
STATISTICS = """kernel f(a: bf16[M, K], b: bf16[N, K]) -> (c: bf16[M, N], centre: f32[N], variance: f32[N]) {
  c[m, n] = sum(a[m, k] * b[n, k] for k) + 50
  centre[n] = mean(c[m, n] for m)
  variance[n] = mean((c[m, n] - centre[n]) ** 2 for m)
}"""
LOG_SUM = """kernel f(a: bf16[M, K], b: bf16[N, K]) -> (c: bf16[M, N], level: f32[M]) {
  c[m, n] = sum(a[m, k] * b[n, k] for k)
  level[m] = logsumexp(c[m, n] for n)
}"""
TRANSPOSED = """kernel f(dy: bf16[N, H, W, K], w: bf16[C, 3, 3, K], x: bf16[N, P, Q, C])
    -> (dx: bf16[N, P, Q, C], along: f32[C]) {
  dx[n, p, q, c] = sum(pad(dy[n, (p + 1 - r) // 2, (q + 1 - s) // 2, k], 0) * w[c, r, s, k]
                       for r, s, k if (p + 1 - r) % 2 == 0 and (q + 1 - s) % 2 == 0)
  along[c] = sum(dx[n, p, q, c] * x[n, p, q, c] for n, p, q)
}"""
POOLED = """kernel f(x: f32[N, H, W, C], w: f32[3, 3, C]) -> (y: f32[N, H, W, C], pooled: f32[N, C]) {
  y[n, p, q, c] = relu(sum(pad(x[n, p + r - 1, q + s - 1, c], 0) * w[r, s, c] for r, s))
  pooled[n, c] = mean(y[n, p, q, c] for p, q)
}"""


def bf16(*shapes):
    return [sample("bf16", *shape, salt=number) for number, shape in enumerate(shapes)]


def norm_arguments(m, n):
    return sample("bf16", m, n), sample("f32", n), sample("bf16", m, n, salt="dy")


def integers(*shapes):
    """Their sums are exact, so that the reference rounds every product's result alike."""
    return [(x * 2).round() for x in bf16(*shapes)]


CASES = {
    "norm": (NORM_GRADIENT, norm_arguments(301, 72)),
    "mask": (MASK, (sample("f32", 203, 50), sample("f32", 203, 50, salt="y"))),
    "statistics": (STATISTICS, integers((328, 64), (72, 64))),
    "log-sum": (LOG_SUM, integers((70, 32), (333, 32))),
    "transposed": (TRANSPOSED, integers((2, 6, 5, 16), (16, 3, 3, 16), (2, 11, 10, 16))),
    "pooled": (POOLED, (sample("f32", 2, 9, 11, 24), sample("f32", 3, 3, 24))),
}


def assert_agrees(source, arguments, device, schedules, **options):
    kernel = isaac.compile(source, device=device, **options)
    expected = isaac.compile(source, device="cpu")(*arguments)
    for schedule in schedules:
        for found, wanted in zip(kernel(*arguments, schedule=schedule), expected, strict=True):
            assert_matches(found, wanted)


def riding(first, *others, products=False, online=False):
    """A schedule with these options of isaac-tile, isaac-assign-layouts and so on for the first launch."""
    passes = zip(("tile", "assign-layouts", "promote-shared", "pipeline"), (first, *others), strict=False)
    return (
        f"isaac-normalize,isaac-recognize{{products={products} online={online}}},isaac-rewrite,".lower()
        + "isaac-fuse{partials=true},"
        + ",".join(f"isaac-{name}{{launch=0 {options}}}" for name, options in passes)
        + ",isaac-tile{launch=1},isaac-assign-layouts{launch=1}"
    )


@pytest.mark.parametrize("name", CASES)
def test_the_proposed_schedules(name, ptx_device):
    source, arguments = CASES[name]
    proposed = isaac.compile(source, device=ptx_device).schedules(*arguments)
    schedules = [each for each in proposed if "partials=true" in each]
    assert schedules
    assert_agrees(source, arguments, ptx_device, schedules[:: len(schedules) // 6 + 1])


@pytest.mark.parametrize(
    "tile",
    [
        "sizes=4,128",
        "sizes=4,32",
        "sizes=4,32 split=4",
        "sizes=4,128 cluster=3",
        "sizes=4,32 resident=1",
        "sizes=2,128 resident=1",
        "sizes=2,128 resident=1 prefetch=1 lookahead=132",
    ],
)
@pytest.mark.parametrize("dynamic", [(), "M"])
def test_rows_give_column_sums(tile, dynamic, ptx_device):
    schedule = riding(tile, "threads=2,16 runs=1,2")
    assert_agrees(NORM_GRADIENT, norm_arguments(601, 72), ptx_device, [schedule], dynamic=dynamic)


@pytest.mark.parametrize("name", ["statistics", "log-sum"])
@pytest.mark.parametrize("tile", ["", "split=2", "cluster=2", "resident=1"])
@pytest.mark.parametrize("layout", ["wgmma=true warps=4,1", "wgmma=true warps=4,1 swap=true", "warps=2,2"])
def test_a_product_gives_parts_along_either_side(name, tile, layout, ptx_device):
    """The last tiles move back, and what they overlap counts once."""
    options = f"sizes=64,64,16 {tile}", layout, "reads=tma writes=threads", "stages=2"
    assert_agrees(*CASES[name], ptx_device, [riding(*options, products=True, online=True)])


def test_nothing_rides_with_a_scan(ptx_device):
    source = """kernel f(x: f32[M, N]) -> (y: f32[M, N], total: f32[N]) {
      let running[m, n < N] = sum(x[m, j] for j if j <= n)
      y[m, n] = 2 * x[m, n]
      total[n] = sum(x[m, n] * running[m, n] for m)
    }"""
    schedule = "isaac-normalize,isaac-index,isaac-fuse{partials=true},isaac-tile,isaac-assign-layouts"
    assert_agrees(source, [sample("f32", 40, 300)], ptx_device, [schedule])


def test_a_norm_gradient_reads_its_inputs_once():
    rows = isaac.Spec((16384, 4096), "bf16")
    plan = isaac.compile(NORM_GRADIENT).plan(rows, isaac.Spec((4096,), "f32"), rows, arch="sm_90a")
    assert len(plan.launches) == 2
    assert sum(launch.bytes for launch in plan.launches) < 1.1 * 3 * 16384 * 4096 * 2


@pytest.mark.parametrize("option", ["realign=true", "split=2 interleave=16"])
def test_tiles_out_of_place_are_refused(option, ptx_device):
    with pytest.raises(isaac.Error, match=re.escape("partial results rule out")):
        schedule = riding(f"sizes=4,64 {option}", "threads=2,16")
        isaac.compile(NORM_GRADIENT, device=ptx_device)(*norm_arguments(64, 75), schedule=schedule)
