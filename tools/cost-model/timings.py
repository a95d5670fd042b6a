"""The measured schedules, and what the hardware models make of them."""

import csv
import json
import lzma
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

HERE = Path(__file__).resolve().parent
SUITES = HERE.parent / "benchmark/suites"
SOURCES = [*sorted(SUITES.glob("*.isaac")), HERE.parents[1] / "lib/Library/kernels/convolution.isaac"]
TIMINGS = HERE / "timings"
GPU, CAPABILITY = "sm_90a", 90
MODELS = ("stream", "product")
COLUMNS = ("kernel", "problem", "schedule", "measured_us", "spilled_bytes", "status", "compile_s")

# A dropped candidate was launched once, alone, which adds about this much to its time.
LONE_LAUNCH_US = 4.0
# A tuner would as soon wait this many seconds as try a candidate that spills more than a few words.
SPILL_SECONDS, HARMLESS_SPILL_BYTES = 1.0, 32


@dataclass
class Launches:
    """The launches that one hardware model prices."""

    names: list[str]
    terms: Floats
    modelled: Floats
    # By the weights that the tool was built with.
    corrected: Floats
    schedule: Indices


@dataclass
class Timings:
    """The arrays have one entry for each schedule. A sweep is one problem's schedules in one log; they are adjacent."""

    microseconds: Floats
    burden: Floats
    sweep: Indices
    # For each sweep: its kernel, its problem, and how many newer sweeps that problem has.
    sweeps: list[tuple[str, str, int]]
    launches: dict[str, Launches]
    # The rows that today's passes and models have no schedule for.
    stale: int

    def total(self, values: dict[str, Floats]) -> Floats:
        """Sums, over each schedule's launches, values that are given for each model."""
        sums = [np.bincount(own.schedule, values[model], len(self.sweep)) for model, own in self.launches.items()]
        return np.asarray(np.sum(sums, axis=0), np.float32)

    def spans(self) -> Iterator[slice]:
        ends = np.cumsum(np.bincount(self.sweep))
        return map(slice, [0, *ends], ends)


def add_log(log: Path, folder: Path = TIMINGS) -> Path:
    """Keeps, as the newest timings, those rows of an ISAAC_TUNE_LOG that ran a kernel in SOURCES."""
    kernels = set(re.findall(r"^kernel (\w+)", "".join(map(Path.read_text, SOURCES)), re.MULTILINE))
    with log.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        if missing := set(COLUMNS) - set(reader.fieldnames or ()):
            raise ValueError(f"{log} is no tuning log: it lacks the columns {', '.join(sorted(missing))}")
        rows = [row for row in reader if row["kernel"] in kernels and row["status"] in ("timed", "dropped")]
    if not rows:
        raise ValueError(f"{log} has no timings of the kernels in {SUITES}")
    for row in rows:
        row.update(measured_us=f"{float(row['measured_us']):.4g}", compile_s=f"{float(row['compile_s']):.2f}")
    rows.sort(key=lambda row: (row["kernel"], row["problem"], row["schedule"]))
    number = max((int(path.name.partition(".")[0]) for path in folder.glob("*.csv.xz")), default=0) + 1
    path = folder / f"{number:02}.csv.xz"
    with lzma.open(path, "wt", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path


def describe(tool: Path, rows: list[dict[str, str]]) -> list[list[dict[str, Any]] | None]:
    lines = "".join(f"{row['kernel']}\t{row['problem']}\t{row['schedule']}\n" for row in rows)
    output = subprocess.run([tool, GPU, *SOURCES], input=lines, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def load(tool: Path, logs: list[Path]) -> Timings:
    """Takes the logs oldest first."""
    sweeps: dict[tuple[str, str, int], int] = {}
    ages = Counter[tuple[str, str]]()
    schedules: list[tuple[float, float, int]] = []
    launches: dict[str, list[dict[str, Any]]] = {model: [] for model in MODELS}
    stale = 0
    for log in reversed(logs):
        with lzma.open(log, "rt", newline="") as file:
            rows = list(csv.DictReader(file))
        for row, described in zip(rows, describe(tool, rows), strict=True):
            if not described:
                stale += 1
                continue
            for launch in described:
                launches[launch["model"]].append(launch | {"schedule": len(schedules)})
            time = float(row["measured_us"])
            if row["status"] == "dropped":
                time = max(time - LONE_LAUNCH_US, time / 2)
            burden = float(row["compile_s"]) + SPILL_SECONDS * (int(row["spilled_bytes"]) > HARMLESS_SPILL_BYTES)
            subject = row["kernel"], row["problem"]
            schedules.append((time, burden, sweeps.setdefault((*subject, ages[subject]), len(sweeps))))
        ages.update({(row["kernel"], row["problem"]) for row in rows})

    def gather(own: list[dict[str, Any]]) -> Launches:
        names = next(launch["names"] for launch in own if "names" in launch)
        floats = [np.array([launch[key] for launch in own], np.float32) for key in ("terms", "modelled", "corrected")]
        return Launches(names, floats[0], floats[1], floats[2], np.array([launch["schedule"] for launch in own]))

    times, burdens, numbers = zip(*schedules, strict=True)
    gathered = {model: gather(own) for model, own in launches.items()}
    return Timings(
        np.array(times, np.float32), np.array(burdens, np.float32), np.array(numbers), list(sweeps), gathered, stale
    )
