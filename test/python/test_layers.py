"""The runtime's files include each other in one direction."""

import graphlib
import re

import pytest


def test_the_runtime_has_no_circle_of_includes(root):
    if not (root / "lib").exists():
        pytest.skip("a bundle has no sources")
    # A header and the source of the same name count as one.
    uses = {}
    for folder in ("include/isaac", "lib/Driver", "lib/Launch", "lib/JIT"):
        for file in (root / folder).glob("*.[hc]*"):
            included = re.findall(r'#include "(?:isaac|Driver|Launch|JIT)/(\w+)', file.read_text(encoding="utf-8"))
            uses.setdefault(file.stem, set()).update(set(included) - {file.stem})
    order = list(graphlib.TopologicalSorter(uses).static_order())
    assert order.index("Driver") < order.index("Executable") < order.index("Kernel")
