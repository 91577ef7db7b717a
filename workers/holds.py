"""A unit of work while a worker holds it: how to stop it, and whether it is working or only waiting."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from orchestrator.jobs.views import WaitKind
from workers.interrupt import Interrupt


@dataclass(frozen=True)
class Wait:
    kind: WaitKind
    cause: str
    since: float
    """By `time.monotonic`."""


@dataclass(eq=False)
class Hold:
    job_id: str | None = None
    """None for the check of an upload."""
    rank: int = 0
    """How many trials of the same job this worker has held for longer."""
    is_probe: bool = False
    """It is to find out whether its job's outage is over."""
    has_progress: bool = False
    """A call of this attempt has been answered, which a later one would have to go through again."""
    starts_over: bool = False
    """This attempt asks again what an earlier one was answered, as the journal cannot stand in for it."""
    alone: bool = False
    """Its calls are to have their server to themselves, so that their times are beyond doubt."""
    on_answer: Callable[[str], None] | None = None
    """Told the model or target of each call that is answered."""
    interrupt: Interrupt = field(default_factory=Interrupt)
    """Stop at the first point where nothing is lost."""
    abort: Interrupt = field(default_factory=Interrupt)
    """Cut off even a call in flight."""
    _waits: list[Wait] = field(default_factory=list)
    _calls: int = 0
    _called_at: float = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def stop(self, *, abort: bool) -> None:
        self.interrupt.set()
        if abort:
            self.abort.set()

    @property
    def wait(self) -> Wait | None:
        """None while any of its calls is in flight, or none is held up."""
        with self._lock:
            if self._calls or not self._waits:
                return None
            first = self._waits[0]
            return Wait(first.kind, first.cause, max(first.since, self._called_at))

    @contextmanager
    def waiting(self, kind: WaitKind, cause: str) -> Iterator[None]:
        """A wait that `interrupt` ends. The trial may be parked during it."""
        wait = Wait(kind, cause, time.monotonic())
        with self._lock:
            self._waits.append(wait)
        try:
            yield
        finally:
            with self._lock:
                self._waits.remove(wait)

    @contextmanager
    def calling(self) -> Iterator[None]:
        with self._lock:
            self._calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                self._called_at = time.monotonic()

    def reached(self, name: str) -> None:
        if self.on_answer:
            self.on_answer(name)
