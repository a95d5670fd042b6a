"""Runs jobs in a child process, so that a crash, a hang or a broken CUDA context costs only one of them."""

import multiprocessing
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import TypeVar

Result = TypeVar("Result")

# Forking shares the jobs and the imports. It is safe because the parent never starts CUDA.
FORK = multiprocessing.get_context("fork")


@dataclass
class Failure:
    reason: str


def serve(jobs: Sequence[Callable[[], object]], parent: Connection) -> None:
    try:
        for job in jobs:
            parent.send(job())
    except Exception as error:
        parent.send(Failure(repr(error)[:200]))


def run_each(jobs: Sequence[Callable[[], Result]], timeout: float) -> Generator[Result | Failure, None, None]:
    """Yields each job's result in turn. After a failure, a new process takes the rest."""
    done = 0
    while done < len(jobs):
        receiver, sender = FORK.Pipe(duplex=False)
        child = FORK.Process(target=serve, args=(jobs[done:], sender))
        child.start()
        sender.close()
        try:
            while done < len(jobs):
                try:
                    result = receiver.recv() if receiver.poll(timeout) else Failure(f"no result in {timeout:g} s")
                except EOFError:
                    result = Failure("the process died")
                done += 1
                yield result
                if isinstance(result, Failure):
                    break
        finally:
            child.kill()
            child.join()


def run_together(jobs: Sequence[Callable[[], object]], processes: int, timeout: float) -> None:
    """Runs jobs side by side, for their effects alone."""

    def work(share: Sequence[Callable[[], object]]) -> None:
        for _ in run_each(share, timeout):
            pass

    children = [FORK.Process(target=work, args=(jobs[first::processes],)) for first in range(processes)]
    for child in children:
        child.start()
    for child in children:
        child.join()
