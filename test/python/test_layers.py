"""The runtime's files include each other in one direction, and so the package's modules import each other."""

import ast
import graphlib
import re

import pytest


def test_the_runtime_has_no_circle_of_includes(root):
    if not (root / "lib").exists():
        pytest.skip("a bundle has no sources")
    # A header and the source of the same name count as one.
    uses = {}
    for folder in ("include/isaac", "lib/Driver", "lib/Execution", "lib/JIT"):
        for file in (root / folder).glob("*.[hc]*"):
            included = re.findall(r'#include "(?:isaac|Driver|Execution|JIT)/(\w+)', file.read_text(encoding="utf-8"))
            uses.setdefault(file.stem, set()).update(set(included) - {file.stem})
    order = list(graphlib.TopologicalSorter(uses).static_order())
    assert order.index("Driver") < order.index("Executable") < order.index("Kernel")


def test_the_package_has_no_circle_of_imports(root):
    if not (root / "python").exists():
        pytest.skip("a bundle has no sources")
    files = {
        ".".join(file.relative_to(root / "python").with_suffix("").parts).removesuffix(".__init__"): file
        for file in (root / "python").rglob("*.py")
    }
    uses = {}
    for name, file in files.items():
        uses[name] = set()
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                uses[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                inner = [f"{node.module}.{alias.name}" for alias in node.names]
                uses[name] |= {each if each in files or each == "isaac._native" else node.module for each in inner}
    order = list(graphlib.TopologicalSorter(uses).static_order())
    assert order.index("isaac._kernel") < order.index("isaac")
