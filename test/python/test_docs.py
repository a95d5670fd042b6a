"""The docs' figures come from the recorded results, and their links lead somewhere."""

import re

import pytest
from benchmark import report


@pytest.fixture
def pages(root):
    if not (root / "README.md").exists():
        pytest.skip("the manual is not in this bundle")
    return [root / "README.md", *(root / "docs").glob("*.md")]


def test_figures_are_current(root, pages):
    for path, contents in report.render(root).items():
        assert path.read_text(encoding="utf-8") == contents, f"run tools/dev figures to update {path.name}"


def test_links(pages):
    for page in pages:
        prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text(encoding="utf-8"))
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
                assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings], (
                    page.name
                )


@pytest.mark.parametrize("number, needed", [(0, None), (1, "torch")])
def test_readme_example(pages, framework, number, needed):
    if needed:
        framework(needed)
    exec(re.findall(r"(?s)```python\n(.*?)```", pages[0].read_text(encoding="utf-8"))[number], {})
