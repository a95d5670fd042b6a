"""torch.compile as a peer that is timed live."""

import os
from pathlib import Path

import torch

from benchmark.case import Function

MODES = {"default": "default", "max-autotune": "max-autotune-no-cudagraphs"}


def compile_peer(peer: Function, mode: str) -> Function:
    compiled: Function = torch.compile(lambda *inputs: peer(*inputs), mode=MODES[mode], dynamic=False)
    return compiled


def share_cache(directory: Path) -> None:
    """Gives the processes that start from now on one empty cache, and no compiling processes of their own."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(directory)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"


def forget_timings(directory: Path) -> None:
    """Keeps the compiled code, but not the choices that were timed while processes shared the GPU."""
    for choice in list(directory.rglob("*.best_config")):
        choice.unlink()
