"""Peers that are slow to compile or to install, from a run on an H100 that timed them beside PyTorch eager."""

import functools
from collections.abc import Iterable
from pathlib import Path

from benchmark import results
from benchmark.results import Row


@functools.cache
def rows() -> dict[str, Row]:
    return {row.path: row for row in results.read(Path(__file__).parent / "data" / "peers_h100.csv")}


def estimates(live: Row, peers: Iterable[str]) -> dict[str, float]:
    """The microseconds of those that have a record of this case: eager's live time, scaled by the recorded ratio."""
    record = rows().get(live.path)
    if record is None:
        return {}
    scale = live["vendor_us"] / record["vendor_us"]
    return {peer: scale * record[f"{peer}_us"] for peer in peers if f"{peer}_us" in record.figures}
