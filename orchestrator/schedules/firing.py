"""Starting a schedule's jobs. A job, its night and the next due time commit together, under one lock."""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
import structlog

from orchestrator.access.caller import Caller
from orchestrator.alerts.store import raise_alert, resolve_alert
from orchestrator.database.engine import OUTAGES, brief
from orchestrator.errors import RefusalError, UnavailableError, validated
from orchestrator.jobs.submission import submit
from orchestrator.jobs.tables import jobs
from orchestrator.schedules import budget
from orchestrator.schedules.cron import next_due
from orchestrator.schedules.spec import ScheduleSpec
from orchestrator.schedules.store import SCHEDULES, change, schedule_row
from orchestrator.schedules.tables import nights, schedules
from orchestrator.schedules.views import Trigger

log = structlog.get_logger()

# After downtime a scheduler is often back before any worker is.
_WAIT_FOR_WORKERS = timedelta(minutes=10)


def fire_due(engine: sa.Engine, now: datetime) -> None:
    """However many of a schedule's times have passed, it fires once."""
    waiting = sa.exists().where(nights.c.schedule_id == schedules.c.id, nights.c.verdict.is_(None))
    wanted = (schedules.c.next_due_at <= now) | ((schedules.c.runs_owed > 0) & ~waiting)
    with engine.connect() as db:
        ids = db.scalars(sa.select(schedules.c.id).where(wanted).order_by(schedules.c.next_due_at)).all()
    for schedule_id in ids:
        this = SCHEDULES.where(schedules.c.id == schedule_id, wanted)
        with brief(engine) as db:
            if row := db.execute(this.with_for_update(skip_locked=True)).first():
                _fire(db, row, now)


def run_now(db: sa.Connection, caller: Caller, name: str) -> str:
    """The id of a new job, or of the one that is still going."""
    row = schedule_row(db, caller, name, lock=True)
    return _still_going(db, row) or _start(db, row, caller, "manual")


def _fire(db: sa.Connection, row: Any, now: datetime) -> None:
    due_at = row.next_due_at if row.next_due_at and row.next_due_at <= now else None
    if job_id := _still_going(db, row):
        if due_at is None:
            return
        change(db, row, skipped=row.skipped + 1)
        if row.skipped:
            _missed(db, row, f"job {job_id} has been going through {row.skipped + 1} firings", job_id)
    elif not _has_fired(db, row, due_at):
        owner = Caller(row.project, "runner", f"schedule {row.name}")
        try:
            with db.begin_nested():
                _start(db, row, owner, "cron" if due_at else row.owed_for, due_at)
        except UnavailableError as error:
            if due_at and now - due_at >= _WAIT_FOR_WORKERS:
                _missed(db, row, f"{error}. It runs as soon as it can")
            return
        except RefusalError as error:
            _missed(db, row, str(error))
            change(db, row, runs_owed=0)
        except OUTAGES:
            raise
        except Exception:
            log.exception("a schedule could not fire", schedule=row.name)
            _missed(db, row, "the scheduler met a fault, which is in its log")
            change(db, row, runs_owed=0)
    if due_at:
        change(db, row, next_due_at=next_due(row.spec["cron"], row.spec["timezone"], now))


def _start(
    db: sa.Connection, row: Any, caller: Caller, trigger: Trigger, due_at: datetime | None = None
) -> str:
    spec = validated(ScheduleSpec, row.spec)
    fund_ids = budget.funds_for_a_night(db, row, spec.monthly_budget_usd)
    job_id = submit(db, caller, spec.job, fund_ids=fund_ids)
    db.execute(sa.insert(nights).values(schedule_id=row.id, job_id=job_id, trigger=trigger, due_at=due_at))
    change(db, row, skipped=0, runs_owed=max(row.runs_owed - 1, 0))
    resolve_alert(db, row.project, "missed", row.name, f"Job {job_id} started.")
    return str(job_id)


def _has_fired(db: sa.Connection, row: Any, due_at: datetime | None) -> bool:
    """A time can come due twice, if the schedule is resumed or changed by an API whose clock is behind."""
    fired = sa.exists().where(nights.c.schedule_id == row.id, nights.c.due_at == due_at)
    return due_at is not None and bool(db.scalar(sa.select(fired)))


def _still_going(db: sa.Connection, row: Any) -> str | None:
    job_id: str | None = db.scalar(
        sa.select(jobs.c.id)
        .join_from(nights, jobs)
        .where(nights.c.schedule_id == row.id, nights.c.verdict.is_(None), jobs.c.finished_at.is_(None))
    )
    return job_id


def _missed(db: sa.Connection, row: Any, cause: str, job_id: str | None = None) -> None:
    summary = f"{row.name} did not run when it was due: {cause.rstrip('.')}."
    raise_alert(db, row.project, "missed", row.name, summary, schedule=row.name, job_id=job_id)
