"""Times calls that are replayed from a CUDA graph, on inputs that have left the L2 cache."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from benchmark.case import Function, Tensors, as_tuple


@dataclass(frozen=True)
class Effort:
    rounds: int
    round_us: int


FULL, QUICK = Effort(rounds=5, round_us=15_000), Effort(rounds=3, round_us=4_000)


class Replay:
    """Calls captured in a CUDA graph, over enough input sets that none is still in the cache at its turn."""

    def __init__(self, function: Function, sets: list[Tensors], calls: int, effort: Effort) -> None:
        function(*sets[0])
        torch.cuda.synchronize()
        self.graph, self.calls = torch.cuda.CUDAGraph(), calls
        self.kept = function, sets  # The graph has only the addresses of their tensors.
        self.outputs: list[Tensors] = [()] * len(sets)
        with torch.cuda.graph(self.graph):
            for call in range(calls):
                self.outputs[call % len(sets)] = as_tuple(function(*sets[call % len(sets)]))
        self.replays = max(1, round(effort.round_us / (self.time(1) * calls)))

    def time(self, replays: int) -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self.graph.replay()
        start.record()
        for _ in range(replays):
            self.graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / (replays * self.calls)

    def fresh_outputs(self) -> Tensors:
        """The last input set's results as it now is, written over poison."""
        for out in self.outputs[-1]:
            out.fill_(math.nan if out.is_floating_point() or out.is_complex() else -1)
        self.graph.replay()
        return self.outputs[-1]


def race(replays: dict[str, Replay], effort: Effort) -> dict[str, float]:
    """Median microseconds a call. Contenders take turns, so that all see the same clocks and temperature."""
    rounds = [{name: replay.time(replay.replays) for name, replay in replays.items()} for _ in range(effort.rounds)]
    return {name: statistics.median(times[name] for times in rounds) for name in replays}


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    torch.cuda.synchronize()
    return time.perf_counter() - start
