"""The ways in which a job ends: its work runs out, someone cancels it, or a worker stops it."""

from typing import Literal

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.database.engine import brief, statement
from orchestrator.jobs import follow_ups
from orchestrator.jobs.queries import count_trials, job_row
from orchestrator.jobs.tables import NO_OUTAGE, jobs
from orchestrator.text import storable
from orchestrator.work import queue
from orchestrator.work.tables import units

StopKind = Literal["budget", "bad_key", "unknown_model", "quota", "outage", "overrun"]

_WORK = sa.exists().where(units.c.job_id == jobs.c.id)
# One test for each partial index, as there is none over all of a job's units.
_IDLE = (
    ~_WORK.where(units.c.worker_id.is_(None))
    & ~_WORK.where(units.c.worker_id.is_not(None))
    & jobs.c.backlog_after.is_(None)
)
_ACTIVE = sa.select(jobs.c.id, jobs.c.closing, jobs.c.stop_kind).where(jobs.c.finished_at.is_(None))
_MAYBE_ENDED = _ACTIVE.where(jobs.c.closing.is_not(None) | _IDLE)


def cancel(db: sa.Connection, caller: Caller, job_id: str) -> None:
    """End the job now, whether or not its workers are alive to hear of it. An ended job stays as it is."""
    caller.require("runner")
    if job_row(db, caller, job_id, lock=True).finished_at is None:
        cancel_locked(db, caller, job_id)


def cancel_locked(db: sa.Connection, caller: Caller, job_id: str) -> None:
    reason = {"stop_kind": "cancelled", "stop_cause": f"cancelled by {caller.name}"}
    db.execute(sa.update(jobs).where(jobs.c.id == job_id).values(reason))
    queue.skip_trials(db, job_id, "cancelled", running_too=True)
    _close(db, job_id, "cancelled")


def stop(db: sa.Connection, job_id: str, revision: int, kind: StopKind, cause: str) -> None:
    """Start no more trials. Those running are interrupted, unless the budget may still see them through.

    The job ends once they have settled their calls, so that its cost is then exact.
    """
    closing = "drain" if kind == "budget" else "halt"
    db.execute(
        sa.update(jobs)
        .where(jobs.c.id == job_id, jobs.c.revision == revision, jobs.c.finished_at.is_(None))
        .where(jobs.c.closing.is_(None) | ((jobs.c.closing == "drain") & (closing == "halt")))
        .values(closing=closing, stop_kind=kind, stop_cause=storable(cause))
    )
    queue.notify(db)


def close_ended(engine: sa.Engine) -> None:
    """Skip what a stopped job will never run, and close each job that has no work left."""
    with statement(engine) as db:
        candidates = db.scalars(_MAYBE_ENDED).all()
    for job_id in candidates:
        with brief(engine) as db:
            this = _ACTIVE.where(jobs.c.id == job_id)
            job = db.execute(this.with_for_update(key_share=True, skip_locked=True)).first()
            if job is None:
                continue
            if job.closing:
                queue.skip_trials(db, job_id, job.stop_kind, running_too=False)
            if db.execute(this.where(_IDLE)).first() and (job.stop_kind or not follow_ups.add(db, job_id)):
                _close(db, job_id, job.stop_kind)


def _close(db: sa.Connection, job_id: str, stop_kind: str | None) -> None:
    counts = count_trials(db, job_id)
    # Follow-ups take what is left of the budget or the quota, so its end is no fault of the job's.
    among_follow_ups = stop_kind not in (None, "cancelled", "overrun") and "skipped" not in counts
    if among_follow_ups and count_trials(db, job_id, follow_up=True):
        stop_kind = None
        db.execute(sa.update(jobs).where(jobs.c.id == job_id).values(stop_kind=None, stop_cause=None))
    status = {None: "finished", "cancelled": "cancelled"}.get(stop_kind, "stopped")
    db.execute(
        sa.update(jobs)
        .where(jobs.c.id == job_id)
        .values(status=status, closing=None, counts=counts, finished_at=sa.func.now(), **NO_OUTAGE)
    )
