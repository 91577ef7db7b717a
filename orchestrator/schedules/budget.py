"""A schedule's monthly budget. Months are those of UTC."""

from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from orchestrator.calls import funds
from orchestrator.calls.tables import budgets
from orchestrator.calls.tables import funds as fund_rows
from orchestrator.errors import ConflictError
from orchestrator.schedules.tables import nights
from orchestrator.shapes import plain_usd


def spent_this_month(db: sa.Connection, schedule: Any) -> Decimal:
    """The fund misses what was spent before there was a budget, and the nights miss retries of older ones."""
    by_nights = db.scalar(_over_the_month(schedule, sa.func.sum(budgets.c.spent_usd)))
    fund = funds.find(db, schedule.project, "schedule", schedule.name, funds.this_month())
    return max(by_nights or Decimal(0), fund.spent if fund else Decimal(0))


def unpriced_this_month(db: sa.Connection, schedule: Any) -> int:
    """How many nights made a call of unknown price, which `spent_this_month` leaves out."""
    return int(db.execute(_over_the_month(schedule, sa.func.count()).where(budgets.c.unpriced)).scalar_one())


def set_limit(db: sa.Connection, schedule: Any, limit: Decimal | None) -> None:
    """At once, for a job that is drawing on the fund."""
    key = {"project": schedule.project, "kind": "schedule", "name": schedule.name}
    if limit is None:
        db.execute(sa.delete(fund_rows).filter_by(**key))
    else:
        db.execute(sa.update(fund_rows).filter_by(month=funds.this_month(), **key).values(limit_usd=limit))


def funds_for_a_night(db: sa.Connection, schedule: Any, limit: Decimal | None) -> list[int]:
    if limit is None:
        return []
    spent = spent_this_month(db, schedule)
    if spent and spent >= limit:
        raise ConflictError(
            f"the schedule has spent ${plain_usd(spent)} of its monthly budget of ${plain_usd(limit)}"
        )
    fund_id = funds.open_fund(db, schedule.project, "schedule", schedule.name, limit, funds.this_month())
    counted = sa.func.greatest(fund_rows.c.spent_usd, spent)
    db.execute(sa.update(fund_rows).where(fund_rows.c.id == fund_id).values(spent_usd=counted))
    return [fund_id]


def _over_the_month(schedule: Any, total: sa.ColumnElement[Any]) -> sa.Select[Any]:
    start = datetime.combine(funds.this_month(), time(), UTC)
    query = sa.select(total).join_from(nights, budgets, nights.c.job_id == budgets.c.job_id)
    return query.where(nights.c.schedule_id == schedule.id, nights.c.created_at >= start)
