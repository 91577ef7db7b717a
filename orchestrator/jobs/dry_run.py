"""What a job would cost, without running it."""

from decimal import Decimal

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.calls.messages import Usage
from orchestrator.calls.tables import calls
from orchestrator.jobs.planning import Planned, make_plan
from orchestrator.jobs.spec import JobSpec
from orchestrator.jobs.tables import jobs
from orchestrator.jobs.views import DryRun, Plan, StepModel
from orchestrator.pipelines.steps import GRADING_STEPS
from orchestrator.shapes import plain_usd
from orchestrator.trials.tables import trials
from orchestrator.versions.tables import versions

_TRIALS_OF_HISTORY = 1000
_MILLIONTH = Decimal("0.000001")


def dry_run(db: sa.Connection, caller: Caller, spec: JobSpec) -> DryRun:
    planned = make_plan(db, caller, spec)
    plan = planned.plan
    total = (plan.cases - planned.broken_cases) * plan.trials
    most = (plan.cases - planned.broken_cases) * (plan.trials + plan.follow_up)
    worst = likely = None
    sample = 0
    warnings = list(planned.warnings)
    if all(model.price for model in plan.models.values()):
        free = all(
            model.price and not any(dict(model.price.rates).values()) for model in plan.models.values()
        )
        # Calls that are cut off are paid for too, so only the limits bound a trial, not its number of calls.
        judged = not GRADING_STEPS.isdisjoint(plan.models)
        dearest_trial = plan.caps.usd + max(map(_past_limit, plan.models.values()), default=0)
        worst = (
            Decimal(0) if free else plan.budget_usd if judged else min(plan.budget_usd, dearest_trial * most)
        )
        per_trial, sample = _usual_cost(db, caller, planned)
        if per_trial is not None:
            likely = min(
                per_trial * total, Decimal("Infinity") if judged else plan.caps.usd * total
            ).quantize(_MILLIONTH)
            if likely > plan.budget_usd:
                warnings.append(f"The budget of ${plain_usd(plan.budget_usd)} will probably run out.")
        warnings += _unaffordable_calls(plan)
    return DryRun(
        plan=plan,
        total_trials=plan.cases * plan.trials,
        worst_case_usd=worst,
        likely_usd=likely,
        likely_from_trials=sample,
        warnings=warnings,
    )


def _unaffordable_calls(plan: Plan) -> list[str]:
    return [
        f"One call of the step {step!r} reserves more than the budget; "
        + (
            "its model bills reasoning beyond max_tokens, so raise the budget."
            if model.tokens_past_limit
            else "lower its max_tokens."
        )
        for step, model in plan.models.items()
        if model.price
        and min(model.price.cost(Usage(output=model.settings.max_tokens)), plan.caps.usd) + _past_limit(model)
        > plan.budget_usd
    ]


def _past_limit(model: StepModel) -> Decimal:
    """The most that one call is known to bill beyond its output limit, which a trial's cap does not hold."""
    return model.price.cost(Usage(output=model.tokens_past_limit or 0)) if model.price else Decimal(0)


def _usual_cost(db: sa.Connection, caller: Caller, planned: Planned) -> tuple[Decimal | None, int]:
    """The mean cost, at this job's prices, of the latest graded trials of its test set and pipeline.

    Trials on the same models are used where there are any, and otherwise those on any model.
    """
    plan = planned.plan
    test_set, pipeline = versions.alias(), versions.alias()
    earlier = db.execute(
        sa.select(jobs.c.id, jobs.c.plan)
        .join(test_set, test_set.c.id == jobs.c.test_set_id)
        .outerjoin(pipeline, pipeline.c.id == jobs.c.pipeline_id)
        .where(
            jobs.c.project == caller.project,
            jobs.c.inherits_from.is_(None),
            test_set.c.name == plan.test_set.name,
            pipeline.c.name.is_not_distinct_from(plan.pipeline and plan.pipeline.name),
        )
        .order_by(jobs.c.number.desc())
        .limit(50)
    ).all()
    alike = [job for job in earlier if _model_names(Plan.model_validate(job.plan)) == _model_names(plan)]
    for candidates in (alike, earlier):
        for job in candidates:
            if found := _repriced(db, job.id, plan):
                return found
    return None, 0


def _model_names(plan: Plan) -> dict[str, str]:
    return {step: model.settings.model for step, model in plan.models.items()}


def _repriced(db: sa.Connection, job_id: str, plan: Plan) -> tuple[Decimal, int] | None:
    graded = sa.select(trials.c.id).where(
        trials.c.job_id == job_id, trials.c.status.in_(["passed", "failed"])
    )
    sample = db.scalars(graded.order_by(trials.c.id).limit(_TRIALS_OF_HISTORY)).all()
    tokens = (
        calls.c.input_tokens,
        calls.c.output_tokens,
        calls.c.cache_read_tokens,
        calls.c.cache_write_tokens,
    )
    query = sa.select(calls.c.step, *tokens).where(calls.c.trial_id.in_(sample), calls.c.state == "answered")
    total, counted = Decimal(0), 0
    for step, fresh, output, cache_read, cache_write in db.execute(query):
        if (model := plan.models.get(step)) and model.price:
            usage = Usage(input=fresh, output=output, cache_read=cache_read, cache_write=cache_write)
            total += model.price.cost(usage)
            counted += usage.prompt + output
    return (total / len(sample), len(sample)) if counted else None
