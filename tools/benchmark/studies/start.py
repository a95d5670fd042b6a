"""How soon a new process has its first result, once the cache holds the kernel."""

import statistics
import subprocess
import sys
from pathlib import Path

STAGES = ("import isaac", "isaac.compile", "the first call, to its end")
PROCESSES = 3


def start_process() -> list[float]:
    script = Path(__file__).with_name("first_call.py")
    output = subprocess.run([sys.executable, script], stdout=subprocess.PIPE, check=True).stdout
    return [float(word) for word in output.split()]


def run() -> None:
    start_process()
    compiled, *stages = zip(*(start_process() for _ in range(PROCESSES)), strict=True)
    if any(compiled):
        raise RuntimeError("a process compiled the kernel again")
    for stage, milliseconds in zip(STAGES, stages, strict=True):
        print(f"{stage:28}{statistics.median(milliseconds):6.1f} ms")
