"""A large program's regions are cached and tuned alone, and serve every kernel that has them."""

import json

import isaac
import numpy as np
from reference import assert_matches, sample


def chain(layers, **options):
    body = "".join(
        f"let x{n + 1}[m, n] = f32(tanh(scale * sum(x{n}[m, k] * w[{n}, n, k] for k)))\n" for n in range(layers)
    )
    head = f"kernel chain(x0: f32[M, 16], w: f32[{layers}, 16, 16], scale: f32 = 0.25) -> (y: f32[M, 16])"
    return isaac.compile(f"{head} {{\n{body}y[m, n] = x{layers}[m, n]\n}}", **options)


def call_and_compare(kernel, layers, rows=8):
    x, w = sample("f32", rows, 16), sample("f32", layers, 16, 16)
    expected = x.astype(float)
    for weights in w:
        expected = np.tanh(0.25 * expected @ weights.T)
    assert_matches(kernel(x, w), expected)
    return x, w


def count_binaries(command):
    return int(command("cache", "list").stdout.splitlines()[-1].split(" and ")[1].split()[0])


def test_kernels_share_the_code_of_equal_regions(command, ptx_device):
    call_and_compare(chain(60, device=ptx_device), 60)
    first = count_binaries(command)
    assert 1 < first < 8

    again = chain(60, device=ptx_device)
    call_and_compare(again, 60)
    assert (again.variants_compiled, again.variants_loaded) == (0, 1)
    call_and_compare(chain(64, device=ptx_device), 64)
    assert count_binaries(command) < 2 * first


def test_a_regions_result_serves_another_kernel(ptx_device):
    x, w = call_and_compare(chain(64, device=ptx_device, dynamic=["M"]), 64)
    tuned = chain(60, device=ptx_device, dynamic=["M"])
    result = tuned.tune(x, w[:60], budget=1)
    assert result.trials and all(trial.status != "wrong" for trial in result.trials)
    assert tuned.schedule(x, w[:60]) == result.schedule
    assert tuned.tune(x, w[:60]).trials == []
    call_and_compare(tuned, 60, rows=12)

    export = json.loads(isaac.Cache().export())
    regions = [row for row in export["results"] if row["problem"] == ""]
    assert len(regions) == result.schedule.count("isaac-region") > 0
    for row in regions:
        row |= {"schedule": "canonicalize," + row["schedule"], "microseconds": 0}
    isaac.Cache().merge(json.dumps(export))
    other = chain(64, device=ptx_device, dynamic=["M"])
    assert "canonicalize" in other.schedule(x, w) and other.plan(x, w).schedule == other.schedule(x, w)
    call_and_compare(other, 64)


def test_each_of_its_schedules_can_be_pinned():
    kernel = chain(60, device="sim")
    x, w = call_and_compare(kernel, 60)
    first, second = kernel.schedules(x, w)[:2]
    assert first == kernel.schedule(x, w) != second
    assert_matches(kernel(x, w, schedule=second), kernel(x, w))
    assert len(kernel.time_launches(x, w)) == len(kernel.plan(x, w).launches)
