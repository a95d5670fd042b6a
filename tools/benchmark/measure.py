"""Measures one case on the GPU."""

import math
import os
import tempfile
import time
from dataclasses import dataclass
from functools import partial

import torch

from benchmark import checks, inductor
from benchmark.case import Case, Function, as_tuple
from benchmark.results import Row
from benchmark.timing import Effort, Replay, race, seconds

COLD_BYTES = 150e6  # Three times an H100's L2 cache.


@dataclass(frozen=True)
class Method:
    effort: Effort
    tune: bool
    budget: float | None
    inductor: str | None  # The mode in which torch.compile is timed live.
    scratch: str


def set_up_torch(case: Case) -> None:
    torch.set_default_device("cuda")
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    torch.backends.cuda.matmul.allow_tf32 = case.unit == "tf32"


def print_machine() -> None:
    gpu = torch.cuda.get_device_name()
    print(f"# {gpu}, torch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}", flush=True)


def precompile(case: Case) -> None:
    """Fills torch.compile's cache on disk, which other processes can do at the same time."""
    set_up_torch(case)
    seconds(lambda: inductor.compile_peer(case, "default")(*case.inputs()))


class ColdInputs:
    """Enough sets of a case's inputs that each has left the L2 cache by its next turn."""

    def __init__(self, case: Case, effort: Effort) -> None:
        set_up_torch(case)
        first = case.inputs()
        moved = sum(t.nbytes for t in first + as_tuple(case.peer(*first)))
        self.sets = [first] + [case.inputs() for _ in range(min(255, math.ceil(COLD_BYTES / moved)))]
        self.floor_us, self.effort = case.floor_us(moved), effort

    def capture(self, function: Function) -> Replay:
        rounds = max(1, min(64, round(1000 / self.floor_us)) // len(self.sets))
        return Replay(function, self.sets, rounds * len(self.sets), self.effort)


def measure(case: Case, method: Method) -> Row:
    cold = ColdInputs(case, method.effort)
    first, sets, capture = cold.sets[0], cold.sets, cold.capture
    row = Row(case.family, case.name, {"floor_us": cold.floor_us})
    peers = {"vendor_us": capture(case.peer)}

    if method.inductor:
        compiled = inductor.compile_peer(case, method.inductor)
        try:
            spent = seconds(lambda: compiled(*first))
            peers["inductor_us"] = capture(compiled)
            if method.inductor == "max-autotune":  # The other mode was compiled beforehand.
                row.figures["inductor_s"] = spent
        except Exception as error:
            print(f"# torch.compile can't run {case.name}: {str(error)[:200]!r}", flush=True)

    os.environ["ISAAC_CACHE_DIR"] = tempfile.mkdtemp(dir=method.scratch)
    start = time.perf_counter()
    kernel = case.compile()
    call = partial(kernel, **case.consts)
    row.figures["first_s"] = time.perf_counter() - start + seconds(lambda: call(*first))
    ours = {"untuned_us": capture(call)}
    if method.tune:
        row.figures["isaac_s"] = seconds(partial(kernel.tune, *first, budget=method.budget, **case.consts))
        ours["isaac_us"] = capture(call)

    row.figures |= race(peers | ours, method.effort)

    for old, new in zip(sets[-1], case.inputs(), strict=True):
        old.copy_(new)
    expected = checks.reference(case, sets[-1])
    for replay in ours.values():
        outputs = replay.fresh_outputs()
        row.status = row.status or checks.wrong(case, outputs, expected)
    if not row.status and checks.overtakes(call, sets[-1], outputs):
        row.status = "other bits when its input was written just before"
    return row
