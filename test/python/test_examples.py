"""The examples, and the code in the manual."""

import os
import re
import subprocess
import sys

import isaac
import pytest

FRAMEWORKS = r"^import (torch|jax|tensorflow)\b"


def blocks(page, language):
    if not page.exists():
        pytest.skip("the manual is not in this bundle")
    found = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize(
    "name", ["linear_gelu", "kmeans", "sampling", "contraction", "mlp_block", "resnet18", "train_gpt"]
)
def test_example(root, framework, name):
    script = root / "examples" / f"{name}.py"
    for needed in re.findall(FRAMEWORKS, script.read_text(), re.MULTILINE):
        framework(needed)
    result = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "matches" in result.stdout


@pytest.mark.parametrize(
    "page, needed",
    [
        *((page, None) for page in ("tutorial", "python", "attention", "weight-formats", "scientific", "tensor-cores")),
        *(("gradients", needed) for needed in (None, "torch", "jax", "tensorflow")),
        ("python", "torch"),
        ("pytorch", "torch"),
        ("python", "jax"),
        ("python", "tensorflow"),
    ],
)
def test_python_in_the_manual(root, framework, page, needed):
    if needed:
        framework(needed)
    scope = {}
    for code in blocks(root / "docs" / f"{page}.md", "python"):
        if re.findall(FRAMEWORKS, code, re.MULTILINE) in ([], [needed]):
            exec(code, scope)


def test_the_languages_examples_are_valid(root):
    for source in blocks(root / "docs" / "language.md", "isaac"):
        for name in re.findall(r"^kernel (\w+)", source, re.MULTILINE):
            assert isaac.compile(source, name=name).name == name


@pytest.mark.parametrize("page", ["tutorial", "commands", "slow-kernels", "gradients"])
def test_commands_in_the_manual(root, tools, tmp_path, page):
    (tmp_path / "examples").symlink_to(root / "examples")
    script = "".join(blocks(root / "docs" / f"{page}.md", "sh"))
    path = {"PATH": f"{tools}:{os.environ['PATH']}"}
    result = subprocess.run(["sh", "-exc", script], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
