"""What a call would do, and where its time goes."""

import json

import isaac
import pytest
from reference import sample

MLP = """kernel mlp(x: bf16[M, K], up: bf16[H, K], down: bf16[K, H]) -> (y: bf16[M, K]) {
  let hidden[m, h] = bf16(relu(sum(x[m, k] * up[h, k] for k)))
  y[m, k] = sum(hidden[m, h] * down[k, h] for h)
}"""


def specs(m, k, h):
    return [isaac.Spec(shape, "bf16") for shape in [(m, k), (h, k), (k, h)]]


def test_a_plan_is_in_the_sources_terms():
    kernel, arguments = isaac.compile(MLP, device="sim"), specs(4096, 1024, 2048)
    plan = kernel.plan(*arguments, arch="sm_90a")
    assert [launch.statements[0] for launch in plan.launches] == ["hidden", "y"]
    assert [launch.tensor_cores for launch in plan.launches] == ["bf16", "bf16"]
    assert plan.launches[0].operations == pytest.approx(2 * 4096 * 1024 * 2048, rel=0.02)
    assert plan.launches[0].bytes == 2 * (4096 * 1024 + 2048 * 1024 + 4096 * 2048)
    assert plan.microseconds == pytest.approx(sum(launch.microseconds for launch in plan.launches))
    assert plan.workspace_bytes == 2 * 4096 * 2048
    assert kernel.variants_compiled == 0
    assert plan.schedule == kernel.schedule(*arguments)
    text = kernel.explain(*arguments)
    assert "launch 1: y" in text and "(16.8 MB) in workspace because" in text and plan.schedule in text


def test_a_plan_follows_a_pinned_or_tuned_schedule():
    dot, x = isaac.Library("sim")["dot"], sample("f32", 512)
    other = dot.schedules(x, x)[5]
    assert dot.plan(x, x, schedule=other).schedule == other
    dot.tune(x, x, budget=0)
    export = json.loads(isaac.Cache().export())
    export["results"][0] |= {"schedule": other, "microseconds": 0}
    isaac.Cache().merge(json.dumps(export))
    assert dot.plan(x, x).schedule == other
    assert dot.plan(x, x).launches[0].tensor_cores is None


def test_each_launch_is_timed(ptx_device):
    kernel = isaac.compile(MLP, device=ptx_device)
    arguments = sample("bf16", 16, 32), sample("bf16", 64, 32), sample("bf16", 32, 64)
    schedule = next(each for each in kernel.schedules(*arguments) if "launch=1" in each)
    times = kernel.time_launches(*arguments, schedule=schedule)
    assert len(times) == len(kernel.plan(*arguments, schedule=schedule).launches) == 2 and min(times) > 0


def test_the_commands_give_the_schedule_and_the_launches(command, ptx_device, tmp_path):
    (tmp_path / "mlp.isaac").write_text(MLP)
    problem = "mlp.isaac", "M=64", "K=256", "H=512"
    plan = isaac.compile(MLP, device="cuda" if isaac.gpu_count() else "sim").plan(*specs(64, 256, 512))
    assert command("compile", *problem, "--emit=schedule").stdout == plan.schedule + "\n"
    rows = json.loads(command("bench", *problem, "--launches", "--format=json", "--device", ptx_device).stdout)
    assert [row["statements"].split() for row in rows] == [launch.statements for launch in plan.launches]
    assert all(
        row["predicted_microseconds"] > 0 and bool(row["microseconds"]) == (ptx_device == "cuda") for row in rows
    )
