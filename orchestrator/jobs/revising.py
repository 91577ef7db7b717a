"""Opening an ended job again, to retry its errors or to grade it again. Each makes a new revision."""

from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.calls import funds
from orchestrator.calls.tables import budgets
from orchestrator.errors import BadInputError, ConflictError
from orchestrator.jobs.judge_settings import record_judge_settings
from orchestrator.jobs.queries import count_trials, job_row
from orchestrator.jobs.spec import RegradeSpec, RetrySpec
from orchestrator.jobs.step_models import OWN_JUDGE_NOTE, judge_notes, resolve_model, within_budget
from orchestrator.jobs.tables import jobs
from orchestrator.jobs.unpriced import price_notes, require_planned_prices, require_prices
from orchestrator.jobs.views import BEYOND_RETRY, Plan, StepModel
from orchestrator.providers.model_settings import DEFAULT_LIMITS, PLAIN_LIMIT, ModelSettings
from orchestrator.providers.queries import offers, require_one_worker
from orchestrator.reports.store import keep_report
from orchestrator.retention.gaps import require_whole
from orchestrator.shapes import plain_usd
from orchestrator.testsets.store import StoredTestSet
from orchestrator.testsets.tables import cases
from orchestrator.trials.tables import trials
from orchestrator.versions import store as versions
from orchestrator.work import queue


def retry(db: sa.Connection, caller: Caller, job_id: str, spec: RetrySpec) -> None:
    """Run the errored trials again. Answered calls come from the journal, and are not paid twice."""
    job = _ended(db, caller, job_id)
    require_whole(db, job_id, "be retried")
    plan = _with_budget(job, spec.budget_usd)
    require_planned_prices(plan.models.values(), plan.budget_usd, "submit a new job")
    mendable = (trials.c.status == "error") & trials.c.category.not_in(BEYOND_RETRY)
    which = mendable | (trials.c.status == "skipped") if spec.skipped else mendable
    if not queue.requeue_trials(db, job_id, which):
        raise ConflictError(f"job {job_id} has no errored trial that a retry could mend{_why_not(job)}")
    _reopen(db, job, plan, plan.models, job.graded_against_id, keep_stop=False)


def _with_budget(job: Any, budget: Decimal | None) -> Plan:
    plan = Plan.model_validate(job.plan)
    if budget is None:
        return plan
    if budget < job.spent_usd:
        message = f"is a total for the job, which has already spent ${plain_usd(job.spent_usd)}"
        raise BadInputError.at(message, field="budget_usd")
    return plan.model_copy(update={"budget_usd": budget})


def _why_not(job: Any) -> str:
    if waiting := job.counts.get("skipped"):
        return f"; {waiting} were skipped, and run only with `skipped` (--skipped)"
    if job.counts.get("error"):
        return "; a broken case needs mending, and a trial whose cost cap went on lost calls needs a new job"
    return ""


def regrade(db: sa.Connection, caller: Caller, job_id: str, spec: RegradeSpec) -> None:
    """Grade the stored records against a version of the test set, with no call to the pipeline's models."""
    job = _ended(db, caller, job_id)
    require_whole(db, job_id, "be graded again")
    version = versions.find_for_field(db, caller, "test_set", spec.test_set or job.test_set_name, "test_set")
    _require_same_inputs(db, caller, job, version)
    needed = StoredTestSet.model_validate(version.content).needs.models
    plan = _with_graders(db, caller, job, spec, needed)
    record_judge_settings(db, job_id)
    if not queue.requeue_trials(db, job_id, trials.c.record.is_not(None)):
        raise ConflictError(f"no trial of job {job_id} has a record to grade")
    called = {step: plan.models[step] for step in needed}
    # No grade can undo that the caps did not hold.
    _reopen(db, job, plan, called, version.id, keep_stop=job.stop_kind == "overrun")


def _ended(db: sa.Connection, caller: Caller, job_id: str) -> Any:
    caller.require("runner")
    job = job_row(db, caller, job_id, lock=True)
    if job.finished_at is None:
        raise ConflictError(f"job {job_id} is still {job.status}; wait for it or cancel it first")
    keep_report(db, job)
    return job


def _require_same_inputs(db: sa.Connection, caller: Caller, job: Any, version: versions.Stored) -> None:
    old, new = cases.alias(), cases.alias()
    changed = db.execute(
        sa.select(old.c.case_id, old.c.holdout, new.c.case_id.label("found"))
        .join_from(trials, old, (old.c.version_id == job.test_set_id) & (old.c.case_id == trials.c.case_id))
        .outerjoin(new, (new.c.version_id == version.id) & (new.c.case_id == old.c.case_id))
        .where(trials.c.job_id == job.id, trials.c["index"] == 0)
        .where(new.c.input_hash.is_distinct_from(old.c.input_hash) | (new.c.holdout != old.c.holdout))
        .limit(1)
    ).first()
    if changed:
        case = (
            "a held-out case" if changed.holdout and not caller.sees_held_out else f"case {changed.case_id!r}"
        )
        how = "has another input, customer, environment or holdout" if changed.found else "is missing"
        message = f"in {version.ref}, {case} {how}, so the stored trials say nothing of it; run a new job"
        raise BadInputError.at(message, field="test_set")


def _with_graders(db: sa.Connection, caller: Caller, job: Any, spec: RegradeSpec, needed: list[str]) -> Plan:
    plan = _with_budget(job, spec.budget_usd)
    chosen: dict[str, StepModel] = {
        step: resolve_model(db, caller, offers(db), settings, step) for step, settings in spec.models.items()
    }
    for name, given in spec.models.items():
        if (before := plan.models.get(name)) and _is_named_again(before.settings, given):
            chosen[name] = chosen[name].model_copy(update={"settings": before.settings})
    models = plan.models | within_budget(chosen, plan.budget_usd)
    for step in needed:
        if step not in models:
            raise BadInputError.at("this version's graders need this model", field=f"models.{step}")
    for step, model in chosen.items():
        require_prices([model], plan.budget_usd, f"models.{step}")
    require_planned_prices([models[step] for step in needed], plan.budget_usd, "name the model again")
    notes = [note for note in plan.notes if note != OWN_JUDGE_NOTE] + judge_notes(models)
    notes += [note for note in price_notes(chosen.values()) if note not in notes]
    return plan.model_copy(update={"models": models, "notes": notes})


def _is_named_again(before: ModelSettings, given: ModelSettings) -> bool:
    """Such a model keeps its output limit, as a new default would make it pay for every verdict again."""
    if "max_tokens" in given.model_fields_set or before.max_tokens not in (PLAIN_LIMIT, *DEFAULT_LIMITS):
        return False
    return before.model_dump(exclude={"max_tokens"}) == given.model_dump(exclude={"max_tokens"})


def _reopen(
    db: sa.Connection,
    job: Any,
    plan: Plan,
    called: dict[str, StepModel],
    graded_against_id: int,
    *,
    keep_stop: bool,
) -> None:
    providers = plan.model_copy(update={"models": called}).providers
    require_one_worker(db, providers)
    values = {
        "status": "queued",
        "revision": job.revision + 1,
        "plan": plan.model_dump(mode="json"),
        "providers": providers,
        "graded_against_id": graded_against_id,
        "counts": None,
        "finished_at": None,
    }
    # A job that still has skipped trials ends as it did before, for the same reason.
    if not keep_stop and "skipped" not in count_trials(db, job.id):
        values |= {"stop_kind": None, "stop_cause": None}
    db.execute(sa.update(jobs).where(jobs.c.id == job.id).values(values))
    shared = funds.for_job(db, job.project, called, job.fund_ids)
    db.execute(
        sa.update(budgets)
        .where(budgets.c.job_id == job.id)
        .values(limit_usd=plan.budget_usd, fund_ids=shared)
    )
