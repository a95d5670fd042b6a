"""Kernels that are written or edited in the dialect run like any other."""

import re
import subprocess

import isaac
import numpy as np
import pytest
from reference import assert_matches, exact, sample

SOURCE = """kernel f(unused: f32[3], a: f16[M, K], b: f16[K, N], inout total: f32[M], by: f32) -> (c: f32[M, N]) {
  c[m, n] = by * sum(a[m, k] * b[k, n] for k) + 1234
  total[m] = total[m] + 1
}"""
A, B = sample("f16", 48, 32), sample("f16", 32, 40)


@pytest.fixture
def write(tools, tmp_path):
    """The IR after these passes, with its constant edited."""

    def call(*passes):
        (tmp_path / "f.isaac").write_text(SOURCE)
        text = subprocess.check_output([tools / "isaac-translate", "--import-isaac", tmp_path / "f.isaac"])
        text = subprocess.check_output([tools / "isaac-opt", *passes], input=text).decode()
        (tmp_path / "f.mlir").write_text(text.replace("1234", "4321").replace("1.234000e+03", "4.321e3"))
        return tmp_path / "f.mlir"

    return call


def assert_runs(kernel, rows=48, **more):
    total = np.ones(rows, np.float32)
    assert_matches(kernel(a=A[:rows], b=B, total=total, by=2, **more), 2 * exact(A[:rows]) @ exact(B) + 4321)
    assert (total == 2).all()


def test_a_generic_kernel(write, device):
    assert_runs(isaac.compile(write(), device=device), unused=np.ones(3, np.float32))


def test_a_specialised_kernel(write, device):
    kernel = isaac.compile(write('--isaac-specialize=problem="M=1..64 K=32 N=40"'), device=device)
    assert [(each.name, each.kind) for each in kernel.parameters] == [
        ("a", "input"),
        ("b", "input"),
        ("total", "inout"),
        ("by", "scalar"),
    ]
    assert_runs(kernel)
    assert_runs(kernel, rows=5)
    with pytest.raises(isaac.ArgumentError, match="specialised to"):
        kernel(A, B.copy("F"), np.ones(48, np.float32), 2)


def test_a_scheduled_kernel(command, ptx_device, tmp_path):
    (tmp_path / "f.isaac").write_text(SOURCE)
    text = command("compile", "f.isaac", "M=48", "K=32", "N=40", "by=1", "--emit=mlir").stdout
    (tmp_path / "f.mlir").write_text(text.replace("1.234000e+03", "4.321e3"))
    assert_runs(isaac.compile(tmp_path / "f.mlir", device=ptx_device))
    assert "c: f32[48, 40]" in command("run", "f.mlir", "by=1", "--device", ptx_device).stdout
    assert "skipped" in command("bench", "f.mlir", "by=1", "--device", ptx_device).stdout
    assert "scheduled for a GPU" in command("run", "f.mlir", "by=1", "--device=cpu", status=1).stderr


def test_a_products_ir_is_readable():
    matrix = isaac.Spec((4096, 4096), "bf16")
    text = isaac.Library()["gemm"].mlir(matrix, matrix, arch="sm_90a")
    constants = re.findall(r"(%\w+) = arith.constant (.*)", text)
    assert all(len(re.findall(rf"{name}\b", text)) > 1 for name, _ in constants)
    assert len({value for _, value in constants}) == len(constants)
    assert "#threads = " in text and "isaac.tma_load %a_map[" in text
    assert max(map(len, text.splitlines())) < 200


@pytest.mark.parametrize("text, message", [("isaac.kernel @f {\n  oops", "f.mlir:2:"), ("module {}", "no kernel")])
def test_a_fault_has_its_place(tmp_path, text, message):
    (tmp_path / "f.mlir").write_text(text)
    with pytest.raises(isaac.CompileError, match=message):
        isaac.compile(tmp_path / "f.mlir")


def test_ptx_has_the_sources_lines_on_request(ptx_device, monkeypatch, tmp_path):
    def lines(source):
        (tmp_path / "f.isaac").write_text(source)
        kernel, x = isaac.compile(tmp_path / "f.isaac", device=ptx_device), np.ones(8, np.float32)
        assert_matches(kernel(x), np.exp(x))
        ptx = kernel.ptx(x)
        return {int(line) for line in re.findall(r"\.loc\s+1 (\d+)", ptx)} if "f.isaac" in ptx else set()

    source = "kernel f(x: f32[N]) -> (y: f32[N]) {\n  y[i] = exp(x[i])\n}"
    assert lines(source) == set()
    monkeypatch.setenv("ISAAC_LINE_INFO", "1")
    assert 2 in lines(source)
    assert 9 in lines("\n" * 7 + source)
