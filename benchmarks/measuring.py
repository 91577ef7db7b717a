"""Wall time, and the CPU time of the processes that a benchmark started."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil


@dataclass
class Timing:
    seconds: float = 0
    cpu_seconds: float = 0
    """Leaves out this process, in which the model server runs, and a Docker engine."""


@contextmanager
def timed() -> Iterator[Timing]:
    timing, busy, started = Timing(), _busy_seconds(), time.perf_counter()
    yield timing
    timing.seconds, timing.cpu_seconds = time.perf_counter() - started, _busy_seconds() - busy


def _busy_seconds() -> float:
    return float(sum(psutil.Process().cpu_times()[2:4])) + cpu_seconds_of("")


def cpu_seconds_of(name: str) -> float:
    """Of the running descendants whose names start so, with the children that they have reaped."""
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.name().startswith(name):
                total += sum(process.cpu_times()[:4])
    return total
