"""Budgets that several jobs share: a comparison's, and a schedule's or a project's for a month.

A trigger passes each change of a job's budget on to its funds, and refuses a reservation that one of them has
no room for. So the journal's statements debit them all together, or none. A job draws on the month in which
it was submitted or opened again.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Literal

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.tables import projects
from orchestrator.builds.views import BuildPlan
from orchestrator.calls.tables import budgets, funds
from orchestrator.errors import BadInputError
from orchestrator.jobs.tables import jobs
from orchestrator.jobs.views import Plan

Kind = Literal["comparison", "schedule", "project"]

_ALL_TIME = date.min


@dataclass(frozen=True)
class Fund:
    id: int
    limit: Decimal
    spent: Decimal


def this_month() -> date:
    return datetime.now(UTC).date().replace(day=1)


def open_fund(
    db: sa.Connection, project: str, kind: Kind, name: str, limit: Decimal, month: date = _ALL_TIME
) -> int:
    """Make the fund, or give it this limit."""
    key = {"project": project, "kind": kind, "name": name, "month": month}
    row = (
        insert(funds)
        .values(limit_usd=limit, **key)
        .on_conflict_do_update(index_elements=key, set_={"limit_usd": limit})
    )
    return int(db.execute(row.returning(funds.c.id)).scalar_one())


def find(db: sa.Connection, project: str, kind: Kind, name: str, month: date = _ALL_TIME) -> Fund | None:
    query = sa.select(funds).filter_by(project=project, kind=kind, name=name, month=month)
    row = db.execute(query).first()
    return None if row is None else Fund(row.id, row.limit_usd, row.spent_usd)


def for_job(db: sa.Connection, project: str, plan: Plan | BuildPlan, given: Iterable[int]) -> list[int]:
    """The given funds and the project's own. A month's fund that is over gives way to this month's."""
    ids = set()
    for row in db.execute(sa.select(funds).where(funds.c.id.in_(given), funds.c.kind != "project")).all():
        if row.month in (_ALL_TIME, this_month()):
            ids.add(row.id)
        elif current := find(db, project, row.kind, row.name, this_month()):
            ids.add(current.id)
        else:
            ids.add(open_fund(db, project, row.kind, row.name, row.limit_usd, this_month()))
    # Shared, so that a limit which is being set either sees this job or is seen by it.
    own = sa.select(projects.c.monthly_budget_usd).where(projects.c.name == project)
    if (limit := db.scalar(own.with_for_update(read=True))) is not None:
        current = find(db, project, "project", project, this_month())
        ids.add(current.id if current else open_fund(db, project, "project", project, limit, this_month()))
    for step, model in plan.models.items():
        if ids and model.lacks_price:
            raise BadInputError.at(
                f"the price of {model.settings.model} is unknown, so a budget that this job shares with "
                "others could not be enforced; have the operator give its price in trialyard.toml",
                field=f"models.{step}",
            )
    return sorted(ids)


def limit_project(db: sa.Connection, project: str, limit: Decimal | None) -> None:
    """Set a project's monthly budget, counting what this month's jobs have already spent or reserved."""
    db.execute(sa.update(projects).where(projects.c.name == project).values(monthly_budget_usd=limit))
    current = find(db, project, "project", project, this_month())
    if current and limit is not None:
        open_fund(db, project, "project", project, limit, this_month())
        return
    mine = budgets.c.job_id.in_(_jobs_of_the_month(project))
    rows = db.execute(sa.select(budgets).where(mine).order_by(budgets.c.job_id).with_for_update()).all()
    if limit is None:
        db.execute(sa.delete(funds).filter_by(project=project, kind="project"))
        return
    fund_id = open_fund(db, project, "project", project, limit, this_month())
    amounts = {name: sum(getattr(row, name) for row in rows) for name in ("spent_usd", "reserved_usd")}
    db.execute(sa.update(funds).where(funds.c.id == fund_id).values(amounts))
    joined = sa.func.array_append(budgets.c.fund_ids, sa.literal(fund_id, sa.BigInteger))
    db.execute(sa.update(budgets).where(mine).values(fund_ids=joined))


def spent_this_month(db: sa.Connection, project: str) -> Decimal:
    if fund := find(db, project, "project", project, this_month()):
        return fund.spent
    spent = sa.select(sa.func.sum(budgets.c.spent_usd)).where(
        budgets.c.job_id.in_(_jobs_of_the_month(project))
    )
    return db.scalar(spent) or Decimal(0)


def unpriced_this_month(db: sa.Connection, project: str) -> int:
    """How many jobs made a call of unknown price, which `spent_this_month` leaves out."""
    mine = budgets.c.job_id.in_(_jobs_of_the_month(project))
    return db.execute(sa.select(sa.func.count()).where(mine, budgets.c.unpriced)).scalar_one()


def _jobs_of_the_month(project: str) -> sa.Select[str]:
    start = datetime.combine(this_month(), datetime.min.time(), UTC)
    recent = jobs.c.finished_at.is_(None) | (jobs.c.finished_at >= start)
    return sa.select(jobs.c.id).where(jobs.c.project == project, recent)
