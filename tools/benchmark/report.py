"""Rewrites the figures of the README and docs/performance.md from docs/results. Needs only Python."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median

from benchmark import chart, results
from benchmark.results import Row, Summary, by_family, passed

TITLES = {
    "core": "Products, reductions and convolutions",
    "layers": "Layers of today's models",
    "models": "Whole PyTorch models",
    "drawn": "Random shapes",
    "extra": "Other kernels",
    "survey": "Survey",
    "deepbench-gemm": "DeepBench products",
    "deepbench-conv": "DeepBench convolutions",
}
# The suites that meet the strongest peers, and so make the README's figures.
HEADLINE_PEERS = {
    "core": "cuBLASLt, cuDNN, `torch.compile`, QuACK, Liger, Triton",
    "layers": "cuDNN, cuBLAS, FlexAttention, PyTorch's other kernels, `torch.compile`",
    "models": "Eager, and `torch.compile` with and without max-autotune",
}
UNMEASURED = "Not measured yet."


def table(heading: list[str], lines: Iterable[Iterable[object]], words: int = 1) -> str:
    """The first `words` columns are text, and the rest figures."""
    rule = ["---"] * words + ["--:"] * (len(heading) - words)
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in [heading, rule, *lines])


def times(ratio: float) -> str:
    return f"{ratio:.2f}\N{MULTIPLICATION SIGN}"


def is_tuned(rows: list[Row]) -> bool:
    return any("isaac_s" in row.figures for row in rows)


def count(rows: list[Row]) -> str:
    failed = len(rows) - len(passed(rows))
    return f"{len(rows)} ({failed} failed)" if failed else str(len(rows))


def median_seconds(rows: list[Row], figure: str) -> str:
    return f"{median(row[figure] for row in passed(rows)):.2f} s"


# A column's heading, the figure that it needs, and its cell.
FAMILY_COLUMNS: list[tuple[str, str, Callable[[Summary], str]]] = [
    ("Speed-up", "speedup", lambda good: times(good.speedup)),
    ("Worst", "speedup", lambda good: times(good.worst)),
    ("Eager", "vendor_us", lambda good: times(good.over("vendor_us"))),
    ("Untuned", "untuned_us", lambda good: times(good.speedup / good.over("untuned_us"))),
    ("Of floor", "floor_us", lambda good: f"{good.over('floor_us'):.0%}"),
]


def family_table(rows: list[Row]) -> str:
    columns = {heading: cell for heading, figure, cell in FAMILY_COLUMNS if Summary(passed(rows)).has(figure)}

    def cells(family: str, members: list[Row]) -> list[str]:
        good = Summary(passed(members))
        return [family, count(members), *(cell(good) if good.rows else "" for cell in columns.values())]

    return table(["Family", "Cases", *columns], (cells(*family) for family in by_family(rows).items()))


def kernel_table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        peers = (f"{row[figure]:.1f}" if figure in row.figures else "" for figure in ("vendor_us", "inductor_us"))
        return [f"`{row.name}`", *peers, f"{row.ours_us:.1f}", times(row["speedup"])]

    return table(["Case", "Eager, µs", "`torch.compile`, µs", "ISAAC, µs", "Speed-up"], map(cells, passed(rows)))


def model_table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        milliseconds = (f"{microseconds / 1e3:.3f}" for microseconds in (row["peer_us"], row.ours_us))
        return [f"`{row.path}`", row.peer, *milliseconds, times(row["speedup"]), f"{row['first_s']:.1f}"]

    heading = ["Model", "Fastest peer", "Peer, ms", "ISAAC, ms", "Speed-up", "First result, s"]
    return table(heading, map(cells, passed(rows)), words=2)


def suite_section(suite: str, rows: list[Row], release: str) -> str:
    tuning = f"and {median_seconds(rows, 'isaac_s')} to tune" if is_tuned(rows) else "and none is tuned"
    text = (
        f"Measured with release {release}. "
        f"The median case takes {median_seconds(rows, 'first_s')} from source to first result, {tuning}."
    )
    if is_tuned(rows) and Summary(passed(rows)).has("untuned_us"):
        speedup, name = min((row["speedup"] * row.ours_us / row["untuned_us"], row.path) for row in passed(rows))
        text += f"\nThe worst first call is `{name}`, at {times(speedup)}."
    case_table = {"extra": kernel_table, "models": model_table}.get(suite)
    return "\n\n".join([family_table(rows), text, *([case_table(rows)] if case_table else [])])


def ampere_section(rows: list[Row], release: str) -> str:
    lines = ([f"`{row.path}`", f"{row['vendor_us']:.1f}", f"{row.ours_us:.1f}"] for row in passed(rows))
    return f"{table(['Case', 'Eager, µs', '`sm_80`, µs'], lines)}\n\nMeasured with release {release}."


def losses(suites: dict[str, list[Row]], releases: dict[str, str]) -> str:
    lines = []
    for suite, rows in suites.items():
        where = [suite, releases[suite]]
        lines += [[*where, f"`{row.path}` failed: {row.status}", "", ""] for row in rows if row.status]
        slower = sorted((row for row in passed(rows) if row["speedup"] < 1), key=lambda row: row["speedup"])
        lines += [[*where, f"`{row.path}`", f"{row.ours_us:.1f}", times(row["speedup"])] for row in slower]
    return table(["Suite", "Release", "Case", "ISAAC, µs", "Speed-up"], lines, words=3)


def headlines(suites: dict[str, list[Row]]) -> str:
    def cells(suite: str, rows: list[Row]) -> list[str]:
        good = Summary(passed(rows))
        title = f"{TITLES[suite]}, {'tuned' if is_tuned(rows) else 'untuned'}"
        return [title, HEADLINE_PEERS[suite], count(rows), times(good.speedup), times(good.worst)]

    heading = ["On an H100", "Against the fastest of", "Cases", "Geometric mean", "Worst"]
    return table(heading, (cells(suite, rows) for suite, rows in suites.items() if suite in HEADLINE_PEERS), words=2)


def fill(page: Path, sections: dict[str, str]) -> str:
    def replace(match: re.Match[str]) -> str:
        return f"<!-- generated: {match[1]} -->\n\n{sections.get(match[1], UNMEASURED)}\n\n<!-- end -->"

    return re.sub(r"(?s)<!-- generated: (\S+) -->.*?<!-- end -->", replace, page.read_text(encoding="utf-8"))


def render(root: Path) -> dict[Path, str]:
    """What each file should hold."""
    folder = root / "docs" / "results"
    found = {suite: results.read(path) for suite in TITLES if (path := folder / f"{suite}.csv").exists()}
    suites = {suite: rows for suite, rows in found.items() if passed(rows)}
    releases = results.read_releases(folder)
    sections = {suite: suite_section(suite, rows, releases[suite]) for suite, rows in suites.items()}
    sections["ampere"] = ampere_section(results.read(folder / "ampere.csv"), releases["ampere"])
    if suites:
        sections |= {"losses": losses(found, releases), "headlines": headlines(suites)}
    groups = {
        TITLES[suite]: {family: members for family, members in by_family(passed(rows)).items() if family != "all"}
        for suite, rows in suites.items()
        if suite in HEADLINE_PEERS
    }
    pages = root / "README.md", root / "docs" / "performance.md"
    return {page: fill(page, sections) for page in pages} | {folder / "speedups.svg": chart.draw(groups)}


if __name__ == "__main__":
    for path, contents in render(Path(__file__).parents[2]).items():
        path.write_text(contents, encoding="utf-8")
