"""A clock that stands still while this process does, so that a worker's stall is not a trial's time."""

import threading
import time
from functools import cache

_TICK_SECONDS = 0.1
_STALL_SECONDS = 1.0


class _Clock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last_read = time.monotonic()
        self._stalled = 0.0
        threading.Thread(target=self._tick, name="clock", daemon=True).start()

    def read(self) -> float:
        with self._lock:
            moment = time.monotonic()
            if moment - self._last_read > _STALL_SECONDS:
                self._stalled += moment - self._last_read
            self._last_read = moment
            return moment - self._stalled

    def _tick(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            self.read()


_clock = cache(_Clock)


def now() -> float:
    """In seconds, from no particular start."""
    return _clock().read()
