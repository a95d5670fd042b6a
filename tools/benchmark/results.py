"""The rows of a run, their CSV form, and their summary by family."""

import csv
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

COLUMNS = [
    *("family", "name", "floor_us", "vendor_us", "inductor_us", "inductor_s", "peer", "peer_us"),
    *("isaac_us", "isaac_s", "untuned_us", "first_s", "speedup", "status"),
]


@dataclass
class Row:
    family: str
    name: str
    figures: dict[str, float] = field(default_factory=dict)
    status: str = ""  # What went wrong. Such a row has no speed-up.
    peer: str = ""  # The fastest, whose time is `peer_us`.

    def __getitem__(self, figure: str) -> float:
        return self.figures[figure]

    @property
    def path(self) -> str:
        return f"{self.family}/{self.name}"

    @property
    def ours_us(self) -> float:
        return self["isaac_us" if "isaac_us" in self.figures else "untuned_us"]

    def score(self, peers: dict[str, float]) -> None:
        """Sets the speed-up over the fastest of these peers, and of those that it has already met."""
        known = peers | ({self.peer: self["peer_us"]} if self.peer else {})
        self.peer = min(known, key=known.__getitem__)
        self.figures["peer_us"] = known[self.peer]
        if not self.status:
            self.figures["speedup"] = self["peer_us"] / self.ours_us

    def cells(self) -> dict[str, object]:
        figures = {name: round(self[name], 2) for name in COLUMNS if name in self.figures}
        return {"family": self.family, "name": self.name, "peer": self.peer, **figures, "status": self.status}


@dataclass
class Summary:
    """Geometric means over the rows that passed, of which there must be one."""

    rows: list[Row]

    @property
    def speedup(self) -> float:
        return geometric_mean(row["speedup"] for row in self.rows)

    @property
    def worst(self) -> float:
        return min(row["speedup"] for row in self.rows)

    def has(self, figure: str) -> bool:
        return all(figure in row.figures for row in self.rows)

    def over(self, figure: str) -> float:
        """A time as a multiple of ISAAC's."""
        return geometric_mean(row[figure] / row.ours_us for row in self.rows)


def read(path: Path) -> list[Row]:
    with open(path, newline="", encoding="utf-8-sig") as file:
        return [
            Row(
                line["family"],
                line["name"],
                {name: float(cell) for name, cell in line.items() if cell and re.search("_us$|_s$|^speedup$", name)},
                line.get("status", ""),
                line.get("peer", ""),
            )
            for line in csv.DictReader(file)
        ]


def read_releases(folder: Path) -> dict[str, str]:
    """By suite, the release of ISAAC that its file in the folder was measured with."""
    path = folder / "releases.json"
    return dict(json.loads(path.read_text(encoding="utf-8"))) if path.exists() else {}


def note_release(folder: Path, suite: str, release: str) -> None:
    releases = read_releases(folder) | {suite: release}
    (folder / "releases.json").write_text(json.dumps(releases, indent=2) + "\n", encoding="utf-8")


def passed(rows: list[Row]) -> list[Row]:
    return [row for row in rows if not row.status]


def by_family(rows: list[Row]) -> dict[str, list[Row]]:
    """The rows of each family and, if there are several, of them all."""
    families: dict[str, list[Row]] = {}
    for row in rows:
        families.setdefault(row.family, []).append(row)
    return families | {"all": rows} if len(families) > 1 else families


def print_summary(rows: list[Row]) -> None:
    print(f"\n{'family':14} {'cases':>5} {'failed':>6} {'speed-up':>8} {'worst':>6} {'of floor':>8} {'untuned':>8}")
    for family, members in by_family(rows).items():
        good = Summary(passed(members))
        line = f"{family:14} {len(members):5} {len(members) - len(good.rows):6}"
        if good.rows:
            line += f" {good.speedup:8.2f} {good.worst:6.2f}"
        if good.rows and good.has("floor_us"):
            line += f" {good.over('floor_us'):8.0%} {1 / good.over('untuned_us'):8.0%}"
        print(line, flush=True)
