"""Measures one case on the GPU."""

import math
import os
import tempfile
import time
from dataclasses import dataclass
from functools import partial

import isaac
import torch

from benchmark import checks, inductor
from benchmark.case import Case, Function, Rival, Tensors, as_tuple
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


def set_up_torch(case: Case | None = None) -> None:
    torch.set_default_device("cuda")
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    torch.backends.cuda.matmul.allow_tf32 = case is not None and case.unit == "tf32"


def print_machine() -> None:
    gpu = torch.cuda.get_device_name()
    print(f"# {gpu}, torch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}", flush=True)


def precompile(case: Case) -> None:
    """Fills torch.compile's cache on disk, which other processes can do at the same time."""
    set_up_torch(case)
    torch.compiler.reset()
    seconds(lambda: inductor.compile_peer(case.peer, "default")(*case.inputs()))


class ColdInputs:
    """Enough sets of a case's inputs that each has left the L2 cache by its next turn."""

    def __init__(self, case: Case, effort: Effort) -> None:
        set_up_torch(case)
        first = case.inputs()
        moved = sum(t.nbytes for t in first + as_tuple(case.step(case.peer)(*first)))
        self.floor_us, self.effort = case.floor_us(moved), effort
        others = min(255, math.ceil(COLD_BYTES / (moved - case.unread)))
        self.sets = [first] + [case.inputs() for _ in range(others)]

    def capture(self, function: Function, sets: list[Tensors] | None = None) -> Replay:
        rounds = max(1, min(64, round(1000 / self.floor_us)) // len(self.sets))
        return Replay(function, sets or self.sets, rounds * len(self.sets), self.effort)


def prepare(case: Case, rival: Rival, inputs: Tensors) -> Tensors:
    count = len(inputs) - bool(case.trained)
    return *rival.prepare(*inputs[:count]), *inputs[count:]


def capture_peers(case: Case, cold: ColdInputs, mode: str | None, row: Row) -> dict[str, Replay]:
    """Those that can run the case. `mode` is torch.compile's, or None to leave it out."""
    rivals = case.rivals or {"vendor": Rival(case.peer), "inductor": Rival(case.peer, is_compiled=True)}
    replays = {}
    for name, rival in rivals.items():
        if rival.is_compiled and not mode:
            continue
        try:
            sets = [prepare(case, rival, inputs) for inputs in cold.sets]
            step = case.step(inductor.compile_peer(rival.function, mode or "") if rival.is_compiled else rival.function)
            spent = seconds(partial(step, *sets[0]))
            replays[name] = cold.capture(step, sets)
        except Exception as error:
            print(f"# {name} can't run {case.name}: {str(error)[:200]!r}", flush=True)
            continue
        if rival.is_compiled and mode == "max-autotune":  # The other mode may have been compiled beforehand.
            row.figures["inductor_s"] = spent
    if not replays:
        raise RuntimeError("no peer can run it")
    return replays


def tune(case: Case, kernel: isaac.Kernel, call: Function, inputs: Tensors, budget: float | None) -> None:
    if case.trained:  # The operator has kernels of its own.
        with isaac.tuning():
            call(*inputs)
    else:
        kernel.tune(*inputs, budget=budget, **case.consts)


def forget_last_case() -> None:
    """Never within a case, whose graphs need the code and the constants that torch.compile holds."""
    torch.compiler.reset()
    torch.cuda.empty_cache()


def use_empty_cache(scratch: str) -> None:
    os.environ["ISAAC_CACHE_DIR"] = tempfile.mkdtemp(dir=scratch)


def measure(case: Case, method: Method) -> Row:
    forget_last_case()
    cold = ColdInputs(case, method.effort)
    first, sets = cold.sets[0], cold.sets
    row = Row(case.family, case.name, {"floor_us": cold.floor_us})
    peers = capture_peers(case, cold, method.inductor, row)

    use_empty_cache(method.scratch)
    start = time.perf_counter()
    kernel = case.compile()
    call = case.bind(kernel)
    row.figures["first_s"] = time.perf_counter() - start + seconds(lambda: call(*first))
    ours = {"untuned": cold.capture(call)}
    if method.tune:
        row.figures["isaac_s"] = seconds(partial(tune, case, kernel, call, first, method.budget))
        ours["isaac"] = cold.capture(call)

    times = race(peers | ours, method.effort)
    row.figures |= {f"{name}_us": microseconds for name, microseconds in times.items()}

    for old, new in zip(sets[-1], case.inputs(), strict=True):
        old.copy_(new)
    expected = checks.reference(case, sets[-1])
    for replay in ours.values():
        outputs = replay.fresh_outputs()
        row.status = row.status or checks.wrong(case, outputs, expected)
    if not row.status and checks.overtakes(call, sets[-1], outputs):
        row.status = "other bits when its input was written just before"
    row.score({name: times[name] for name in peers})
    return row
