"""Wall time and CPU time. The machine should be otherwise idle."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil


@dataclass
class Timing:
    seconds: float = 0
    cpu_seconds: float = 0
    """The whole machine's, the kernel's own work included, less this process, which runs the model server."""


@contextmanager
def timed() -> Iterator[Timing]:
    timing, busy, started = Timing(), _busy_seconds(), time.perf_counter()
    yield timing
    timing.seconds, timing.cpu_seconds = time.perf_counter() - started, _busy_seconds() - busy


def _busy_seconds() -> float:
    machine = psutil.cpu_times()
    busy = machine.user + machine.nice + machine.system + machine.irq + machine.softirq
    return float(busy - sum(psutil.Process().cpu_times()[:2]))


def cpu_seconds_of(name: str) -> float:
    """Of the running descendants whose names start so, with the children that they have reaped."""
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.name().startswith(name):
                total += sum(process.cpu_times()[:4])
    return total
