"""A job that waits out an outage. Its trials are parked, and one at a time tries again."""

from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from orchestrator.jobs import ending
from orchestrator.jobs.tables import NO_OUTAGE, jobs
from orchestrator.jobs.views import Waiting, WaitKind
from orchestrator.text import storable
from orchestrator.work import queue
from orchestrator.work.queue import TrialClaim

_BENEFIT_OF_THE_DOUBT = timedelta(minutes=10)

_ONLY_A_FEW_FAILING_LEFT = sa.text("""
    SELECT count(*) FILTER (WHERE status = 'queued') < count(*) FILTER (WHERE status IN ('passed', 'failed'))
       AND NOT bool_or(status = 'queued' AND coalesce(
           (SELECT state FROM calls WHERE trial_id = trials.id ORDER BY id DESC LIMIT 1), ''
       ) NOT IN ('rejected', 'lost'))
    FROM trials WHERE job_id = :job
""")


@dataclass(frozen=True)
class Outage:
    name: str
    """The model or target that is down."""
    kind: WaitKind
    cause: str
    stop_cause: str
    """For when it has lasted `max_seconds`."""
    max_seconds: float
    retry_after: float
    billed: bool
    """Whether each further try may cost money."""
    category: str
    error: str
    """With `category`, for the trial, should the fault prove to be its own."""


def wait_out(db: sa.Connection, claim: TrialClaim, outage: Outage) -> None:
    """Park the trial that met it, at no cost to its attempts. Past the stated time, stop the job."""
    this = jobs.c.id == claim.job_id
    job = db.execute(
        sa.select(jobs.c.outage, sa.func.now().label("now")).where(this).with_for_update(key_share=True)
    ).one()
    since = Waiting.model_validate(job.outage).since if job.outage else job.now
    stops_at = since + timedelta(seconds=outage.max_seconds)
    overdue = job.now >= min(since + _BENEFIT_OF_THE_DOUBT, stops_at)
    if overdue and db.scalar(_ONLY_A_FEW_FAILING_LEFT, {"job": claim.job_id}):
        # A job whose last few requests are always turned away would otherwise never finish.
        queue.fault(db, claim, outage.category, outage.error, retry=False)
        return
    queue.hand_back(db, claim)
    if claim.probes or outage.billed:
        # One trial must not make every try: the fault may be its own, and lost calls use up its cap.
        queue.send_to_back(db, claim)
    if job.now >= stops_at:
        ending.stop(db, claim.job_id, claim.revision, "outage", outage.stop_cause)
        return
    resume_at = min(job.now + _pause(outage, job.now - since), stops_at)
    waiting = Waiting(kind=outage.kind, cause=storable(outage.cause), since=since, stops_at=stops_at)
    values = {"outage_of": outage.name, "outage": waiting.model_dump(mode="json"), "resume_at": resume_at}
    db.execute(sa.update(jobs).where(this).values(values))


def _pause(outage: Outage, waited: timedelta) -> timedelta:
    share, longest = (1, 120) if outage.billed else (0.1, 30)
    return timedelta(seconds=max(min(waited.total_seconds() * share, longest), outage.retry_after, 1))


def end(db: sa.Connection, job_id: str) -> None:
    db.execute(sa.update(jobs).where(jobs.c.id == job_id, jobs.c.outage_of.is_not(None)).values(NO_OUTAGE))
    queue.notify(db)
