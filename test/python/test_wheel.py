"""The wheel, installed into a fresh environment outside the checkout."""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest


@pytest.mark.timeout(3600)
def test_wheel_runs_the_examples(root, tmp_path):
    if not (root / "CMakeLists.txt").exists():
        pytest.skip("a bundle has no sources")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["CMAKE_CXX_COMPILER_LAUNCHER"] = "ccache"

    def run(*words):
        result = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    # In a folder beside build/, sources have the same relative paths, and so ccache has their objects.
    with tempfile.TemporaryDirectory(prefix="build-", dir=root) as folder:
        run(sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", f"-Cbuild-dir={folder}", root)
    [wheel] = tmp_path.glob("isaac-*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "fresh")
    run(sys.executable, "-m", "pip", "--python", "fresh/bin/python", "install", "--no-compile", wheel)

    assert "matches" in run("fresh/bin/python", root / "examples/linear_gelu.py")
    readme = re.findall(r"(?s)```python\n(.*?)```", (root / "README.md").read_text(encoding="utf-8"))
    run("fresh/bin/python", "-c", readme[0])
    if torch := importlib.util.find_spec("torch"):  # It is too large to install again.
        run(
            "fresh/bin/python",
            "-c",
            f"import sys; sys.path.append({str(Path(torch.origin).parents[1])!r})\n{readme[1]}",
        )
    source = root / "examples/linear_gelu.isaac"
    assert "check passed" in run(
        "fresh/bin/isaac", "run", source, *["M=8", "N=8", "K=8", "T=f16", "--device=sim", "--check"]
    )
    run("fresh/bin/isaac-translate", "--import-isaac", source, "-o", "imported.mlir")
    assert "linear_gelu" in run("fresh/bin/isaac-opt", "imported.mlir")
