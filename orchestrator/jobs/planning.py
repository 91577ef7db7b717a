"""From what a caller asks for to a plan: every name found, every default and price filled in."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.errors import BadInputError, Problem, TooLargeError, choices
from orchestrator.gates.planning import with_gate
from orchestrator.jobs.gradable import require_end_state
from orchestrator.jobs.spec import DEFAULT_BUDGET_USD, DEFAULT_CAP_USD, MAX_TRIALS_PER_JOB, JobSpec
from orchestrator.jobs.step_models import judge_notes, resolve_model, retirement_notes, within_budget
from orchestrator.jobs.unpriced import explain, first_unpriced, price_notes, require_prices
from orchestrator.jobs.views import Plan, StepModel, TrialCaps
from orchestrator.pipelines.steps import (
    CUSTOMER,
    DEFAULT,
    EMBEDDINGS,
    GRADING_STEPS,
    RESERVED_NAMES,
    Pipeline,
)
from orchestrator.pipelines.store import pipeline_for, withheld_notes
from orchestrator.providers.catalogue import REPLAY
from orchestrator.providers.queries import offers, require_one_worker
from orchestrator.recordings.tables import recorded_trials
from orchestrator.retention.gaps import runnable_cases
from orchestrator.sandboxes.pinning import require_allowed
from orchestrator.shapes import UNLIMITED
from orchestrator.targets.planning import resolve_target, with_targets
from orchestrator.testsets.store import StoredTestSet
from orchestrator.testsets.tables import cases
from orchestrator.versions import store as versions


@dataclass(frozen=True)
class Planned:
    plan: Plan
    pipeline: Pipeline
    test_set_id: int
    pipeline_id: int | None
    selection: sa.ColumnElement[bool]
    """Which rows of `cases` the job runs."""
    warnings: list[str]
    broken_cases: int


def make_plan(db: sa.Connection, caller: Caller, spec: JobSpec) -> Planned:
    caller.require("runner")
    test_set = versions.find_for_field(db, caller, "test_set", spec.test_set, "test_set")
    version = (
        versions.find_for_field(db, caller, "pipeline", spec.pipeline, "pipeline") if spec.pipeline else None
    )
    content = StoredTestSet.model_validate(test_set.content)
    selection, erasure_notes = runnable_cases(db, test_set.id)
    if spec.holdout != "include":
        selection &= cases.c.holdout == (spec.holdout == "only")
    if spec.cases:
        selection = _only(db, selection, spec.cases)
    found = db.execute(
        sa.select(
            sa.func.count().label("cases"),
            sa.func.count(cases.c.broken).label("broken"),
            sa.func.bool_or(cases.c.has_customer).label("has_customer"),
        ).where(selection)
    ).one()
    _check_size(spec, found.cases)
    pipeline = pipeline_for(version, content, has_customer=found.has_customer)
    _check_fit(pipeline, content, has_customer=found.has_customer)
    require_end_state(db, selection, pipeline, content)
    steps = pipeline.model_steps + [CUSTOMER] * found.has_customer + content.needs.models
    models = within_budget(
        _models(db, caller, spec, pipeline, steps), _or(spec.budget_usd, DEFAULT_BUDGET_USD)
    )
    for step, model in models.items():
        require_prices([model], spec.budget_usd, f"models.{step if step in spec.models else DEFAULT}")
    caps = TrialCaps(steps=spec.caps.steps, seconds=spec.caps.seconds, usd=_cap_usd(spec, models))
    replay_notes, warnings = _replay_notes(db, caller, spec, models, selection)
    if found.broken:
        warnings.append(
            f"{found.broken} of the cases are broken: their trials will be errors, and cost nothing."
        )
    plan = Plan(
        test_set=test_set.ref,
        pipeline=version.ref if version else None,
        models=models,
        cases=found.cases,
        trials=spec.trials,
        caps=caps,
        budget_usd=_or(spec.budget_usd, DEFAULT_BUDGET_USD),
        min_graded=spec.min_graded,
        holdout=spec.holdout,
        labels=spec.labels,
        follow_up=spec.follow_up,
        image=spec.image or pipeline.image or content.manifest.image,
        only_cases=sorted(set(spec.cases)) if spec.cases else None,
        notes=replay_notes
        + erasure_notes
        + price_notes(models.values())
        + _step_notes(pipeline, content)
        + withheld_notes(db, version, test_set.id)
        + retirement_notes(db, models)
        + judge_notes(models),
    )
    plan = with_targets(db, plan, pipeline, content, selection)
    if spec.gate:
        plan = with_gate(db, caller, plan, spec.gate, selection, content.needs)
    require_allowed(db, plan.image, field="image")
    require_one_worker(db, plan.providers)
    return Planned(
        plan, pipeline, test_set.id, version.id if version else None, selection, warnings, found.broken
    )


def _only(db: sa.Connection, selection: sa.ColumnElement[bool], ids: Sequence[str]) -> sa.ColumnElement[bool]:
    # A held-out case counts only in totals, and a job of one case would give it away.
    selection = selection & cases.c.case_id.in_(ids) & ~cases.c.holdout
    known = set(db.scalars(sa.select(cases.c.case_id).where(selection)))
    problems = [
        Problem(message=f"the test set has no case {case_id!r}, held-out ones aside", field=f"cases.{index}")
        for index, case_id in enumerate(ids)
        if case_id not in known
    ]
    if problems:
        raise BadInputError(*problems)
    return selection


def _or(given: Decimal | None, default: Decimal) -> Decimal:
    return default if given is None else given


def _check_size(spec: JobSpec, count: int) -> None:
    if spec.follow_up and spec.trials == 1:
        raise BadInputError.at(
            "needs at least 2 trials, as one cannot show that a case varies", field="follow_up"
        )
    if count == 0:
        which = "no case is" if spec.holdout == "only" else "every case is"
        raise BadInputError.at(f"{which} held out, so there is nothing to run", field="holdout")
    if count * spec.trials > MAX_TRIALS_PER_JOB:
        message = (
            f"{count:,} cases at {spec.trials:,} each is more than a job's {MAX_TRIALS_PER_JOB:,} trials"
        )
        raise TooLargeError.at(message, field="trials")


def _check_fit(pipeline: Pipeline, test_set: StoredTestSet, *, has_customer: bool) -> None:
    if (has_customer or test_set.environment_hash) and not pipeline.has_agent:
        has = "an environment" if test_set.environment_hash else "cases with a customer"
        raise BadInputError.at(
            f"the test set has {has}, so it needs a step of kind agent, program or http", field="pipeline"
        )


def _models(
    db: sa.Connection, caller: Caller, spec: JobSpec, pipeline: Pipeline, steps: list[str]
) -> dict[str, StepModel]:
    served = {step.name: step for step in pipeline.steps if step.http}
    known = {*steps, *RESERVED_NAMES}
    problems = [
        Problem(message=f"no step of this name calls a model; {choices(name, known)}", field=f"models.{name}")
        for name in spec.models
        if name not in known
    ]
    if DEFAULT not in spec.models:
        problems += [
            Problem(message=f"the step {step!r} has no model; name one, or a default", field="models")
            for step in steps
            if step not in spec.models and step not in served
        ]
    elif EMBEDDINGS in steps and EMBEDDINGS not in spec.models and spec.models[DEFAULT].provider != REPLAY:
        message = "the test set grades by embeddings, so name an embedding model"
        problems.append(Problem(message=message, field=f"models.{EMBEDDINGS}"))
    if problems:
        raise BadInputError(*problems)
    published = offers(db)
    resolved = {
        name: resolve_model(db, caller, published, settings, name)
        for name, settings in spec.models.items()
        if name not in served
    }
    resolved |= {name: resolve_target(caller, published, step, spec) for name, step in served.items()}
    return {step: resolved[step if step in resolved else DEFAULT] for step in steps}


def _step_notes(pipeline: Pipeline, test_set: StoredTestSet) -> list[str]:
    absent = sorted(set(test_set.needs.steps) - {step.name for step in pipeline.steps})
    return [
        f"The pipeline has no step {name!r}, so what the cases expect of it is not graded." for name in absent
    ]


def _cap_usd(spec: JobSpec, models: dict[str, StepModel]) -> Decimal:
    """The default applies to the calls that have a price, if there are any."""
    capped = [model for step, model in models.items() if step not in GRADING_STEPS]
    if (model := first_unpriced(capped)) is None:
        return _or(spec.caps.usd, DEFAULT_CAP_USD)
    if spec.caps.usd is not None:
        raise BadInputError.at(
            f"{explain(model, 'no cap could hold')}Or leave the cap out.", field="caps.usd"
        )
    return UNLIMITED if all(model.lacks_price for model in capped) else DEFAULT_CAP_USD


def _replay_notes(
    db: sa.Connection,
    caller: Caller,
    spec: JobSpec,
    models: dict[str, StepModel],
    selection: sa.ColumnElement[bool],
) -> tuple[list[str], list[str]]:
    notes, warnings = [], []
    for reference in sorted({str(model.recording) for model in models.values() if model.recording}):
        recording = versions.find(db, caller, "recording", reference)
        rows = recorded_trials.c
        query = sa.select(sa.func.count(), sa.func.coalesce(sa.func.max(rows["index"]) + 1, 0)).where(
            rows.version_id == recording.id,
            rows["index"] < spec.trials,
            rows.case_id.in_(sa.select(cases.c.case_id).where(selection)),
        )
        covered, depth = db.execute(query).one()
        if covered == 0:
            raise BadInputError.at(f"the recording {reference} has none of these cases", field="models")
        if depth < spec.trials:
            message = f"the recording {reference} has {depth} per case, and trials never share a reply"
            raise BadInputError.at(message, field="trials")
        wanted = db.execute(sa.select(sa.func.count()).where(selection)).scalar_one() * spec.trials
        if covered < wanted:
            warnings.append(
                f"{wanted - covered} trials are not in the recording {reference}, and will be errors."
            )
        note = recording.content.get("note", "")
        notes.append(f"Replayed from the recording {reference}, with no model called. {note}".strip())
    return notes, warnings
