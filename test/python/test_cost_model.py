"""The weights in the build suit today's models and timings, and the fitting learns what is there to learn."""

import lzma
import re
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOL = ROOT / "build/bin/isaac-cost-terms"
if not TOOL.exists():
    pytest.skip("needs a build tree with isaac-cost-terms", allow_module_level=True)
sys.path.append(str(ROOT / "tools/cost-model"))

import fit  # noqa: E402
import network  # noqa: E402
import timings  # noqa: E402

REFIT = "run tools/cost-model/fit.py"


@pytest.fixture(scope="module")
def measured():
    return timings.load(TOOL, sorted(timings.TIMINGS.glob("*.csv.xz")))


def test_the_weights_are_for_the_terms_that_the_models_give(measured):
    names = re.findall(r"^    // (.*)", (ROOT / "lib/Search/Weights.inc").read_text(), re.MULTILINE)
    assert names == [name for model in timings.MODELS for name in measured.launches[model].names], REFIT


def test_the_built_correction_orders_the_timings(measured):
    assert measured.stale < len(measured.sweep) / 4, "the passes have changed too much: measure again"
    modelled = fit.score(measured, measured.total({model: own.modelled for model, own in measured.launches.items()}))
    corrected = fit.score(measured, measured.total({model: own.corrected for model, own in measured.launches.items()}))
    assert corrected["first"] > max(modelled["first"], 0.9), REFIT
    assert corrected["median error"] < min(modelled["median error"], 0.1), REFIT


def test_fitting_tells_apart_launches_that_are_only_timed_together():
    random = np.random.default_rng(0)
    count, sweeps = 600, 20
    launches, times = {}, 0
    for model, slope in zip(timings.MODELS, (0.4, -0.4), strict=True):
        terms = random.uniform(-1, 1, (count, 3)).astype(np.float32)
        modelled = random.uniform(4, 6, count).astype(np.float32)
        launches[model] = timings.Launches(list("abc"), terms, modelled, modelled, np.arange(count))
        times = times + modelled * np.exp(slope * terms[:, 0])
    sweep = np.arange(count) // (count // sweeps)
    data = timings.Timings(times, np.full_like(times, 0.1), sweep, [("k", "p", 0)] * sweeps, launches, 0)

    networks = network.train(data, np.arange(sweeps) < sweeps // 2)

    assert np.abs(np.log(network.predict(data, networks) / times))[count // 2 :].mean() < 0.03
    near, far = networks["stream"].factors(np.array([[1, 0, 0], [1e6, 0, 0]], np.float32))[:, 0]
    assert near == far == pytest.approx(np.exp(0.4), rel=0.15)


def test_a_log_keeps_only_timings_of_the_benchmarks_kernels(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text(
        "kernel,problem,schedule,predicted_us,measured_us,registers,spilled_bytes,status,compile_s,message\n"
        'dot,N=8,"a,b",1,2.34567,32,0,timed,0.123,\n'
        "dot,N=8,c,1,0,0,0,refused,0.1,why\n"
        "mine,N=8,d,1,2,32,0,timed,0.1,\n"
    )
    assert [timings.add_log(log, tmp_path).name for _ in range(2)] == ["01.csv.xz", "02.csv.xz"]
    rows = lzma.decompress((tmp_path / "02.csv.xz").read_bytes()).decode().splitlines()
    assert rows[1:] == ['dot,N=8,"a,b",2.346,0,timed,0.12']

    log.write_text("kernel,problem\n")
    with pytest.raises(ValueError, match="lacks the columns compile_s"):
        timings.add_log(log, tmp_path)
