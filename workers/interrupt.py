"""A way for one thread to stop the work of another, wherever that is waiting."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class InterruptedWorkError(Exception):
    """The work was stopped from outside: its lease is gone, its job has stopped, or the worker is leaving."""


class Interrupt:
    def __init__(self) -> None:
        self._event = threading.Event()
        self._lock = threading.Lock()
        self._wakers: list[Callable[[], None]] = []

    def set(self) -> None:
        with self._lock:
            self._event.set()
            for wake in self._wakers:
                wake()

    def is_set(self) -> bool:
        return self._event.is_set()

    def check(self) -> None:
        if self._event.is_set():
            raise InterruptedWorkError

    def sleep(self, seconds: float) -> None:
        if self._event.wait(seconds):
            raise InterruptedWorkError

    @contextmanager
    def waking(self, wake: Callable[[], None]) -> Iterator[None]:
        """Have `wake` called on an interrupt during the block. It must neither block nor raise."""
        with self._lock:
            self.check()
            self._wakers.append(wake)
        try:
            yield
        finally:
            with self._lock:
                self._wakers.remove(wake)
