"""Each way of moving a tile gives the right result, at every alignment and at a tensor's edges."""

import isaac
import numpy as np
import pytest
from reference import assert_matches, convolve, exact, sample, softmax

SPANS = "isaac-promote-shared{reads=threads writes=threads spans=true}"
IN_REGISTERS = "reads=tma lhs-in-registers=true spans=true"


def schedule(tile, layouts, *rest, rewrite=""):
    start = f"isaac-normalize,isaac-recognize,isaac-rewrite{{{rewrite}}},isaac-fuse"
    return ",".join([start, f"isaac-tile{{sizes={tile}}}", f"isaac-assign-layouts{{{layouts}}}", *rest])


def product(tile, layouts, staging, pipeline, rewrite=""):
    rest = f"isaac-promote-shared{{{staging}}}", f"isaac-pipeline{{{pipeline}}}"
    return schedule(tile, f"wgmma=true {layouts}", *rest, rewrite=rewrite)


@pytest.mark.parametrize("element", ["bf16", "f32"])
@pytest.mark.parametrize("first, gap", [(0, 0), (3, 0), (0, 3), (5, 4)])
@pytest.mark.parametrize("tile, threads", [("64,37", "64,1"), ("30,40", "15,4"), ("3,32", "1,32")])
def test_spans_touch_nothing_beside_their_rows(ptx_device, element, first, gap, tile, threads):
    def rows(memory):
        return memory[first : first + 101 * (37 + gap)].reshape(101, -1)[:, :37]

    x, memory = rows(sample(element, 4200)), sample(element, 4200, salt="out")
    expected = exact(memory)
    rows(expected)[:] = softmax(exact(x))
    pinned = schedule(tile, f"threads={threads}", SPANS)
    isaac.Library(ptx_device)["softmax"](x, out=rows(memory), schedule=pinned)
    assert_matches(rows(memory), rows(expected))
    rows(memory)[:] = rows(expected)[:] = 0
    np.testing.assert_array_equal(exact(memory), expected)


@pytest.mark.parametrize("dynamic", [(), ["N"]])
@pytest.mark.parametrize("length", [1001, 1006, 1023])
def test_vectors_end_with_their_tensor(ptx_device, dynamic, length):
    source = "kernel f(x: f16[N]) -> (y: f16[N], total: f32[]) { y[i] = 2 * x[i]; total = sum(x[i] for i) }"
    x, memory = sample("f16", length), np.zeros(1024, np.float16)
    total = np.zeros((), np.float32)
    isaac.compile(source, device=ptx_device, dynamic=dynamic)(x, out=(memory[:length], total))
    np.testing.assert_array_equal(memory, np.pad(2 * x, (0, 1024 - length)))
    assert_matches(total, exact(x).sum())


@pytest.mark.parametrize("split, threads", [(16, "1,64"), (3, "1,2"), (5, "2,64")])
def test_a_cluster_shares_a_row(ptx_device, split, threads):
    x = sample("f32", 7, 3001)
    pinned = schedule(f"2,256 split={split}", f"threads={threads}")
    assert_matches(isaac.Library(ptx_device)["softmax"](x, schedule=pinned), softmax(exact(x)))


@pytest.mark.parametrize("condition", ["z[m, k] > 0", "z[0, k] > 0", "z[m, 0] > 0"])
def test_an_operand_that_data_masks_is_still_loaded_in_vectors(ptx_device, condition):
    source = f"""kernel f(a: f16[M, K], z: f16[M, K], b: f16[N, K]) -> (y: f16[M, N]) {{
      y[m, n] = sum(where({condition}, a[m, k], f16(0)) * b[n, k] for k)
    }}"""
    a, z, b = sample("f16", 128, 192), sample("f16", 128, 192, salt="z"), sample("f16", 64, 192)
    kept = np.broadcast_to({"z[m, k] > 0": z, "z[0, k] > 0": z[:1], "z[m, 0] > 0": z[:, :1]}[condition] > 0, a.shape)
    a[~kept] = np.inf
    kernel, pinned = (
        isaac.compile(source, device=ptx_device),
        product("64,64,64", "warps=4,1", "reads=tma", "copiers=4"),
    )
    assert_matches(kernel(a, z, b, schedule=pinned), np.where(kept, exact(a), 0) @ exact(b).T)
    # Each copier has 32 elements of `a`, in four rows.
    assert kernel.ptx(a, z, b, schedule=pinned).count("ld.global.b16") <= 4


def test_a_pipeline_may_look_ahead(ptx_device):
    a, b = sample("f16", 256, 128), sample("f16", 128, 64)
    pinned = product("64,64,64 lookahead=1", "warps=4,1", "reads=tma", "stages=2")
    assert_matches(isaac.Library(ptx_device)["gemm"](a, b, schedule=pinned), exact(a) @ exact(b))


@pytest.mark.parametrize("length", [5, 130, 1500, 1536, 4000])
def test_a_cluster_takes_turns_along_a_row(ptx_device, length):
    x = sample("f32", 7, length)
    pinned = schedule("2,512 split=3 interleave=128", "threads=2,32 runs=1,4")
    assert_matches(isaac.Library(ptx_device)["softmax"](x, schedule=pinned), softmax(exact(x)))


@pytest.mark.parametrize(
    "element, m, n, k, pinned",
    [
        ("f16", 35, 333, 512, product("48,128,64 split=3", "warps=8,1 swap=true", IN_REGISTERS, "copiers=4")),
        ("f16", 70, 133, 64, product("64,64,64", "warps=4,1", "writes=threads chunks=2 spans=true", "copiers=4")),
        ("f16", 900, 644, 132, product("64,64,64 resident=1", "warps=4,1", "reads=tma", "teams=2 copiers=4")),
        ("f32", 100, 24, 256, product("64,24,32 split=8", "warps=4,1", "reads=tma", "copiers=4", "split-f32=true")),
    ],
)
def test_products_of_unaligned_rows(ptx_device, element, m, n, k, pinned):
    a, b = sample(element, m, k), sample(element, k, n)
    assert_matches(isaac.Library(ptx_device)["gemm"](a, b, schedule=pinned), exact(a) @ exact(b))


@pytest.mark.parametrize(
    "element, image, filters, stride, tile, layouts",
    [
        ("f16", (64, 7, 7), (80, 3), 1, "1,64,7,8,32,3,3 split=2", "warps=4,1 swap=true"),
        ("f16", (32, 28, 28), (64, 3), 1, "1,64,4,32,16,3,3", "warps=4,1 swap=true"),
        ("f16", (3, 64, 62), (64, 7), 2, "1,64,8,16,3,8,8", "warps=8,1"),
        ("f32", (3, 33, 35), (24, 3), 1, "1,24,4,16,3,4,4", "warps=4,1"),
    ],
)
def test_windows_staged_by_threads(ptx_device, element, image, filters, stride, tile, layouts):
    pinned = product(tile, layouts, IN_REGISTERS, "copiers=8", "split-f32=true")
    (count, taps), geometry = filters, {"stride": stride, "padding": filters[1] // 2}
    x, w = sample(element, 2, *image), sample(element, count, image[0], taps, taps)
    # An infinity spoils only the windows that hold it, whatever shares its row in shared memory.
    x[0, 0, 3, 0], w[:] = np.inf, np.abs(w)
    y = isaac.Library(ptx_device)["conv2d"](x, w, **geometry, schedule=pinned)
    assert_matches(y, convolve(x, w, **geometry))


@pytest.mark.parametrize("element, depth", [("f16", 64), ("f32", 32)])
@pytest.mark.parametrize("n, k", [(129, 72), (134, 72), (140, 68), (135, 200), (129, 71)])
@pytest.mark.parametrize("transposed", [False, True])
def test_loose_rows_at_each_skew(ptx_device, element, depth, n, k, transposed):
    n, k = (k, n) if transposed else (n, k)
    a, b = sample(element, 24, k), sample(element, n, k).T if transposed else sample(element, k, n)
    # What lies beside a row in its box must not reach the sum.
    b[0, 8], a[:] = np.inf, np.abs(a)
    pinned = product(f"24,64,{depth}", "warps=4,1 swap=true", IN_REGISTERS, "copiers=4", "split-f32=true")
    gemm = isaac.Library(ptx_device)["gemm"]
    assert_matches(gemm(a, b, schedule=pinned), exact(a) @ exact(b))


@pytest.mark.parametrize(
    "image, filters, stride, tile",
    [((3, 40, 48), (64, 7), 2, "1,64,8,16,3,8,8"), ((1, 20, 304), (16, 5), 2, "1,16,1,128,8,8")],
)
def test_a_first_layer_reads_its_image_by_tma(ptx_device, image, filters, stride, tile):
    pinned = product(tile, "warps=8,1", IN_REGISTERS, "copiers=4")
    (count, taps), geometry = filters, {"stride": stride, "padding": filters[1] // 2}
    x, w = sample("f16", 2, *image), sample("f16", count, image[0], taps, taps)
    conv2d = isaac.Library(ptx_device)["conv2d"]
    assert "cp.async.bulk.tensor" in conv2d.ptx(x, w, **geometry, schedule=pinned)
    assert_matches(conv2d(x, w, **geometry, schedule=pinned), convolve(x, w, **geometry))


def test_idle_copiers_are_not_lapped_by_tma(ptx_device):
    """The copiers stage the filter once. A warp of them that then waited for each stage could miss a phase."""
    pinned = product("1,8,4,16,2,4,4 resident=1", "warps=4,1", IN_REGISTERS, "stages=1 copiers=16")
    x, w = sample("f16", 24, 2, 64, 64), sample("f16", 8, 2, 3, 3)
    assert_matches(isaac.Library(ptx_device)["conv2d"](x, w, padding=1, schedule=pinned), convolve(x, w, padding=1))


def test_teams_share_the_stage_of_an_epilogue_with_two_reads_and_two_writes(ptx_device):
    source = """kernel f(x: bf16[M, K], w: bf16[N, K], a: bf16[M, N], b: bf16[M, N])
        -> (p: bf16[M, N], q: bf16[M, N]) {
      let h[m, n] = sum(x[m, k] * w[n, k] for k)
      p[m, n] = h[m, n] * silu(a[m, n])
      q[m, n] = h[m, n] * b[m, n] * sigmoid(a[m, n])
    }"""
    # Some blocks get three tiles, so that the stage goes back to the first team.
    shapes = (128 * 270, 32), (128, 32), (128 * 270, 128), (128 * 270, 128)
    arguments = [sample("bf16", *shape, salt=number) for number, shape in enumerate(shapes)]
    schedule = (
        "isaac-normalize,isaac-recognize,isaac-fuse,isaac-tile{sizes=128,128,16 resident=1},"
        "isaac-assign-layouts{wgmma=true warps=4,1},isaac-promote-shared{reads=tma writes=tma chunks=8 epilogue=true},"
        "isaac-pipeline{stages=4 teams=2}"
    )
    kernel = isaac.compile(source, device=ptx_device)
    assert "stages = 1 " in kernel.mlir(*arguments, schedule=schedule, arch="sm_90a")
    expected = isaac.compile(source, device="cpu")(*arguments)
    for found, wanted in zip(kernel(*arguments, schedule=schedule), expected, strict=True):
        assert_matches(found, wanted)
