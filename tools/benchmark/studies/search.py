"""How close the default search comes to an exhaustive one."""

from functools import partial
from statistics import geometric_mean

from benchmark.case import Case
from benchmark.measure import ColdInputs
from benchmark.suites import extra, standard
from benchmark.timing import FULL, race

# Each has under 1,000 schedules, where most products and convolutions have several thousand.
PROBLEMS = (
    "nt-bf16-1024x1024x1024",
    "batched-bf16-4096x32x32x32",
    "min_plus-f32-1024x1024x1024",
    "channel_moments-bf16-64x256x28x28",
    "add_transposed-f32-4096x4097",
    "max_pool-bf16-64x64x112x112",
    "geglu-bf16-8192x5120",
    "rotary-bf16-4x2048x32x128",
    "embedding_bag-f32-500000x128x4096x32",
    "attention_scores-bf16-8x512x12x64",
)


def chosen() -> list[Case]:
    cases = {case.name: case for case in (*standard.listed(), *extra.listed())}
    return [cases[name] for name in PROBLEMS]


def compare(case: Case) -> float:
    cold, kernel = ColdInputs(case, FULL), case.compile()
    replays, tried = {}, {}
    for search in ("default", "exhaustive"):
        tried[search] = len(kernel.tune(*cold.sets[0], exhaustive=search == "exhaustive", **case.consts).trials)
        replays[search] = cold.capture(partial(kernel, **case.consts))
    times = race(replays, FULL)
    ratio = times["default"] / times["exhaustive"]
    print(f"{case.name:40}", *(f"{name} {times[name]:6.2f} us of {tried[name]:4}," for name in times), f"{ratio:.3f}x")
    return ratio


def run() -> None:
    ratios = [compare(case) for case in chosen()]
    print(f"the default search's winner takes {geometric_mean(ratios):.3f}x the time, and at worst {max(ratios):.3f}x")
