"""The benchmark's kernels agree with their PyTorch peers, and a case that fails costs only itself."""

import os
import time
from dataclasses import replace

import pytest

pytest.importorskip("torch")

import torch
from benchmark import checks, isolation, measure, measure_model, recorded, results, timing
from benchmark.case import as_tuple, bf16, f16, f32, fp8
from benchmark.studies import search
from benchmark.suites import attention, deepbench, extra, indexed, layers, models, problems, quantized, standard, survey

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
LAYERS = [
    attention.unmasked(2, 2, 9, 20, 16),
    attention.causal(1, 4, 2, 20, 16),
    attention.windowed(1, 2, 20, 16, window=5),
    attention.capped(1, 2, 20, 16),
    attention.biased(3, 2, 9, 16),
    attention.packed(2, 16, 7, 1, 12),
    attention.paged(3, 2, 2, 16, 8, page=4),
    attention.paged(1, 2, 1, 16, 8, page=8, dtype=fp8),
    attention.latent(2, 3, 16, d=24, value=16, page=4),
    *(make(3, 16, 256) for make in (quantized.gptq, quantized.code_book, quantized.mxfp4, quantized.int8)),
    quantized.block_scaled(5, 128, 256),
    quantized.conv_int8(2, 5, 4, 6),
    indexed.expert_linear(40, 3, 16, 8),
    indexed.expert_weight_grad(40, 3, 16, 8),
    indexed.mixture(9, 4, 2, 16, 8),
    indexed.embedding_grad(50, 20, 8),
    indexed.messages(10, 40, 4),
    indexed.histogram(500, 16),
    indexed.running_sum(1, 100),
    indexed.top_k(3, 100, 5),
    indexed.best_matches(4, 50, 8, 3),
    layers.trained_attention(attention.causal(1, 2, 2, 20, 16), 1, 2, 20, 16),
    layers.trained_attention(attention.capped(1, 2, 20, 16), 1, 2, 20, 16),
    layers.rms_norm(9, 32),
    layers.swiglu_mlp(9, 16, 24),
    layers.linear_loss(9, 30, 16),
    layers.conv_norm(2, 4, 6),
    layers.depthwise(2, 3, 8),
]
TEXT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 4}
LLAMA = TEXT | {"intermediate_size": 24, "num_key_value_heads": 2}
RESNET = {"side": 32, "layers": (1,) * 4, "channels": (2,) * 4}
MODELS = [
    models.decode(2, 8, 50, LLAMA),
    models.prefill(6, 50, LLAMA),
    models.bert(2, 6, 50, intermediate_size=24, **TEXT),
    models.vision("resnet50", 2, **RESNET),
    models.gpt2_training(2, 6, 50, **TEXT),
    models.vision_training("resnet50", 8, **RESNET),
]
METHOD = {"effort": timing.QUICK, "budget": None, "inductor": None}


class HostReplay:
    """Stands in for a CUDA graph, and takes a microsecond."""

    replays = 1

    def __init__(self, function, sets, calls, effort):
        self.fresh_outputs = lambda: as_tuple(function(*sets[-1]))
        self.fresh_outputs()

    def time(self, replays):
        return 1.0


@pytest.fixture
def without_gpu(monkeypatch):
    for module in measure, measure_model:
        monkeypatch.setattr(module, "Replay", HostReplay)
        monkeypatch.setattr(module, "set_up_torch", lambda *case: None)
    monkeypatch.setattr(measure, "COLD_BYTES", 1)
    monkeypatch.setattr(checks, "overtakes", lambda *arguments: False)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)


@pytest.mark.parametrize("case", SMALL + LAYERS, ids=lambda case: case.path)
def test_kernel_agrees_with_its_peer(case):
    inputs = case.inputs()
    outputs, expected = as_tuple(case.bind(case.compile())(*inputs)), checks.reference(case, inputs)
    assert checks.wrong(case, outputs, expected) == ""
    assert checks.wrong(case, tuple(out + out.abs().max() + 1 for out in outputs), expected) != ""


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("case", LAYERS, ids=lambda case: case.path)
def test_rivals_do_the_same_job(case):
    inputs = case.inputs()
    expected = checks.reference(case, inputs)
    needs_gpu = {"cudnn", "cudnn-grouped", "efficient", "efficient-grouped", "tinygemm", "cublas"}
    needs_gpu |= {"flex"} if case.trained else set()
    for name in case.rivals.keys() - needs_gpu:
        rival = case.rivals[name]
        outputs = as_tuple(case.step(rival.function)(*measure.prepare(case, rival, inputs)))
        assert [out.numel() for out in outputs] == [ref.numel() for ref in expected], name
        if rival.is_same_problem:
            assert checks.wrong(replace(case, tolerance=0.03), outputs, expected) == "", name


@pytest.mark.parametrize("case", [SMALL[0], LAYERS[1], layers.rms_norm(9, 32)], ids=lambda case: case.path)
def test_measuring_a_case(case, without_gpu, tmp_path):
    method = measure.Method(**METHOD, tune=True, scratch=str(tmp_path))
    row = measure.measure(case, method)
    assert (row.status, row["speedup"]) == ("", 1) and row.peer in (case.rivals or ["vendor"])
    row = measure.measure(replace(case, exact=lambda *inputs: -case.peer(*inputs)), method)
    assert "error" in row.status and "speedup" not in row.figures


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.path)
def test_measuring_a_model(model, without_gpu, tmp_path):
    pytest.importorskip("timm"), pytest.importorskip("transformers")
    row = measure_model.measure(model, measure.Method(**METHOD, tune=False, scratch=str(tmp_path)))
    assert (row.status, row.peer, row["speedup"]) == ("", "eager", 1)


@pytest.mark.parametrize("suite", [extra, layers])
def test_every_kernel_is_tested(suite):
    assert {(case.kernel, case.trained) for case in suite.listed()} <= {(c.kernel, c.trained) for c in SMALL + LAYERS}


@pytest.mark.parametrize(("name", "suite"), [("core", standard), ("layers", layers), ("models", models)])
def test_the_results_are_of_the_listed_cases(name, suite, root):
    if not (path := root / "docs" / "results" / f"{name}.csv").exists():
        pytest.skip("there are no results")
    assert [row.path for row in results.read(path)] == [case.path for case in suite.listed()]


def test_a_recorded_peer_is_scaled_by_the_live_one():
    record = next(row for row in recorded.rows().values() if row.figures.get("specialist_us", 1e9) < row["vendor_us"])
    row = results.Row(record.family, record.name, {"vendor_us": 2 * record["vendor_us"], "isaac_us": 2})
    row.score({"vendor": row["vendor_us"]})
    row.score(recorded.estimates(row, ["specialist"]))
    assert (row.peer, row["speedup"]) == ("specialist", pytest.approx(record["specialist_us"]))


def test_the_search_study_has_ten_problems():
    assert len({case.path for case in search.chosen()}) == 10


def test_recorded_run_has_the_standard_names():
    assert recorded.rows().keys() <= {case.path for case in standard.listed()}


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
