"""Reading jobs."""

from typing import Any

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.calls.tables import budgets
from orchestrator.database.pages import Window, read_page
from orchestrator.errors import NotFoundError
from orchestrator.jobs.tables import jobs
from orchestrator.jobs.views import Job, JobStatus, Plan, Progress, StopReason, Waiting
from orchestrator.shapes import Page
from orchestrator.trials.tables import trials
from orchestrator.versions.tables import versions
from orchestrator.versions.views import VersionRef
from orchestrator.work import processes

_JOBS = (
    sa.select(
        jobs,
        budgets.c.limit_usd,
        budgets.c.spent_usd,
        budgets.c.unpriced,
        budgets.c.fund_ids,
        versions.c.name.label("test_set_name"),
        versions.c.number.label("graded_against_number"),
        versions.c.hash.label("graded_against_hash"),
    )
    .join(budgets)
    .join(versions, versions.c.id == jobs.c.graded_against_id)
)


def job_row(db: sa.Connection, caller: Caller, job_id: str, *, lock: bool = False) -> Any:
    caller.require("viewer")
    mine = (jobs.c.id == job_id) & (jobs.c.project == caller.project)
    if lock:
        # Apart from the read, which then sees all that the lock's last holder wrote.
        db.execute(sa.select(jobs.c.id).where(mine).with_for_update(key_share=True))
    row = db.execute(_JOBS.where(mine)).first()
    if row is None:
        raise NotFoundError(f"there is no job {job_id!r}")
    return row


def get_job(db: sa.Connection, caller: Caller, job_id: str) -> Job:
    return job_view(db, job_row(db, caller, job_id))


def list_jobs(
    db: sa.Connection, caller: Caller, window: Window, *, status: JobStatus | None, test_set: str | None
) -> Page[Job]:
    caller.require("viewer")
    query = _JOBS.where(jobs.c.project == caller.project)
    if status:
        query = query.where(jobs.c.status == status)
    if test_set:
        query = query.where(versions.c.name == test_set)
    return read_page(db, query, jobs.c.number, window, lambda row: job_view(db, row), newest_first=True)


def count_trials(db: sa.Connection, job_id: str, *, follow_up: bool = False) -> dict[str, int]:
    query = sa.select(trials.c.status, sa.func.count().label("n")).filter_by(
        job_id=job_id, follow_up=follow_up
    )
    return {row.status: row.n for row in db.execute(query.group_by(trials.c.status))}


def waiting_of(db: sa.Connection, row: Any) -> Waiting | None:
    """For a row of `jobs`."""
    if row.finished_at is not None:
        return None
    return Waiting.model_validate(row.outage) if row.outage else processes.waits(db).get(row.id)


def job_view(db: sa.Connection, row: Any) -> Job:
    counts = row.counts or count_trials(db, row.id)
    plan = Plan.model_validate(row.plan | {"image_digest": row.image_digest})
    extra = count_trials(db, row.id, follow_up=True) if plan.follow_up else None
    return Job(
        id=row.id,
        status=row.status,
        revision=row.revision,
        plan=plan,
        follow_ups=Progress(total=sum(extra.values()), **extra) if extra else None,
        graded_against=VersionRef(
            name=row.test_set_name, version=row.graded_against_number, hash=row.graded_against_hash
        ),
        progress=Progress(total=sum(counts.values()), **counts),
        cost_usd=None if row.unpriced else row.spent_usd,
        budget_usd=row.limit_usd,
        stop=StopReason(kind=row.stop_kind, cause=row.stop_cause) if row.stop_kind else None,
        waiting=waiting_of(db, row),
        created_at=row.created_at,
        started_at=row.started_at,
        finished_at=row.finished_at,
    )
