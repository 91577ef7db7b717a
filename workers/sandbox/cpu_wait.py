"""The time that sandboxes lose waiting for a processor, which no limit and no latency counts."""

import re
import threading
import time

from workers import clock
from workers.inside.cpu_wait import MARK

_REPORT = re.compile(re.escape(MARK) + rb"(\d{1,12})\n")
_LATEST_REPORT_SECONDS = 1.0
# The code inside could forge its reports, and must still meet its limit in the end.
_MOST_FORGIVEN = 0.98


class _Total:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.seconds = 0.0

    def add(self, seconds: float) -> None:
        with self._lock:
            self.seconds += seconds


ALL_SANDBOXES = _Total()
"""What the sandboxes of this process have lost together."""


class Reports:
    """What one sandbox's supervisor says that it has lost."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self.seconds = 0.0

    def take_from(self, printed: bytes) -> bytes:
        """Reads the reports in a piece of the log, and gives the rest of it."""
        if not (reported := _REPORT.findall(printed)):
            return printed
        seconds = min(int(reported[-1]) / 1000, time.monotonic() - self._started)
        if seconds > self.seconds:
            ALL_SANDBOXES.add(seconds - self.seconds)
            self.seconds = seconds
        return _REPORT.sub(b"", printed)


class Stopwatch:
    """Times the waits for one sandbox, less what it lost during them."""

    def __init__(self) -> None:
        self._lost = 0.0
        self._refundable = 0.0

    def lap(self, started: float | None, lost: float) -> float:
        """The seconds that count of a wait which ends now. `lost` is all that the sandbox has lost so far.

        `started` is None for a wait that is not timed. A report comes a little after the loss, so the result
        is negative where it corrects the laps just before.
        """
        elapsed = 0.0 if started is None else clock.now() - started
        refundable = min(self._refundable, _LATEST_REPORT_SECONDS) + elapsed * _MOST_FORGIVEN
        refund = min(lost - self._lost, refundable)
        self._lost, self._refundable = lost, refundable - refund
        return elapsed - refund
