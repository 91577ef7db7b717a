"""A schedule's monthly budget. Months are those of UTC."""

from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from orchestrator.calls import funds
from orchestrator.errors import ConflictError
from orchestrator.gates.tables import reruns
from orchestrator.jobs.tables import jobs
from orchestrator.schedules.tables import nights
from orchestrator.shapes import plain_usd


def spent_this_month(db: sa.Connection, schedule: Any) -> Decimal:
    fund = _fund(db, schedule)
    return fund.spent if fund else funds.spent_by(db, _its_jobs(schedule))


def unpriced_this_month(db: sa.Connection, schedule: Any) -> int:
    """How many of its jobs made a call of unknown price, which `spent_this_month` leaves out."""
    return funds.count_unpriced(db, _its_jobs(schedule))


def set_limit(db: sa.Connection, schedule: Any, limit: Decimal | None) -> None:
    """It applies at once, also to a job that is running and to an older one that is retried."""
    funds.set_monthly_limit(db, schedule.project, "schedule", schedule.name, limit, _its_jobs(schedule))


def funds_for_a_night(db: sa.Connection, schedule: Any, limit: Decimal | None) -> list[int]:
    if limit is None:
        return []
    if (fund := _fund(db, schedule)) is None or fund.limit != limit:
        set_limit(db, schedule, limit)
        return funds_for_a_night(db, schedule, limit)
    if fund.spent and fund.spent >= limit:
        raise ConflictError(
            f"the schedule has spent ${plain_usd(fund.spent)} of its monthly budget of ${plain_usd(limit)}"
        )
    return [fund.id]


def _fund(db: sa.Connection, schedule: Any) -> funds.Fund | None:
    return funds.find(db, schedule.project, "schedule", schedule.name, funds.this_month())


def _its_jobs(schedule: Any) -> sa.ColumnElement[bool]:
    """The jobs that it started, and those that ran their gates' cases again."""
    started = sa.select(nights.c.job_id).where(nights.c.schedule_id == schedule.id)
    sides = (reruns.c.baseline_job_id, reruns.c.candidate_job_id)
    again = (sa.select(side).where(reruns.c.job_id.in_(started)) for side in sides)
    return jobs.c.id.in_(sa.union_all(started, *again))
