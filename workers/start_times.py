"""Timing each sandbox from the moment it is asked for to its first bytes."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import sqlalchemy as sa

from orchestrator.metrics.sandboxes import add_starts
from workers.sandbox.backend import Sandbox

_STORE_EVERY_SECONDS = 2


class StartTimes:
    def __init__(self) -> None:
        self._unstored: deque[float] = deque()
        self._due = 0.0

    @contextmanager
    def timing(self, opening: AbstractContextManager[Sandbox]) -> Iterator[Sandbox]:
        asked = time.monotonic()
        with opening as sandbox:
            yield _Timed(sandbox, asked, self._unstored)

    def store(self, db: sa.Connection, *, at_once: bool) -> None:
        """If this fails the times are dropped, as another try could count them twice."""
        if self._unstored and (at_once or time.monotonic() >= self._due):
            self._due = time.monotonic() + _STORE_EVERY_SECONDS
            add_starts(db, [self._unstored.popleft() for _ in range(len(self._unstored))])


class _Timed:
    def __init__(self, sandbox: Sandbox, asked: float, times: deque[float]) -> None:
        self._sandbox = sandbox
        self._asked: float | None = asked
        self._times = times

    def read(self, timeout: float) -> bytes:
        data = self._sandbox.read(timeout)
        if self._asked is not None:
            self._times.append(time.monotonic() - self._asked)
            self._asked = None
        return data

    def write(self, data: bytes, timeout: float) -> None:
        self._sandbox.write(data, timeout)

    def kill(self) -> None:
        self._sandbox.kill()

    def log(self) -> str:
        return self._sandbox.log()

    def cpu_wait(self) -> float:
        return self._sandbox.cpu_wait()
