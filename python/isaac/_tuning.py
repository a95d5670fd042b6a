"""Tuning at a first call."""

from collections.abc import Iterator
from contextlib import contextmanager

from isaac import _native


@contextmanager
def tuning() -> Iterator[None]:
    """Within it, each problem with no stored result is tuned at its first call, on any thread."""
    scope = _native.Tuning()
    scope.begin()
    try:
        yield
    finally:
        scope.end()
