"""From what a caller asks for to a plan. Every job that it may run is checked before the first is."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.choosing.measuring import shortfall
from orchestrator.choosing.spec import ComparisonSpec
from orchestrator.choosing.views import Candidate, ComparisonPlan
from orchestrator.errors import BadInputError, NotFoundError, Problem, choices
from orchestrator.jobs import repeating
from orchestrator.jobs.planning import Planned, make_plan
from orchestrator.jobs.queries import get_job
from orchestrator.jobs.repeating import pinned
from orchestrator.jobs.spec import JobSpec
from orchestrator.jobs.step_models import judge_notes, resolve_model, retirement_notes
from orchestrator.jobs.unpriced import explain
from orchestrator.jobs.views import Job, Plan, StepModel
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.providers.queries import offers, require_one_worker
from orchestrator.retention.gaps import require_whole
from orchestrator.shapes import UNLIMITED
from orchestrator.testsets.store import StoredTestSet
from orchestrator.versions import store as versions


def plan_comparison(db: sa.Connection, caller: Caller, spec: ComparisonSpec) -> ComparisonPlan:
    caller.require("runner")
    if spec.baseline:
        planned = _as_it_ran(db, caller, spec.baseline)
    else:
        planned = make_plan(db, caller, spec.new_baseline().model_copy(update={"budget_usd": UNLIMITED}))
    baseline = planned.plan
    for step, model in baseline.models.items():
        _require_price(model, "baseline" if spec.baseline else f"models.{step}")
    _require_measurable(db, spec, planned)
    candidates = _candidates(db, caller, spec, planned)
    with _reported_at("confirmation"):
        changes = spec.confirmation.model_dump(exclude_none=True)
        confirmation = make_plan(db, caller, same_job(baseline).model_copy(update=changes)).plan
    with _reported_at("candidates"):
        # Any of them may end up in one job.
        others = {each.model.settings.provider for each in candidates if not each.model.recording}
        require_one_worker(db, sorted({*baseline.providers, *others}))
    return ComparisonPlan(
        baseline=baseline.model_copy(update={"budget_usd": spec.budget_usd}),
        baseline_job_id=spec.baseline,
        candidates=candidates,
        requirements=spec.requirements,
        confirmation_cases=confirmation.cases,
        confirmation_trials=confirmation.trials,
        confirmation_holdout=confirmation.holdout,
        budget_usd=spec.budget_usd,
        labels=spec.labels,
        notes=list(dict.fromkeys([*baseline.notes, *planned.warnings, *_notes(db, planned, candidates)])),
    )


def same_job(plan: Plan, changed: Mapping[str, ModelSettings] | None = None) -> JobSpec:
    """A job like this one but for some steps' models. Its prices and budget are left to the comparison."""
    spec = repeating.same_job(plan)
    return spec.model_copy(update={"models": spec.models | dict(changed or {}), "budget_usd": UNLIMITED})


def _as_it_ran(db: sa.Connection, caller: Caller, job_id: str) -> Planned:
    job = _complete_job(db, caller, job_id)
    require_whole(db, job_id, "be the baseline whose steps the candidates inherit")
    # Its grades are by the version that it was last graded against, so the candidates' must be too.
    ran = job.plan.model_copy(update={"test_set": job.graded_against})
    with _reported_at("baseline"):
        planned = make_plan(db, caller, same_job(ran))
    if planned.plan.cases != ran.cases:
        message = f"it ran {ran.cases:,} cases, and the candidates would run {planned.plan.cases:,}"
        raise BadInputError.at(f"{message} of {ran.test_set}; run a new baseline", field="baseline")
    for step, model in planned.plan.models.items():
        before = ran.models[step].price
        if model.price and (
            before is None or (before.rates, before.tiers) != (model.price.rates, model.price.tiers)
        ):
            message = f"the price of {model.settings.model} has changed since it ran"
            raise BadInputError.at(
                f"{message}, so costs would not compare; run a new baseline", field="baseline"
            )
    return planned


def _complete_job(db: sa.Connection, caller: Caller, job_id: str) -> Job:
    try:
        job = get_job(db, caller, job_id)
    except NotFoundError as error:
        raise BadInputError.at(str(error), field="baseline") from None
    if stop := shortfall(job):
        raise BadInputError.at(f"must be a complete job, and {stop.cause}", field="baseline")
    return job


def _candidates(db: sa.Connection, caller: Caller, spec: ComparisonSpec, planned: Planned) -> list[Candidate]:
    pipeline, published = planned.pipeline, offers(db)
    problems, found = [], []
    for step, listed in spec.candidates.items():
        if step not in pipeline.model_steps:
            message = f"no step of this name calls a model; {choices(step, pipeline.model_steps)}"
            problems.append(Problem(message=message, field=f"candidates.{step}"))
            continue
        inherited = min(pipeline.position_of(step), len(pipeline.inheritable_steps()))
        for index, settings in enumerate(listed):
            field = f"candidates.{step}.{index}"
            try:
                with _reported_at(field):
                    model = resolve_model(db, caller, published, settings, step)
                    if model.recording:
                        make_plan(db, caller, same_job(planned.plan, {step: settings}))
                _require_price(model, field)
                if settings in listed[:index]:
                    raise BadInputError.at("is listed twice", field=field)
            except BadInputError as error:
                problems += error.problems
                continue
            if pinned(model) != pinned(planned.plan.models[step]):
                found.append(Candidate(step=step, model=model, inherited_steps=inherited))
    if problems:
        raise BadInputError(*problems)
    if not found:
        raise BadInputError.at("none differs from the baseline", field="candidates")
    return sorted(found, key=lambda candidate: pipeline.position_of(candidate.step))


def _require_price(model: StepModel, field: str) -> None:
    if model.price is None:
        consequence = "it can be neither ranked nor held to the budget"
        unknown = f"the price of {model.settings.model} is unknown, so {consequence}"
        raise BadInputError.at(
            unknown if model.is_target else explain(model, consequence).rstrip(), field=field
        )


def _require_measurable(db: sa.Connection, spec: ComparisonSpec, planned: Planned) -> None:
    content = StoredTestSet.model_validate(versions.load(db, planned.test_set_id).content)
    for name in ("max_inventions", "max_quote_failures"):
        if getattr(spec.requirements, name) is not None and not content.needs.form.fields:
            message = "cannot be measured, because no case of the test set expects fields"
            raise BadInputError.at(message, field=f"requirements.{name}")


def _notes(db: sa.Connection, planned: Planned, candidates: list[Candidate]) -> Iterator[str]:
    names = [step.name for step in planned.pipeline.steps]
    for each in candidates:
        yield from retirement_notes(db, {each.step: each.model})
        yield from judge_notes(planned.plan.models | {each.step: each.model})
        if each.model.recording:
            yield f"The recording {each.model.recording} is replayed, so it counts as costing nothing."
        if each.inherited_steps < planned.pipeline.position_of(each.step):
            yield (
                f"What the agent {names[each.inherited_steps]!r} does cannot be handed on, "
                f"so each candidate for {each.step!r} runs again from there."
            )


@contextmanager
def _reported_at(field: str) -> Iterator[None]:
    """A problem with a job, at the place in the comparison that asked for the job."""
    try:
        yield
    except BadInputError as error:
        named = (
            Problem(message=f"{_setting(problem)}{problem.message}", field=field)
            for problem in error.problems
        )
        raise type(error)(*named) from None


def _setting(problem: Problem) -> str:
    name = (problem.field or "").rpartition(".")[2]
    return f"{name} " if name in ModelSettings.model_fields else ""
