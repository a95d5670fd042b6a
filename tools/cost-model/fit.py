#!/usr/bin/env python3
"""Fits the cost model's correction to the timings, and writes lib/Search/Weights.inc. See docs/cost-model.md."""

import argparse
import re
import sys
import textwrap
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from network import BOUNDS, MEMBERS, Network, predict, train
from timings import CAPABILITY, HERE, TIMINGS, Floats, Timings, add_log, load

ROOT = HERE.parents[1]
FOLDS = 5
# About as many as a tuner takes from the ranked list in its usual budget.
TRIED = 30


def score(timings: Timings, predicted: Floats) -> dict[str, float]:
    """How well `predicted` orders each problem's newest sweep."""
    first, early, found, errors = [], [], [], []
    for (_, _, age), span in zip(timings.sweeps, timings.spans(), strict=True):
        if age == 0:
            times = timings.microseconds[span][np.argsort(predicted[span], kind="stable")]
            first.append(times.min() / times[0])
            early.append(times.min() / times[:TRIED].min())
            found.append(early[-1] == 1)
            errors.append(np.median(np.abs(np.log(predicted[span] / timings.microseconds[span]))))
    return {
        "first": float(np.exp(np.mean(np.log(first)))),
        f"best of {TRIED}": float(np.exp(np.mean(np.log(early)))),
        f"winner in {TRIED}": float(np.mean(found)),
        "median error": float(np.expm1(np.median(errors))),
    }


def predict_held_out(timings: Timings, keys: list[str]) -> Floats:
    """Predicts each sweep by networks that saw no sweep with its key."""
    shuffled = sorted(set(keys), key=lambda key: (zlib.crc32(key.encode()), key))
    folds = np.array([shuffled.index(key) % FOLDS for key in keys])
    predicted = np.zeros_like(timings.microseconds)
    for fold in range(FOLDS):
        is_held = (folds == fold)[timings.sweep]
        predicted[is_held] = predict(timings, train(timings, folds != fold))[is_held]
    return predicted


def format_networks(timings: Timings, networks: dict[str, Network]) -> str:
    def numbers(values: Iterable[float | np.floating]) -> str:
        return ", ".join(f"{value:.4g}" for value in values)

    def line(text: str) -> str:
        return textwrap.fill(text, 100, initial_indent="    ", subsequent_indent="     ", break_on_hyphens=False)

    lines = ["// Written by tools/cost-model/fit.py.", "", f"constexpr int measuredCapability = {CAPABILITY};"]
    for model, network in networks.items():
        lines += ["", f"constexpr Network<{numbers([*network.weights.shape, MEMBERS])}> {model}Network = {{{{{{"]
        inputs = zip(timings.launches[model].names, network.least, network.most, network.weights, strict=True)
        for name, least, most, weights in inputs:
            lines += [f"    // {name}", line(f"{{{numbers([least, most])}, {{{numbers(weights)}}}}},")]
        lines += ["    }},", line(f"{{{numbers(network.biases)}}},")]
        for bound, biases, weights in zip(BOUNDS, network.output_biases.T, network.output_weights.T, strict=True):
            lines.append(line(f"{{{bound:.4g}, {{{numbers(biases)}}}, {{{numbers(weights)}}}}},"))
        lines.append("};")
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path, help="files from ISAAC_TUNE_LOG to add to the timings first")
    parser.add_argument("--validate", action="store_true", help="also fit with problems, and kernels, held out")
    parser.add_argument("--tool", type=Path, default=ROOT / "build/bin/isaac-cost-terms")
    parser.add_argument("--output", type=Path, default=ROOT / "lib/Search/Weights.inc")
    arguments = parser.parse_args()
    if not arguments.tool.exists():
        sys.exit(f"error: {arguments.tool} is missing; build the target isaac-cost-terms")
    try:
        for log in arguments.logs:
            print("wrote", add_log(log))
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")

    timings = load(arguments.tool, sorted(TIMINGS.glob("*.csv.xz")))
    print(f"{len(timings.sweep)} schedules in {len(timings.sweeps)} sweeps; {timings.stale} more are stale")
    networks = train(timings, np.ones(len(timings.sweeps), np.bool_))
    arguments.output.write_text(format_networks(timings, networks))

    def report(title: str, predicted: Floats) -> None:
        print(f"{title:18}", "  ".join(f"{name} {value:.1%}" for name, value in score(timings, predicted).items()))

    report("hardware models", timings.total({model: own.modelled for model, own in timings.launches.items()}))
    report("previous weights", timings.total({model: own.corrected for model, own in timings.launches.items()}))
    report("new weights", predict(timings, networks))
    if arguments.validate:
        # Problems that differ only in their types, strides or alignment are held out together.
        shapes = [
            " ".join([kernel, *re.findall(r"\b\w+=\d+\b(?!:)", problem)]) for kernel, problem, _ in timings.sweeps
        ]
        report("held-out problems", predict_held_out(timings, shapes))
        report("held-out kernels", predict_held_out(timings, [kernel for kernel, _, _ in timings.sweeps]))


if __name__ == "__main__":
    main()
