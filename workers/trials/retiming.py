"""Running a capped trial again by itself, where our own load on its server may have been the cause."""

import threading
from collections.abc import Callable

import sqlalchemy as sa

from orchestrator.calls import journal
from orchestrator.database.engine import brief, statement
from orchestrator.jobs.tables import jobs
from orchestrator.trials.record import Record
from orchestrator.work import queue
from orchestrator.work.queue import TrialClaim
from workers.holds import Hold

_ENOUGH_SLOW_ALONE = 2
"""After so many were no quicker alone, the job's model is taken to be slow."""
_LEAST_SHARE = 0.1
_QUICKER = 0.8


class Retimer:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._locks = [threading.Lock() for _ in range(16)]

    def confirm(self, claim: TrialClaim, hold: Hold, record: Record, run: Callable[[], Record]) -> Record:
        """The record that stands. A job's trials take turns, so that few of a slow model's are paid twice."""
        if not (record.failure and record.failure.cap == "seconds"):
            return record
        with statement(self._engine) as db:
            if journal.crowded_seconds(db, claim.trial_id) <= _LEAST_SHARE * record.seconds:
                return record
        lock = self._locks[hash(claim.job_id) % len(self._locks)]
        with hold.waiting("capacity", "trials that ran out of time are being run again one by one"):
            while not lock.acquire(timeout=0.1):
                hold.interrupt.check()
        try:
            return self._alone(claim, hold, record, run)
        finally:
            lock.release()

    def _alone(self, claim: TrialClaim, hold: Hold, first: Record, run: Callable[[], Record]) -> Record:
        this = jobs.c.id == claim.job_id
        with brief(self._engine) as db:
            if db.execute(sa.select(jobs.c.slow_alone).where(this)).scalar_one() >= _ENOUGH_SLOW_ALONE:
                return first
            queue.lock(db, claim.lease)
            journal.discard_crowded(db, claim.trial_id)
        hold.alone = True
        try:
            second = run()
        finally:
            hold.alone = False
        capped = second.failure is not None and second.failure.cap == "seconds"
        quicker = not capped or _seconds_a_step(second) < _QUICKER * _seconds_a_step(first)
        with statement(self._engine) as db:
            db.execute(
                sa.update(jobs).where(this).values(slow_alone=jobs.c.slow_alone + (-1 if quicker else 1))
            )
        return second


def _seconds_a_step(record: Record) -> float:
    return record.seconds / max(record.steps, 1)
