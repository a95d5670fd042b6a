"""How many kernels 1,000 row counts compile, and how those run beside ones that are specialised to a count."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from benchmark.case import Case, bf16
from benchmark.measure import ColdInputs, set_up_torch
from benchmark.suites.problems import gemm, streaming
from benchmark.timing import QUICK, race

MOST_ROWS = 1000
SAMPLES = range(42, MOST_ROWS, 83)  # A dozen, evenly spread, so that their sum stands for all the calls.
FAMILIES: list[Callable[[int], Case]] = [
    lambda rows: gemm("gemm", bf16, rows, 4096, 4096),
    lambda rows: streaming("softmax", bf16, rows, 4096),
    lambda rows: streaming("layer_norm", bf16, rows, 768),
]


def compare(family: Callable[[int], Case]) -> None:
    largest, cases = family(MOST_ROWS), [family(rows) for rows in SAMPLES]
    set_up_torch(largest)
    shared, (first, *others) = largest.compile(), largest.inputs()
    specialized = [case.compile() for case in cases]
    with ThreadPoolExecutor() as pool:
        for rows, own in zip(SAMPLES, specialized, strict=True):
            pool.submit(own, first[:rows], *others)  # Compiles them side by side.
        for rows in range(1, MOST_ROWS + 1):
            shared(first[:rows], *others)

    races = []
    for case, own in zip(cases, specialized, strict=True):
        capture = ColdInputs(case, QUICK).capture
        times = race({"shared": capture(shared), "own": capture(own)}, QUICK)
        races.append(times)
        print(f"{case.name:32}{times['shared']:7.2f} us, specialised {times['own']:7.2f} us")
    total = sum(times["shared"] for times in races) / sum(times["own"] for times in races)
    worst = max(times["shared"] / times["own"] for times in races)
    print(
        f"{largest.kernel}: {shared.variants_compiled + shared.variants_loaded} kernels, which take "
        f"{total:.3f}x the specialised time in all, and at worst {worst:.2f}x\n"
    )


def run() -> None:
    for family in FAMILIES:
        compare(family)
