# ruff: noqa: PTH123, PTH208 (importing pathlib would double the time that a sandbox takes to start)
"""Measures how much time a sandbox has lost because others had the processors, and tells the worker.

The kernel counts, for each thread, the time that it ran and the time that it waited to run. Threads that wait
for each other lose nothing: the loss is how much sooner the same work would have ended on an idle machine.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import time

MARK = b"\0cpu-wait "
"""In the log, this is followed by the milliseconds lost so far and a line feed."""

_SAMPLE_SECONDS = 0.04
_LONGEST_GAP_SECONDS = 0.5
_WORTH_TELLING_SECONDS = 0.01
_WRITE_SECONDS = 0.05


class CpuWait:
    def __init__(self, processors: float) -> None:
        """`processors` is how many the sandbox could use at once if it had the machine to itself."""
        self._processors = min(processors, len(os.sched_getaffinity(0)))
        self._threads: dict[str, tuple[int, int]] = {}
        self._sampled_at = time.monotonic()
        self._unexplained = self._lost = self._told = 0.0
        self.contended = False
        """Whether the last sample found a loss."""

    def sample(self, pids: list[str]) -> None:
        now = time.monotonic()
        if (elapsed := now - self._sampled_at) < _SAMPLE_SECONDS:
            return
        before, self._threads, self._sampled_at = self._threads, _schedstats(pids), now
        ran = wanted = longest = 0.0
        for thread, (running, waiting) in self._threads.items():
            ran_before, waited_before = before.get(thread, (0, 0))
            span = max(running + waiting - ran_before - waited_before, 0) / 1e9
            ran += max(running - ran_before, 0) / 1e9
            wanted, longest = wanted + span, max(longest, span)
        # The kernel books a wait only once it is over, so part of one may belong to earlier samples.
        available = elapsed + self._unexplained
        busy = min(available, max(longest, min(wanted, elapsed, _LONGEST_GAP_SECONDS)))
        self._unexplained = min(available - busy, _LONGEST_GAP_SECONDS)
        if not busy:
            self.contended &= self._unexplained < _LONGEST_GAP_SECONDS
            return
        lost = busy - ran / min(wanted / busy, self._processors)
        # Samples err both ways, so the negative ones count too.
        self._lost += lost
        self.contended = lost > busy / 10
        if self._lost - self._told >= _WORTH_TELLING_SECONDS:
            self._told = self._lost
            _tell(MARK + b"%d\n" % (self._lost * 1000))


def _schedstats(pids: list[str]) -> dict[str, tuple[int, int]]:
    """By thread, the nanoseconds that it has run and has waited to. Some kernels keep no such count."""
    found = {}
    for pid in pids:
        try:
            for thread in os.listdir(f"/proc/{pid}/task"):
                with open(f"/proc/{pid}/task/{thread}/schedstat", "rb", buffering=0) as file:
                    running, waiting, _ = file.read(100).split()
                found[thread] = int(running), int(waiting)
        except (OSError, ValueError):
            continue
    return found


def _tell(line: bytes) -> None:
    """Gives up on a log that is full, because the supervisor must go on enforcing the limits."""
    writing = True

    def give_up(*_: object) -> None:
        nonlocal writing
        if writing:
            writing = False
            raise TimeoutError

    try:
        _signal.signal(_signal.SIGALRM, give_up)
        _signal.setitimer(_signal.ITIMER_REAL, _WRITE_SECONDS, _WRITE_SECONDS)
        os.write(2, line)
        writing = False
    except OSError:
        writing = False
    _signal.setitimer(_signal.ITIMER_REAL, 0)
