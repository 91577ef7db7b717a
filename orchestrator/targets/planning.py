"""Finding the target of each `http` step, and what a job must know about it before it starts."""

from collections.abc import Mapping

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.errors import BadInputError, choices
from orchestrator.jobs.gradable import expectations, grades_state
from orchestrator.jobs.spec import JobSpec
from orchestrator.jobs.views import Plan, StepModel
from orchestrator.pipelines.steps import CUSTOMER, Pipeline, Step
from orchestrator.providers.catalogue import TARGET, Offer, TargetOffer
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.providers.queries import published
from orchestrator.testsets.cases import Expected, Manifest
from orchestrator.testsets.store import StoredTestSet


def resolve_target(caller: Caller, offers: Mapping[str, Offer], step: Step, spec: JobSpec) -> StepModel:
    """The pipeline's, unless the job names another for the step. Other projects' are not even hinted at."""
    chosen = spec.models.get(step.name)
    field = f"models.{step.name}" if chosen else "pipeline"
    if chosen and (chosen.provider != TARGET or chosen != ModelSettings(model=chosen.model)):
        message = f"this step calls a deployed service, so it takes only another target, as {TARGET}/NAME"
        raise BadInputError.at(message, field=field)
    settings = chosen or ModelSettings(model=f"{TARGET}/{step.http}")
    usable = [
        name.partition("/")[2]
        for name, offer in offers.items()
        if offer.target and offer.is_open_to(caller.project)
    ]
    if settings.name not in usable:
        raise BadInputError.at(
            f"no worker has a target {settings.name!r} for this project; {choices(settings.name, usable)}"
            f"{'' if usable else '. The operator names targets in trialyard.toml'}",
            field=field,
        )
    return StepModel(settings=settings, price=None)


def with_targets(
    db: sa.Connection,
    plan: Plan,
    pipeline: Pipeline,
    test_set: StoredTestSet,
    selection: sa.ColumnElement[bool],
) -> Plan:
    """The plan, with the caps that its targets escape. Refuses cases that they leave ungradable."""
    names = sorted({model.settings.model for model in plan.models.values() if model.is_target})
    if not names:
        return plan
    offers = published(db)
    abilities = [offer for name in names if (offer := offers[name].target)]
    conversing = [step for step in pipeline.steps if step.converses]
    if len(conversing) > 1 and any(offer.reads_state for offer in abilities):
        message = "a target whose state is read must be the pipeline's only target, program or agent"
        raise BadInputError.at(message, field="pipeline")
    if all(step.http for step in conversing):
        if test_set.customer_tools and CUSTOMER in plan.models:
            message = "its customer has tools, which cannot act on the state of a deployed service"
            raise BadInputError.at(message, field="test_set")
        _require_gradable(db, selection, test_set.manifest, abilities, ", ".join(names))
    notes = [
        f"caps.steps, caps.usd and budget_usd could not be enforced within {', '.join(names)}, whose own "
        "model calls do not pass the gateway. Each request to it is one step. A cost that it reports counts "
        "towards the money limits only once it is spent, and one that it does not report is unknown."
    ]
    unenforced = ["caps.steps", "caps.usd", "budget_usd"]
    return plan.model_copy(update={"unenforced_caps": unenforced, "notes": plan.notes + notes})


def _require_gradable(
    db: sa.Connection,
    selection: sa.ColumnElement[bool],
    manifest: Manifest,
    abilities: list[TargetOffer],
    names: str,
) -> None:
    """What a service does not show would look like something that it never did."""
    reads_state = any(offer.reads_state for offer in abilities)
    reports_calls = any(offer.reports_calls for offer in abilities)
    if reads_state and reports_calls:
        return
    for expected in expectations(db, selection, manifest):
        if grades_state(expected) and not reads_state:
            message = f"its cases are graded on the end state, and {names} has no `read_state` hook"
            raise BadInputError.at(message, field="test_set")
        if _grades_calls(expected, manifest) and not reports_calls:
            message = f"its cases are graded on tool calls, and {names} has no `reply.tool_calls`"
            raise BadInputError.at(message, field="test_set")


def _grades_calls(expected: Expected, manifest: Manifest) -> bool:
    hands_off = any(action.name in manifest.environment.handoff_tools for action in expected.actions or ())
    return bool(
        expected.required_calls or expected.forbidden_calls or hands_off or expected.handoff is not None
    )
