"""Budgets that several jobs share: a comparison's, and a schedule's or a project's for a month.

A trigger passes each change of a job's budget on to its funds, and refuses a reservation that one of them has
no room for. So the journal's statements debit them all together, or none. A monthly fund has a row for each
month. A job holds the id of any one of them, and the trigger debits that of the call's own month.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.tables import projects
from orchestrator.calls.tables import budgets, calls, funds
from orchestrator.errors import BadInputError
from orchestrator.jobs.tables import jobs
from orchestrator.jobs.unpriced import explain
from orchestrator.jobs.views import StepModel
from orchestrator.trials.tables import trials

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


def for_job(
    db: sa.Connection, project: str, called: Mapping[str, StepModel], given: Iterable[int]
) -> list[int]:
    """The given funds and the project's own, for work that will call these models."""
    ids = set(db.scalars(sa.select(funds.c.id).where(funds.c.id.in_(given), funds.c.kind != "project")))
    # Shared, so that a limit which is being set either sees this job or is seen by it.
    own = sa.select(projects.c.monthly_budget_usd).where(projects.c.name == project)
    if (limit := db.scalar(own.with_for_update(read=True))) is not None:
        current = find(db, project, "project", project, this_month())
        ids.add(current.id if current else open_fund(db, project, "project", project, limit, this_month()))
    for step, model in called.items():
        if ids and model.lacks_price:
            refusal = explain(model, "a budget that this job shares with others could not be enforced")
            raise BadInputError.at(refusal.rstrip(), field=f"models.{step}")
    return sorted(ids)


def limit_project(db: sa.Connection, project: str, limit: Decimal | None) -> None:
    db.execute(sa.update(projects).where(projects.c.name == project).values(monthly_budget_usd=limit))
    set_monthly_limit(db, project, "project", project, limit, (jobs.c.project == project) & _ran_this_month())


def set_monthly_limit(
    db: sa.Connection,
    project: str,
    kind: Kind,
    name: str,
    limit: Decimal | None,
    which: sa.ColumnElement[bool],
) -> None:
    """Put these jobs under a monthly budget at once, counting the calls that they have made this month."""
    # The project's row comes before any budget's, as when a job is opened again.
    db.execute(sa.select(projects.c.name).filter_by(name=project).with_for_update(read=True))
    # A schedule that is deleted and made again keeps the month's spend.
    rows = sa.select(funds.c.id).filter_by(project=project, kind=kind, name=name)
    drawing = budgets.alias()
    held = sa.select(drawing.c.job_id).where(
        drawing.c.fund_ids.op("&&")(sa.func.array(rows.scalar_subquery()))
    )
    which |= (jobs.c.project == project) & _ran_this_month() & jobs.c.id.in_(held)
    mine = budgets.c.job_id.in_(sa.select(jobs.c.id).where(which))
    # No call of theirs is reserved or settled between the count and the commit.
    db.execute(sa.select(budgets.c.job_id).where(mine).order_by(budgets.c.job_id).with_for_update())
    if limit is None:
        db.execute(sa.delete(funds).filter_by(project=project, kind=kind, name=name))
        return
    fund_id = open_fund(db, project, kind, name, limit, this_month())
    amounts = {
        "spent_usd": spent_by(db, which),
        "reserved_usd": _this_months(db, which, budgets.c.reserved_usd, calls.c.reserved_usd, is_open=True),
        "exposed_usd": _this_months(db, which, budgets.c.exposed_usd, calls.c.exposed_usd, is_open=True),
    }
    db.execute(sa.update(funds).where(funds.c.id == fund_id).values(amounts))
    fund = sa.literal(fund_id, sa.BigInteger)
    joined = sa.func.array_append(budgets.c.fund_ids, fund)
    db.execute(sa.update(budgets).where(mine, fund != sa.all_(budgets.c.fund_ids)).values(fund_ids=joined))


def spent_this_month(db: sa.Connection, project: str) -> Decimal:
    fund = find(db, project, "project", project, this_month())
    return fund.spent if fund else spent_by(db, jobs.c.project == project)


def unpriced_this_month(db: sa.Connection, project: str) -> int:
    return count_unpriced(db, jobs.c.project == project)


def spent_by(db: sa.Connection, which: sa.ColumnElement[bool]) -> Decimal:
    """The cost of the calls that these jobs have made this month."""
    return _this_months(db, which, budgets.c.spent_usd, calls.c.cost_usd, is_open=False)


def count_unpriced(db: sa.Connection, which: sa.ColumnElement[bool]) -> int:
    """How many of these jobs made a call of unknown price this month, which `spent_by` leaves out."""
    unpriced = _calls_this_month(calls.c.id).where(calls.c.state != "open", calls.c.cost_usd.is_(None))
    query = sa.select(sa.func.count()).join_from(jobs, budgets).where(which, _ran_this_month())
    return db.execute(query.where(budgets.c.unpriced, _is_new() | unpriced.exists())).scalar_one()


def _this_months(
    db: sa.Connection,
    which: sa.ColumnElement[bool],
    of_job: sa.ColumnElement[Decimal],
    of_call: sa.ColumnElement[Decimal],
    *,
    is_open: bool,
) -> Decimal:
    """A job from this month has the total on its budget, so only an older job's calls are read."""
    by_calls = _calls_this_month(sa.func.sum(of_call)).where((calls.c.state == "open") == is_open)
    amount = sa.case((_is_new() | (of_job == 0), of_job), else_=by_calls.scalar_subquery())
    query = sa.select(sa.func.sum(amount)).join_from(jobs, budgets).where(which, _ran_this_month())
    return db.scalar(query) or Decimal(0)


def _calls_this_month(column: sa.ColumnElement[Any]) -> sa.Select[Any]:
    """Of the job that the enclosing query is at."""
    query = sa.select(column).join_from(trials, calls).correlate(jobs)
    return query.where(trials.c.job_id == jobs.c.id, calls.c.started_at >= _month_start())


def _is_new() -> sa.ColumnElement[bool]:
    return jobs.c.created_at >= _month_start()


def _ran_this_month() -> sa.ColumnElement[bool]:
    return jobs.c.finished_at.is_(None) | (jobs.c.finished_at >= _month_start())


def _month_start() -> datetime:
    return datetime.combine(this_month(), time(), UTC)
