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
from typing import Any, TypeAlias

import isaac

from benchmark import inductor, isolation, measure_model, recorded, results, timing
from benchmark.case import Case, bf16, f16, f32
from benchmark.measure import Method, measure, precompile, print_machine, use_empty_cache
from benchmark.results import Row
from benchmark.studies import calls, row_counts, search, start
from benchmark.suites import deepbench, extra, layers, models, standard, survey
from benchmark.suites.models import Model

Job: TypeAlias = Case | Model

TYPES = {"f16": f16, "bf16": bf16, "f32": f32}
SUITES: dict[str, Callable[[argparse.Namespace], Iterable[Job]]] = {
    "core": lambda _: standard.listed(),
    "layers": lambda _: layers.listed(),
    "models": lambda _: models.listed(),
    "standard": lambda _: standard.listed(),
    "extra": lambda _: extra.listed(),
    "survey": lambda _: survey.listed(),
    "drawn": lambda options: (case for seed in options.seeds for case in standard.drawn(seed)),
    "deepbench-gemm": lambda options: deepbench.products(TYPES[options.type], 1 if options.all_rows else 8),
    "deepbench-conv": lambda options: deepbench.convolutions(TYPES[options.type], 1 if options.all_rows else 4),
}
# In the order in which they run: PyTorch's default device, which the later ones set, slows every call.
STUDIES = {"calls": calls.run, "start": start.run, "rows": row_counts.run, "search": search.run}
TUNED = ("core", "layers", "standard", "extra")
# The peers whose recorded times count, and the suites in which torch.compile has no record and so runs live.
RECORDED = {"core": ["inductor", "specialist"], "standard": ["inductor"]}
COMPILED_LIVE = ("layers", "models")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tools/dev benchmark", description=__doc__)
    add = parser.add_argument
    names = ", ".join([*SUITES, *STUDIES])
    add("suites", nargs="*", metavar="SUITE", default=["core"], help=f"{names} (default: core)")
    add("--only", type=re.compile, default="", metavar="REGEX", help="keep the cases whose family/name has a match")
    add("--out", type=Path, metavar="DIRECTORY", help="write every figure to SUITE.csv there")
    add(
        "--tune",
        action=argparse.BooleanOptionalAction,
        help=f"time the tuned schedule (default: in {', '.join(TUNED)})",
    )
    add("--budget", type=float, metavar="SECONDS", help="for tuning a case (default: the tuner's own)")
    add("--quick", action="store_true", help="time fewer and shorter rounds")
    add(
        "--inductor",
        choices=["recorded", "off", *inductor.MODES],
        help="torch.compile: by its recorded ratio on an H100, or live in this mode (default: recorded in core and "
        "standard, default in layers and models, else off)",
    )
    add("--seeds", type=int, nargs="+", default=[0], metavar="SEED", help="of the drawn suite, 39 cases for each")
    add("--type", choices=TYPES, default="f16", help="of the DeepBench suites (default: f16)")
    add("--all-rows", action="store_true", help="all of DeepBench, not every eighth product and fourth convolution")
    add("--timeout", type=float, default=900, metavar="SECONDS", help="after which a case has failed (default: 900)")
    options = parser.parse_args()
    for suite in options.suites:
        if suite not in SUITES and suite not in STUDIES:
            parser.error(f"there is no suite named '{suite}'; choose from {names}")
    return options


def choose_cases(suite: str, options: argparse.Namespace) -> list[Job]:
    """Without repeats, which DeepBench has."""
    return list({case.path: case for case in SUITES[suite](options) if options.only.search(case.path)}.values())


def precompile_peers(cases: list[Case], timeout: float, cache: Path) -> None:
    inductor.share_cache(cache)
    processes = min(len(cases), len(os.sched_getaffinity(0)), 16)
    isolation.run_together([partial(precompile, case) for case in cases], processes, timeout)
    inductor.forget_timings(cache)


def method_for(suite: str, options: argparse.Namespace, scratch: str) -> Method:
    mode = options.inductor or ("default" if suite in COMPILED_LIVE else "recorded")
    return Method(
        effort=timing.QUICK if options.quick else timing.FULL,
        tune=suite in TUNED if options.tune is None else options.tune,
        budget=options.budget,
        inductor=mode if mode in inductor.MODES else None,
        scratch=scratch,
    )


def measure_job(job: Job, method: Method) -> Row:
    return measure(job, method) if isinstance(job, Case) else measure_model.measure(job, method)


def run_study(name: str, scratch: str) -> None:
    use_empty_cache(scratch)
    print(f"\n# {name}")
    STUDIES[name]()
    sys.stdout.flush()


def record_suite(suite: str, cases: list[Job], outcomes: Iterator[Any], options: argparse.Namespace) -> bool:
    """Takes an outcome for each case, and says whether all passed."""
    estimated = [
        peer for peer in RECORDED.get(suite, []) if peer != "inductor" or options.inductor in (None, "recorded")
    ]
    if options.out:
        results.note_release(options.out, suite, isaac.__version__)
    rows = []
    with open(options.out / f"{suite}.csv" if options.out else os.devnull, "w", buffering=1) as file:
        writer = csv.DictWriter(file, results.COLUMNS, lineterminator="\n")
        writer.writeheader()
        for case, outcome in zip(cases, outcomes, strict=False):
            row = outcome if isinstance(outcome, Row) else Row(case.family, case.name, status=outcome.reason)
            if estimated and not row.status:
                row.score(recorded.estimates(row, estimated))
            rows.append(row)
            writer.writerow(row.cells())
            print(
                row.path, *(f"{key}={value}" for key, value in list(row.cells().items())[2:] if value != ""), flush=True
            )
    results.print_summary(rows)
    return not any(row.status for row in rows)


def run_all(studies: list[str], chosen: dict[str, list[Job]], options: argparse.Namespace, scratch: str) -> bool:
    """One process takes all the jobs in turn, since starting CUDA and its libraries takes seconds."""
    jobs: list[Callable[[], object]] = [print_machine, *(partial(run_study, name, scratch) for name in studies)]
    for suite, cases in chosen.items():
        jobs += [partial(measure_job, case, method_for(suite, options, scratch)) for case in cases]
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
            plain = [job for jobs in chosen.values() for job in jobs if isinstance(job, Case) and not job.rivals]
            precompile_peers(plain, options.timeout, Path(scratch) / "inductor")
        return 0 if run_all(studies, chosen, options, scratch) else 1


if __name__ == "__main__":
    sys.exit(main())
