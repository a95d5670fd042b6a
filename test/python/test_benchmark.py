"""The benchmark's kernels agree with their PyTorch peers, and a case that fails costs only itself."""

import os
import time

import pytest

pytest.importorskip("torch")

from benchmark import checks, inductor, isolation
from benchmark.case import as_tuple, bf16, f16, f32
from benchmark.studies import search
from benchmark.suites import deepbench, extra, problems, standard, survey

SMALL = [
    problems.gemm("gemm", f16, 9, 10, 11, "tn"),
    problems.batched("gemm", bf16, 2, 9, 10, 11),
    *(make(24, 16, 32) for make in (problems.gemm_tf32, problems.gemm_i8, problems.gemm_fp8, problems.min_plus)),
    *(problems.fused(kernel, 9, 20, 32) for kernel in ("linear_gelu", "swiglu", "norm_linear", "nearest_centroid")),
    *(problems.streaming(kernel, bf16, 9, 20) for kernel in ("layer_norm", "add_rms_norm", "cross_entropy")),
    *(problems.conv(layout, f16, 2, 3, (9, 8), 4, (3, 2), 2, 1) for layout in ("nchw", "nhwc")),
    problems.conv3d(f32, 1, 2, (3, 4, 5), 3),
    problems.depthwise(bf16, 2, 3, 8, 3),
    problems.conv_block(f16, 1, 4, 5, 6, 3),
    extra.rotary(bf16, 2, 5, 3, 16),
    extra.group_norm_silu(f16, 2, 12, 8, 4),
    extra.geglu(bf16, 5, 48),
    extra.heat_step(f32, 6, 7, 8),
    extra.embedding_bag(f32, 50, 16, 6, 5),
    extra.tensor_network(bf16, 8, 8),
    extra.adam(f32, 100),
    extra.attention_scores(bf16, 2, 16, 3, 8),
    extra.gravity(100),
    extra.layer_norm_grad(bf16, 20, 32),
    extra.softmax("causal_softmax", bf16, 2, 24, 24),
    extra.softmax("masked_softmax", bf16, 2, 5, 40),
    extra.softmax("tempered_softmax", f32, 3, 100),
    extra.softmax("log_softmax", bf16, 3, 100),
    extra.softmax("channel_softmax", f32, 2, 21, 16),
    extra.conv_grad("conv_transpose2d", f16, 2, 4, 8, 6, 4, 2),
    extra.conv_grad("conv2d_input_grad", f16, 2, 4, 8, 6, 3, 2),
    extra.conv_grad("conv2d_weight_grad", f16, 2, 4, 8, 6, 3, 2),
    survey.conv(f16, (2, 3, 40), (4, 3, 3), 2, 2, 2),
    survey.conv(f32, (2, 6, 8, 8), (6, 1, 3, 3), padding=1),
    survey.channels_last(survey.conv(f16, (2, 6, 8, 8), (4, 3, 3, 3), 2, 1)),
    *survey.scalable(shrink=128),
]


@pytest.mark.parametrize("case", SMALL, ids=lambda case: case.name)
def test_kernel_agrees_with_its_peer(case):
    inputs = case.inputs()
    outputs, expected = as_tuple(case.compile()(*inputs, **case.consts)), checks.reference(case, inputs)
    assert checks.wrong(case, outputs, expected) == ""
    assert checks.wrong(case, tuple(out + out.abs().max() + 1 for out in outputs), expected) != ""


def test_every_extra_kernel_is_tested():
    assert {case.kernel for case in extra.listed()} <= {case.kernel for case in SMALL}


def test_the_search_study_has_ten_problems():
    assert len({case.path for case in search.chosen()}) == 10


def test_recorded_run_has_the_standard_names():
    assert inductor.recorded_shares().keys() <= {case.path for case in standard.listed()}


def test_deepbench_is_column_major():
    assert [case.name for case in deepbench.products(f16, 8)][3] == "nt-f16-7000x1760x1760"


def test_deepbench_convolutions_are_what_the_kernel_can_say():
    for row in deepbench.rows("deepbench_conv.csv", 1):
        assert (row["pad_h"], row["stride_h"]) == (row["pad_w"], row["stride_w"])
        assert {row[key] for key in ("d", "t", "dil_h", "dil_w", "groups")} == {1}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_failure_costs_one_job():
    jobs = [lambda: 1, lambda: 1 // 0, lambda: os._exit(1), lambda: time.sleep(60), lambda: 5]
    first, raised, died, hung, last = isolation.run_each(jobs, timeout=3)
    assert (first, last) == (1, 5)
    assert "ZeroDivisionError" in raised.reason and "died" in died.reason and "no result" in hung.reason
