"""Times ISAAC beside cuBLAS, cuDNN, ATen and torch.compile on one GPU, and checks its results."""

import argparse
import csv
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from benchmark import inductor, isolation, results, timing
from benchmark.case import Case, bf16, f16, f32
from benchmark.measure import Method, measure, precompile, print_machine
from benchmark.results import Row
from benchmark.studies import calls, row_counts, search, start
from benchmark.suites import deepbench, extra, standard, survey

TYPES = {"f16": f16, "bf16": bf16, "f32": f32}
SUITES: dict[str, Callable[[argparse.Namespace], Iterable[Case]]] = {
    "standard": lambda _: standard.listed(),
    "extra": lambda _: extra.listed(),
    "survey": lambda _: survey.listed(),
    "drawn": lambda options: (case for seed in options.seeds for case in standard.drawn(seed)),
    "deepbench-gemm": lambda options: deepbench.products(TYPES[options.type], 1 if options.all_rows else 8),
    "deepbench-conv": lambda options: deepbench.convolutions(TYPES[options.type], 1 if options.all_rows else 4),
}
# In the order in which they run: PyTorch's default device, which the later ones set, slows every call.
STUDIES = {"calls": calls.run, "start": start.run, "rows": row_counts.run, "search": search.run}
TUNED = ("standard", "extra")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tools/dev benchmark", description=__doc__)
    add = parser.add_argument
    names = ", ".join([*SUITES, *STUDIES])
    add("suites", nargs="*", metavar="SUITE", default=["standard"], help=f"{names} (default: standard)")
    add("--only", type=re.compile, default="", metavar="REGEX", help="keep the cases whose family/name has a match")
    add("--out", type=Path, metavar="DIRECTORY", help="write every figure to SUITE.csv there")
    add(
        "--tune",
        action=argparse.BooleanOptionalAction,
        help=f"time the tuned schedule (default: in {' and '.join(TUNED)})",
    )
    add("--budget", type=float, metavar="SECONDS", help="for tuning a case (default: the tuner's own)")
    add("--quick", action="store_true", help="time fewer and shorter rounds")
    add(
        "--inductor",
        choices=["recorded", "off", *inductor.MODES],
        default="recorded",
        help="torch.compile: its recorded ratio on an H100, which only the standard suite has, or live in this mode",
    )
    add("--seeds", type=int, nargs="+", default=[0], metavar="SEED", help="of the drawn suite, 39 cases for each")
    add("--type", choices=TYPES, default="f16", help="of the DeepBench suites (default: f16)")
    add("--all-rows", action="store_true", help="all of DeepBench, not every eighth product and fourth convolution")
    add("--timeout", type=float, default=300, metavar="SECONDS", help="after which a case has failed (default: 300)")
    options = parser.parse_args()
    for suite in options.suites:
        if suite not in SUITES and suite not in STUDIES:
            parser.error(f"there is no suite named '{suite}'; choose from {names}")
    return options


def choose_cases(suite: str, options: argparse.Namespace) -> list[Case]:
    """Without repeats, which DeepBench has."""
    return list({case.path: case for case in SUITES[suite](options) if options.only.search(case.path)}.values())


def precompile_peers(cases: list[Case], timeout: float, cache: Path) -> None:
    inductor.share_cache(cache)
    processes = min(len(cases), len(os.sched_getaffinity(0)), 16)
    isolation.run_together([partial(precompile, case) for case in cases], processes, timeout)
    inductor.forget_timings(cache)


def method_for(suite: str, options: argparse.Namespace, scratch: str) -> Method:
    return Method(
        effort=timing.QUICK if options.quick else timing.FULL,
        tune=suite in TUNED if options.tune is None else options.tune,
        budget=options.budget,
        inductor=options.inductor if options.inductor in inductor.MODES else None,
        scratch=scratch,
    )


def run_study(name: str, scratch: str) -> None:
    os.environ["ISAAC_CACHE_DIR"] = tempfile.mkdtemp(dir=scratch)
    print(f"\n# {name}")
    STUDIES[name]()
    sys.stdout.flush()


def record_suite(suite: str, cases: list[Case], outcomes: Iterator[Any], options: argparse.Namespace) -> bool:
    """Takes an outcome for each case, and says whether all passed."""
    shares = inductor.recorded_shares() if options.inductor == "recorded" else {}
    rows = []
    with open(options.out / f"{suite}.csv" if options.out else os.devnull, "w", buffering=1) as file:
        writer = csv.DictWriter(file, results.COLUMNS, lineterminator="\n")
        writer.writeheader()
        for case, outcome in zip(cases, outcomes, strict=False):
            row = outcome if isinstance(outcome, Row) else Row(case.family, case.name, status=outcome.reason)
            if not row.status:
                compiled_us = row.figures.get("inductor_us", row["vendor_us"] * shares.get(row.path, 1))
                row.figures["speedup"] = min(row["vendor_us"], compiled_us) / row.ours_us
            rows.append(row)
            writer.writerow(row.cells())
            print(
                row.path, *(f"{key}={value}" for key, value in list(row.cells().items())[2:] if value != ""), flush=True
            )
    results.print_summary(rows)
    return not any(row.status for row in rows)


def run_all(studies: list[str], chosen: dict[str, list[Case]], options: argparse.Namespace, scratch: str) -> bool:
    """One process takes all the jobs in turn, since starting CUDA and its libraries takes seconds."""
    jobs: list[Callable[[], object]] = [print_machine, *(partial(run_study, name, scratch) for name in studies)]
    for suite, cases in chosen.items():
        jobs += [partial(measure, case, method_for(suite, options, scratch)) for case in cases]
    with closing(isolation.run_each(jobs, options.timeout)) as outcomes:
        if isinstance(failure := next(outcomes), isolation.Failure):
            sys.exit(f"the benchmark needs a GPU that PyTorch can use: {failure.reason}")
        passed = True
        for name in studies:
            if isinstance(failure := next(outcomes), isolation.Failure):
                print(f"{name} failed: {failure.reason}", flush=True)
                passed = False
        for suite, cases in chosen.items():
            passed &= record_suite(suite, cases, outcomes, options)
    return passed


def main() -> int:
    options = parse_options()
    studies = [name for name in STUDIES if name in options.suites]
    chosen = {suite: cases for suite in options.suites if suite in SUITES and (cases := choose_cases(suite, options))}
    if not studies and not chosen:
        sys.exit(f"no case matches '{options.only.pattern}'")
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        if options.inductor == "default":
            every_case = [case for cases in chosen.values() for case in cases]
            precompile_peers(every_case, options.timeout, Path(scratch) / "inductor")
        return 0 if run_all(studies, chosen, options, scratch) else 1


if __name__ == "__main__":
    sys.exit(main())
