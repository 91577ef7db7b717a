"""What a comparison's jobs will probably cost: an earlier job's tokens, at each model's prices."""

from collections import Counter, defaultdict
from decimal import Decimal

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.calls.messages import Usage
from orchestrator.calls.tables import calls
from orchestrator.choosing.planning import plan_comparison
from orchestrator.choosing.spec import ComparisonSpec
from orchestrator.choosing.views import ComparisonDryRun, ComparisonPlan, LikelyCost
from orchestrator.choosing.wording import dollars
from orchestrator.jobs.setup import load_setup
from orchestrator.jobs.tables import jobs
from orchestrator.jobs.views import Plan, StepModel
from orchestrator.trials.tables import trials
from orchestrator.versions import store as versions

_TRIALS_OF_HISTORY = 500


def dry_run(db: sa.Connection, caller: Caller, spec: ComparisonSpec) -> ComparisonDryRun:
    plan = plan_comparison(db, caller, spec)
    earlier = plan.baseline_job_id or _latest_alike(db, caller, plan.baseline)
    likely = likely_cost(db, plan, earlier) if earlier else None
    warnings = []
    if likely and likely.total_usd > plan.budget_usd:
        warnings.append(
            f"The budget of {dollars(plan.budget_usd)} is probably too small, and no candidate would be run."
        )
    return ComparisonDryRun(
        plan=plan,
        jobs=len(plan.candidates) + 1 + (plan.baseline_job_id is None),
        total_trials=plan.total_trials,
        likely=likely,
        warnings=warnings,
    )


def likely_cost(db: sa.Connection, plan: ComparisonPlan, job_id: str) -> LikelyCost | None:
    """Going by a job of the same pipeline. None if it graded nothing."""
    graded = sa.select(trials.c.id).where(
        trials.c.job_id == job_id, trials.c.status.in_(["passed", "failed"])
    )
    sample = db.scalars(graded.order_by(trials.c.id).limit(_TRIALS_OF_HISTORY)).all()
    if not sample:
        return None
    tokens = calls.c["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"]
    query = sa.select(calls.c.step, *tokens).where(calls.c.trial_id.in_(sample), calls.c.state == "answered")
    used: defaultdict[str, list[tuple[Usage, int]]] = defaultdict(list)
    for (step, fresh, output, read, written), count in Counter(map(tuple, db.execute(query))).items():
        used[step].append((Usage(input=fresh, output=output, cache_read=read, cache_write=written), count))

    def per_trial(step: str, model: StepModel) -> Decimal:
        assert model.price is not None
        return sum((model.price.cost(usage) * count for usage, count in used[step]), Decimal(0)) / len(sample)

    order = [step.name for step in load_setup(db, job_id).pipeline.steps]
    usual = {step: per_trial(step, model) for step, model in plan.baseline.models.items()}
    dearest, varied = dict(usual), Decimal(0)
    for each in plan.candidates:
        own = per_trial(each.step, each.model)
        dearest[each.step] = max(dearest[each.step], own)
        unpaid = order[: each.inherited_steps]
        varied += sum(cost for step, cost in (usual | {each.step: own}).items() if step not in unpaid)
    size = plan.baseline.cases * plan.baseline.trials
    baseline, candidates, confirmation = (
        round(Decimal(amount), 9)
        for amount in (
            0 if plan.baseline_job_id else sum(usual.values()) * size,
            varied * size,
            sum(dearest.values()) * plan.confirmation_size,
        )
    )
    return LikelyCost(
        baseline_usd=baseline,
        candidates_usd=candidates,
        confirmation_usd=confirmation,
        total_usd=baseline + candidates + confirmation,
        from_trials=len(sample),
    )


def _latest_alike(db: sa.Connection, caller: Caller, plan: Plan) -> str | None:
    pipeline_id = versions.find(db, caller, "pipeline", str(plan.pipeline)).id if plan.pipeline else None
    job_id: str | None = db.scalar(
        sa.select(jobs.c.id)
        .where(
            jobs.c.test_set_id == versions.find(db, caller, "test_set", str(plan.test_set)).id,
            jobs.c.pipeline_id.is_not_distinct_from(pipeline_id),
            jobs.c.status == "finished",
            jobs.c.inherits_from.is_(None),
        )
        .order_by(jobs.c.number.desc())
        .limit(1)
    )
    return job_id
