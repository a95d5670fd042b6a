"""Rewrites the figures of the README and docs/performance.md from docs/results. Needs only Python."""

import re
from collections.abc import Iterable
from pathlib import Path
from statistics import median

from benchmark import chart, results
from benchmark.results import Row, Summary, by_family, passed

TITLES = {
    "standard": "Standard suite",
    "drawn": "Random shapes",
    "extra": "Other kernels",
    "survey": "Survey",
    "deepbench-gemm": "DeepBench products",
    "deepbench-conv": "DeepBench convolutions",
}
UNMEASURED = "Not measured yet."


def table(heading: list[str], lines: Iterable[Iterable[object]], words: int = 1) -> str:
    """The first `words` columns are text, and the rest figures."""
    rule = ["---"] * words + ["--:"] * (len(heading) - words)
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in [heading, rule, *lines])


def times(ratio: float) -> str:
    return f"{ratio:.2f}\N{MULTIPLICATION SIGN}"


def is_tuned(rows: list[Row]) -> bool:
    return any("isaac_us" in row.figures for row in rows)


def count(rows: list[Row]) -> str:
    failed = len(rows) - len(passed(rows))
    return f"{len(rows)} ({failed} failed)" if failed else str(len(rows))


def median_seconds(rows: list[Row], figure: str) -> str:
    return f"{median(row[figure] for row in passed(rows)):.2f} s"


def family_cells(rows: list[Row]) -> list[str]:
    good = Summary(passed(rows))
    if not good.rows:
        return [count(rows)]
    ratios = good.speedup, good.worst, good.over("vendor_us"), good.speedup / good.over("untuned_us")
    return [count(rows), *map(times, ratios), f"{good.over('floor_us'):.0%}"]


def case_table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        peers = (f"{row[figure]:.1f}" if figure in row.figures else "" for figure in ("vendor_us", "inductor_us"))
        return [f"`{row.name}`", *peers, f"{row.ours_us:.1f}", times(row["speedup"])]

    return table(["Case", "Eager, µs", "`torch.compile`, µs", "ISAAC, µs", "Speed-up"], map(cells, passed(rows)))


def suite_section(suite: str, rows: list[Row]) -> str:
    heading = ["Family", "Cases", "Speed-up", "Worst", "Eager", "Untuned", "Of floor"]
    parts = [table(heading, ([family, *family_cells(members)] for family, members in by_family(rows).items()))]
    tuning = f"and {median_seconds(rows, 'isaac_s')} to tune" if is_tuned(rows) else "and none is tuned"
    parts.append(f"The median case takes {median_seconds(rows, 'first_s')} from source to first result, {tuning}.")
    if suite == "extra":
        parts.append(case_table(rows))
    return "\n\n".join(parts)


def losses(suites: dict[str, list[Row]]) -> str:
    lines = []
    for suite, rows in suites.items():
        lines += [[suite, f"`{row.path}` failed: {row.status}", "", ""] for row in rows if row.status]
        slower = sorted((row for row in passed(rows) if row["speedup"] < 1), key=lambda row: row["speedup"])
        lines += [[suite, f"`{row.path}`", f"{row.ours_us:.1f}", times(row["speedup"])] for row in slower]
    return table(["Suite", "Case", "ISAAC, µs", "Speed-up"], lines, words=2)


def headlines(suites: dict[str, list[Row]]) -> str:
    def cells(suite: str, rows: list[Row]) -> list[str]:
        good = Summary(passed(rows))
        compiles = suite == "standard" or any("inductor_us" in row.figures for row in rows)
        peers = "Eager and `torch.compile`" if compiles else "Eager"
        title = f"{TITLES[suite]}, {'tuned' if is_tuned(rows) else 'untuned'}"
        return [title, peers, count(rows), times(good.speedup), times(good.worst)]

    heading = ["On an H100", "Against the best of PyTorch", "Cases", "Geometric mean", "Worst"]
    return table(heading, (cells(suite, rows) for suite, rows in suites.items()), words=2)


def fill(page: Path, sections: dict[str, str]) -> str:
    def replace(match: re.Match[str]) -> str:
        return f"<!-- generated: {match[1]} -->\n\n{sections.get(match[1], UNMEASURED)}\n\n<!-- end -->"

    return re.sub(r"(?s)<!-- generated: (\S+) -->.*?<!-- end -->", replace, page.read_text(encoding="utf-8"))


def render(root: Path) -> dict[Path, str]:
    """What each file should hold."""
    folder = root / "docs" / "results"
    found = {suite: results.read(path) for suite in TITLES if (path := folder / f"{suite}.csv").exists()}
    suites = {suite: rows for suite, rows in found.items() if passed(rows)}
    sections = {suite: suite_section(suite, rows) for suite, rows in suites.items()}
    if suites:
        sections |= {"losses": losses(found), "headlines": headlines(suites)}
    groups = {
        TITLES[suite]: {family: members for family, members in by_family(passed(rows)).items() if family != "all"}
        for suite, rows in suites.items()
    }
    pages = root / "README.md", root / "docs" / "performance.md"
    return {page: fill(page, sections) for page in pages} | {folder / "speedups.svg": chart.draw(groups)}


if __name__ == "__main__":
    for path, contents in render(Path(__file__).parents[2]).items():
        path.write_text(contents, encoding="utf-8")
