"""A comparison's life: the baseline, then every candidate, then the confirmation.

Once a stage's jobs have ended, what follows is worked out from a snapshot, with no lock held. Any number of
schedulers may do that at once, and `changes.make` lets one of them act on it.
"""

from decimal import Decimal
from typing import Any

import sqlalchemy as sa
import structlog

from orchestrator.choosing import changes
from orchestrator.choosing.assessing import assess, total
from orchestrator.choosing.changes import Move, Order, owner_of
from orchestrator.choosing.estimates import likely_cost
from orchestrator.choosing.measuring import measure, shortfall
from orchestrator.choosing.planning import same_job
from orchestrator.choosing.queries import COMPARISONS, job_ids
from orchestrator.choosing.tables import comparison_jobs, comparisons
from orchestrator.choosing.views import ComparisonPlan, ComparisonStop, Findings
from orchestrator.choosing.weighing import Run, weigh
from orchestrator.choosing.wording import dollars
from orchestrator.database.engine import OUTAGES, brief, snapshot
from orchestrator.errors import RefusalError, UnavailableError
from orchestrator.jobs.queries import job_row, job_view
from orchestrator.jobs.repeating import pinned
from orchestrator.jobs.tables import jobs
from orchestrator.pipelines.steps import RESERVED_NAMES

log = structlog.get_logger()

_BUSY = sa.exists().where(
    comparison_jobs.c.comparison_id == comparisons.c.id,
    comparison_jobs.c.job_id == jobs.c.id,
    jobs.c.finished_at.is_(None),
)
_DUE = comparisons.c.finished_at.is_(None) & (~_BUSY | comparisons.c.stop_kind.is_not(None))


def advance_all(engine: sa.Engine) -> None:
    with engine.connect() as db:
        due = db.scalars(sa.select(comparisons.c.id).where(_DUE).order_by(comparisons.c.number)).all()
    for comparison_id in due:
        try:
            _advance(engine, comparison_id)
        except OUTAGES:
            raise
        except UnavailableError as error:
            log.info("a comparison is waiting", comparison=comparison_id, cause=str(error))
        except Exception:
            log.exception("a comparison could not advance", comparison=comparison_id)


def _advance(engine: sa.Engine, comparison_id: str) -> None:
    with snapshot(engine) as db:
        row = db.execute(COMPARISONS.where(comparisons.c.id == comparison_id, _DUE)).first()
        if row is None:
            return
        move = None if row.stop_kind else _next_move(db, row)
    if move is None:
        changes.cancel(engine, owner_of(row), row.id)
        return
    try:
        with brief(engine) as db:
            changes.make(db, row, move)
    except UnavailableError:
        raise
    except RefusalError as error:
        stop = ComparisonStop(kind="refused", cause=f"the {move.stage} could not start: {error}")
        with brief(engine) as db:
            changes.make(db, row, Move(findings=move.findings, stop=stop))


def _next_move(db: sa.Connection, row: Any) -> Move:
    plan = ComparisonPlan.model_validate(row.plan)
    ran = [job_row(db, owner_of(row), job_id) for job_id in job_ids(db, row.id)]
    if row.stage == "confirmation":
        return _after_confirmation(db, plan, ran[-1], Findings.model_validate(row.findings))
    if stop := _unusable(db, plan, ran[0]):
        return _stopped("the baseline's", stop)
    if row.stage == "baseline":
        return _after_baseline(db, plan, ran[0].id, plan.budget_usd - row.spent_usd)
    return _after_candidates(db, plan, ran[0], ran[1:])


def _after_baseline(db: sa.Connection, plan: ComparisonPlan, baseline_id: str, left: Decimal) -> Move:
    likely = likely_cost(db, plan, baseline_id)
    assert likely is not None
    needed = likely.candidates_usd + likely.confirmation_usd
    # The candidates run side by side, so too little money would buy a part of each and the whole of none.
    if needed > left:
        cause = (
            f"the candidates and the confirmation would cost about {dollars(needed)}, and {dollars(left)} of "
            f"the budget is left; to go on, start another comparison with `baseline: {baseline_id}`"
        )
        return Move(stop=ComparisonStop(kind="budget", cause=cause))
    held_back = likely.confirmation_usd * min(Decimal(2), left / needed) if needed else Decimal(0)
    orders = [
        Order(same_job(plan.baseline, {each.step: pinned(each.model)}), each.inherited_steps)
        for each in plan.candidates
    ]
    return Move("candidates", orders, held_back=round(held_back, 9))


def _after_candidates(db: sa.Connection, plan: ComparisonPlan, first: Any, others: list[Any]) -> Move:
    usual = {
        step: pinned(model) for step, model in plan.baseline.models.items() if step not in RESERVED_NAMES
    }
    stops = [_left_out(db, plan, job) for job in others]
    if stops[0] and all(stops):
        return _stopped("no candidate could be measured:", stops[0])
    candidates = [
        Run(
            job.id,
            job.revision,
            {each.step: pinned(each.model)},
            None if stop else measure(db, job),
            stop.cause if stop else None,
        )
        for each, job, stop in zip(plan.candidates, others, stops, strict=True)
    ]
    findings = weigh(Run(first.id, first.revision, usual, measure(db, first)), candidates, plan.requirements)
    if findings.recommended is None:
        return Move(findings=findings)
    fresh = same_job(plan.baseline, findings.recommended.models).model_copy(
        update={"trials": plan.confirmation_trials, "holdout": plan.confirmation_holdout}
    )
    return Move("confirmation", [Order(fresh)], findings=findings)


def _after_confirmation(db: sa.Connection, plan: ComparisonPlan, job: Any, findings: Findings) -> Move:
    if stop := _unusable(db, plan, job):
        return _stopped("the confirmation's", stop)
    measured = measure(db, job)
    fresh = assess(measured.figures, total(measured.costs.values()), plan.requirements)
    return Move(findings=findings.model_copy(update={"confirmation": fresh}))


def _unusable(db: sa.Connection, plan: ComparisonPlan, row: Any) -> ComparisonStop | None:
    job = job_view(db, row)
    if job.graded_against != plan.baseline.test_set:
        cause = (
            f"job {job.id} was graded again, against {job.graded_against} and not {plan.baseline.test_set}"
        )
        return ComparisonStop(kind="incomplete", cause=cause)
    return shortfall(job)


def _left_out(db: sa.Connection, plan: ComparisonPlan, row: Any) -> ComparisonStop | None:
    stop = _unusable(db, plan, row)
    if stop is None or stop.kind != "budget":
        return stop
    # The job knows only the limit that it met, which is lower than the one that the user gave.
    held = f"part of the comparison's {dollars(plan.budget_usd)} was held back for the confirmation"
    return ComparisonStop(kind=stop.kind, cause=f"{stop.cause} ({held})")


def _stopped(opening: str, stop: ComparisonStop) -> Move:
    return Move(stop=ComparisonStop(kind=stop.kind, cause=f"{opening} {stop.cause}"))
