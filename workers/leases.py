"""The leases that this worker holds, and the heartbeat that keeps them."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime

import sqlalchemy as sa

from orchestrator.database.engine import brief, statement
from orchestrator.jobs.views import Waiting
from orchestrator.work import processes, queue
from orchestrator.work.lease import Lease
from orchestrator.work.processes import Process
from orchestrator.work.queue import CheckClaim, TrialClaim
from workers.holds import Hold
from workers.machine import Machine
from workers.parking import Parking
from workers.start_times import StartTimes

_MACHINE_IS_FULL = "a worker's machine has no processor or memory to spare"


class Leases:
    def __init__(self, engine: sa.Engine, process: Process, seconds: float) -> None:
        """`engine` should be one of its own, so that the heartbeat never waits behind the trials."""
        self.process = process
        self.seconds = seconds
        self.leaving = False
        self.start_times = StartTimes()
        self._engine = engine
        self._offered = [offer.name for offer in process.offers]
        self._held: dict[Lease, Hold] = {}
        self._parking = Parking(process.slots)
        self._machine = Machine()
        self._published: dict[str, Waiting] = {}
        self._lock = threading.Lock()
        self._claiming = threading.Lock()

    def __len__(self) -> int:
        return len(self._held)

    @contextmanager
    def claiming(self, engine: sa.Engine) -> Iterator[tuple[TrialClaim | CheckClaim, Hold] | None]:
        """Hold the next unit, if there is one that this worker has room for."""
        crowded = bool(self._parking.crowded_jobs)
        with ExitStack() as stack:
            # Claims made at once would each find room for one more of a crowded job.
            with self._claiming if crowded else nullcontext(), statement(engine) as db:
                full = self._parking.full_jobs(self._holds().values(), time.monotonic()) if crowded else []
                full += self._too_much_for_the_machine()
                claim = queue.claim(db, self.process.id, self._offered, self.seconds, but=full)
                held = (claim, stack.enter_context(self._holding(claim))) if claim else None
            yield held

    @contextmanager
    def _holding(self, claim: TrialClaim | CheckClaim) -> Iterator[Hold]:
        hold = Hold(claim.job_id, is_probe=bool(claim.probes)) if isinstance(claim, TrialClaim) else Hold()
        with self._lock:
            hold.rank = sum(other.job_id == hold.job_id for other in self._held.values())
            self._held[claim.lease] = hold
            if self.leaving:
                hold.stop(abort=False)
        try:
            yield hold
        finally:
            with self._lock:
                del self._held[claim.lease]

    def _holds(self) -> dict[Lease, Hold]:
        with self._lock:
            return dict(self._held)

    def _too_much_for_the_machine(self) -> list[str]:
        """The jobs of which no more trials may start. Work that has nothing running always may."""
        if self._machine.has_room(len(self._held)):
            return []
        return list({hold.job_id for hold in self._holds().values() if hold.job_id})

    def beat(self) -> None:
        """Renew every lease, stop the work on any that is gone or halted, and park those that only wait."""
        held = self._holds()
        with statement(self._engine) as db:
            processes.announce(db, self.process, 0 if self.leaving else self.seconds)
        if held:
            with brief(self._engine) as db:
                # Behind a migration's lock the heartbeat would fall silent, and our sandboxes be reaped.
                db.execute(sa.text("SET LOCAL lock_timeout = '1s'"))
                renewal = queue.renew(db, self.process.id, held, self.seconds)
            for lease, abort in renewal.stopped.items():
                held[lease].stop(abort=abort)
            for hold in (held[lease] for lease in renewal.in_outage):
                if hold.wait and not hold.is_probe:
                    hold.stop(abort=False)
        with statement(self._engine) as db:
            self._park(db)
            self.start_times.store(db, at_once=self.leaving)

    def _park(self, db: sa.Connection) -> None:
        holds = self._holds().values()
        review = self._parking.review(holds, time.monotonic())
        parked = review.overdue
        if review.on_demand and not parked and len(holds) >= self.process.slots:
            most, crowded = len(review.on_demand), self._parking.crowded_jobs
            parked = review.on_demand[: queue.count_ready(db, self._offered, most, but=crowded, starved=True)]
            if parked:
                self._parking.give_way(time.monotonic())
        for hold in parked:
            hold.stop(abort=False)
        waits = dict(review.waits)
        for job_id in self._too_much_for_the_machine():
            since = earlier.since if (earlier := self._published.get(job_id)) else datetime.now(UTC)
            waits.setdefault(job_id, Waiting(kind="capacity", cause=_MACHINE_IS_FULL, since=since))
        if waits != self._published:
            processes.publish_waits(db, self.process.id, waits)
            self._published = waits

    def leave(self, *, abort: bool) -> None:
        with self._lock:
            self.leaving = True
            for hold in self._held.values():
                hold.stop(abort=abort)
