"""The leases that this worker holds, and the heartbeat that keeps them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import sqlalchemy as sa

from orchestrator.database.engine import brief, statement
from orchestrator.work import processes, queue
from orchestrator.work.lease import Lease
from orchestrator.work.processes import Process
from workers.interrupt import Interrupt
from workers.start_times import StartTimes


@dataclass(frozen=True)
class Hold:
    interrupt: Interrupt = field(default_factory=Interrupt)
    """Stop at the first point where nothing is lost."""
    abort: Interrupt = field(default_factory=Interrupt)
    """Cut off even a call in flight."""

    def stop(self, *, abort: bool) -> None:
        self.interrupt.set()
        if abort:
            self.abort.set()


class Leases:
    def __init__(self, engine: sa.Engine, process: Process, seconds: float) -> None:
        """`engine` should be one of its own, so that the heartbeat never waits behind the trials."""
        self.process = process
        self.seconds = seconds
        self.leaving = False
        self.start_times = StartTimes()
        self._engine = engine
        self._held: dict[Lease, Hold] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._held)

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[Hold]:
        hold = Hold()
        with self._lock:
            self._held[lease] = hold
            if self.leaving:
                hold.stop(abort=False)
        try:
            yield hold
        finally:
            with self._lock:
                del self._held[lease]

    def beat(self) -> None:
        """Renew every lease, and stop the work on any that is gone or whose job has been halted."""
        with self._lock:
            held = dict(self._held)
        with statement(self._engine) as db:
            processes.announce(db, self.process, 0 if self.leaving else self.seconds)
        if held:
            with brief(self._engine) as db:
                # Behind a migration's lock the heartbeat would fall silent, and our sandboxes be reaped.
                db.execute(sa.text("SET LOCAL lock_timeout = '1s'"))
                ended = queue.renew(db, self.process.id, held, self.seconds)
            for lease, abort in ended.items():
                held[lease].stop(abort=abort)
        with statement(self._engine) as db:
            self.start_times.store(db, at_once=self.leaving)

    def leave(self, *, abort: bool) -> None:
        with self._lock:
            self.leaving = True
            for hold in self._held.values():
                hold.stop(abort=abort)
