"""Every statement that changes a comparison. Locks are taken in the order comparison, job, fund."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.caller import Caller
from orchestrator.calls import funds
from orchestrator.choosing.planning import plan_comparison, same_job
from orchestrator.choosing.queries import comparison_row, job_ids
from orchestrator.choosing.spec import ComparisonSpec
from orchestrator.choosing.tables import comparison_jobs, comparisons
from orchestrator.choosing.views import ComparisonPlan, ComparisonStop, Findings, Stage
from orchestrator.errors import BadInputError
from orchestrator.jobs import ending
from orchestrator.jobs.inheritance import inherit
from orchestrator.jobs.spec import JobSpec
from orchestrator.jobs.submission import submit
from orchestrator.sandboxes.pinning import pin_like
from orchestrator.text import digest, storable


@dataclass(frozen=True)
class Order:
    """A job to submit."""

    spec: JobSpec
    inherited_steps: int = 0


@dataclass(frozen=True)
class Move:
    """What follows a stage: the next one, or with no `stage` the end."""

    stage: Stage | None = None
    orders: Sequence[Order] = ()
    held_back: Decimal = Decimal(0)
    """The part of the budget that the next stage may not touch."""
    findings: Findings | None = None
    stop: ComparisonStop | None = None


def start(db: sa.Connection, caller: Caller, spec: ComparisonSpec, idempotency_key: str | None = None) -> str:
    """Store the comparison, queue its baseline, and return its id. A used key returns that one's."""
    caller.require("runner")
    spec_hash = digest(spec.model_dump(mode="json", exclude_defaults=True))
    if earlier := _started_before(db, caller, idempotency_key, spec_hash):
        return earlier
    plan = plan_comparison(db, caller, spec)
    new = insert(comparisons).values(
        id=secrets.token_hex(8),
        project=caller.project,
        plan=plan.model_dump(mode="json"),
        idempotency_key=idempotency_key,
        spec_hash=spec_hash,
        created_by=caller.name,
    )
    row = db.execute(
        new.on_conflict_do_nothing(index_elements=["project", "idempotency_key"]).returning(comparisons)
    ).first()
    if row is None:
        return str(_started_before(db, caller, idempotency_key, spec_hash))
    if plan.baseline_job_id:
        db.execute(
            insert(comparison_jobs).values(comparison_id=row.id, position=0, job_id=plan.baseline_job_id)
        )
    _make(db, row, Move("baseline", [] if plan.baseline_job_id else [Order(same_job(plan.baseline))]))
    return str(row.id)


def make(db: sa.Connection, seen: Any, move: Move) -> None:
    """Make the move, unless the comparison has moved on or been cancelled since it was seen."""
    unchanged = sa.select(comparisons.c.id).filter_by(
        id=seen.id, stage=seen.stage, stop_kind=None, finished_at=None
    )
    if db.execute(unchanged.with_for_update(skip_locked=True)).first():
        _make(db, seen, move)


def cancel(engine: sa.Engine, caller: Caller, comparison_id: str) -> None:
    """An ended comparison stays as it is. If this is cut short, a scheduler sees it through."""
    caller.require("runner")
    with engine.begin() as db:
        comparison_row(db, caller, comparison_id)
        db.execute(
            sa.update(comparisons)
            .filter_by(id=comparison_id, stop_kind=None, finished_at=None)
            .values(stop_kind="cancelled", stop_cause=storable(f"cancelled by {caller.name}"))
        )
        row = comparison_row(db, caller, comparison_id)
        ids = job_ids(db, comparison_id)
    if row.finished_at is not None:
        return
    earlier = ComparisonPlan.model_validate(row.plan).baseline_job_id
    for job_id in ids:
        # Apart, since holding the fund for one job while waiting for another's trials would deadlock.
        if job_id != earlier:
            with engine.begin() as db:
                ending.cancel(db, caller, job_id)
    with engine.begin() as db:
        if db.execute(
            sa.select(comparisons.c.id).filter_by(id=row.id, finished_at=None).with_for_update()
        ).first():
            _make(db, row, Move())


def owner_of(row: Any) -> Caller:
    return Caller(row.project, "runner", row.created_by)


def _make(db: sa.Connection, row: Any, move: Move) -> None:
    plan = ComparisonPlan.model_validate(row.plan)
    fund_id = funds.open_fund(db, row.project, "comparison", row.id, plan.budget_usd - move.held_back)
    earlier = job_ids(db, row.id)
    labels = plan.labels | {"comparison": row.id, "comparison_stage": move.stage}
    for position, order in enumerate(move.orders, start=len(earlier)):
        # With the whole budget as its own, it is the fund that limits a job.
        spec = order.spec.model_copy(update={"budget_usd": plan.budget_usd, "labels": labels})
        job_id = submit(db, owner_of(row), spec, fund_ids=[fund_id])
        if earlier:
            pin_like(db, job_id, earlier[0])
        if order.inherited_steps:
            inherit(db, job_id, earlier[0], order.inherited_steps)
        db.execute(insert(comparison_jobs).values(comparison_id=row.id, position=position, job_id=job_id))
    values: dict[str, Any] = {"stage": move.stage} if move.stage else {"finished_at": sa.func.now()}
    if move.findings:
        values["findings"] = move.findings.model_dump(mode="json")
    if move.stop:
        values |= {"stop_kind": move.stop.kind, "stop_cause": storable(move.stop.cause)}
    db.execute(sa.update(comparisons).where(comparisons.c.id == row.id).values(values))


def _started_before(db: sa.Connection, caller: Caller, key: str | None, spec_hash: str) -> str | None:
    if key is None:
        return None
    query = sa.select(comparisons.c.id, comparisons.c.spec_hash).filter_by(
        project=caller.project, idempotency_key=key
    )
    if (row := db.execute(query).first()) is None:
        return None
    if row.spec_hash != spec_hash:
        raise BadInputError.at(
            f"was already used for a different comparison, {row.id}", field="Idempotency-Key"
        )
    return str(row.id)
