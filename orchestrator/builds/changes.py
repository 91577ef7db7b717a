"""Starting, saving, cancelling and resuming a build."""

import secrets

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.caller import Caller
from orchestrator.builds.draft import Draft
from orchestrator.builds.queries import build_row, summary_of
from orchestrator.builds.spec import DEFAULT_BUDGET_USD, DEFAULT_MAX_TOKENS, BuildSpec, ResumeSpec
from orchestrator.builds.tables import builds
from orchestrator.builds.tool_lists import read_tools
from orchestrator.builds.views import UNBUILDABLE, BuildPlan, BuildProgress
from orchestrator.calls import funds
from orchestrator.calls.tables import budgets
from orchestrator.errors import BadInputError, ConflictError
from orchestrator.jobs import ending
from orchestrator.jobs.step_models import resolve_model
from orchestrator.jobs.submission import submitted_before
from orchestrator.jobs.tables import jobs
from orchestrator.jobs.unpriced import require_planned_prices, require_prices
from orchestrator.providers.catalogue import REPLAY, TARGET
from orchestrator.providers.queries import offers, require_one_worker
from orchestrator.shapes import plain_usd
from orchestrator.text import digest
from orchestrator.trials.tables import trials
from orchestrator.work import queue
from orchestrator.work.lease import HELD, Lease, LeaseLostError

STEPS = ("world", "tool", "faults", "story")

_SAVE = sa.text(f"""
    UPDATE builds SET progress = CAST(:progress AS json), draft = CAST(:draft AS json)
    WHERE job_id = (SELECT job_id FROM units WHERE {HELD} FOR UPDATE)
""")


def start(db: sa.Connection, caller: Caller, spec: BuildSpec, idempotency_key: str | None = None) -> str:
    """The build's id. A key that was used before returns that build's."""
    caller.require("runner")
    written = spec.model_dump(mode="json", exclude_unset=True)
    spec_hash = digest(written)
    if earlier := submitted_before(db, caller, idempotency_key, spec_hash):
        return earlier
    read_tools(spec.tools)
    plan = _plan(db, caller, spec)
    require_prices(plan.models.values(), spec.budget_usd, "model")
    build_id = secrets.token_hex(8)
    row = insert(jobs).values(
        id=build_id,
        project=caller.project,
        plan=plan.model_dump(mode="json"),
        providers=[spec.model.provider],
        idempotency_key=idempotency_key,
        spec_hash=spec_hash,
        created_by=caller.name,
    )
    db.execute(row.on_conflict_do_nothing(index_elements=["project", "idempotency_key"]))
    if (winner := submitted_before(db, caller, idempotency_key, spec_hash)) and winner != build_id:
        return winner
    limit = DEFAULT_BUDGET_USD if spec.budget_usd is None else spec.budget_usd
    shared = funds.for_job(db, caller.project, plan.models, ())
    db.execute(insert(budgets).values(job_id=build_id, limit_usd=limit, fund_ids=shared))
    db.execute(insert(builds).values(job_id=build_id, name=spec.name, spec=written, progress={}, draft={}))
    db.execute(insert(trials).values(job_id=build_id, case_id=spec.name, index=0))
    queue.enqueue_trials(db, build_id)
    return build_id


def save(db: sa.Connection, lease: Lease, progress: BuildProgress, draft: Draft) -> None:
    values = {"progress": progress.model_dump_json(), "draft": draft.model_dump_json()}
    if not db.execute(_SAVE, lease.fence | values).rowcount:
        raise LeaseLostError


def cancel(db: sa.Connection, caller: Caller, build_id: str) -> None:
    """An ended build stays as it is."""
    caller.require("runner")
    if build_row(db, caller, build_id, lock=True).finished_at is None:
        ending.cancel_locked(db, caller, build_id)


def resume(db: sa.Connection, caller: Caller, build_id: str, spec: ResumeSpec) -> None:
    """Go on from the draft. A reply that was paid for comes from the journal."""
    caller.require("runner")
    row = build_row(db, caller, build_id, lock=True)
    build = summary_of(row)
    if build.stop is None or build.active:
        raise ConflictError(f"build {build_id} is {build.status}, so there is nothing to resume")
    if build.stop.kind == UNBUILDABLE:
        raise ConflictError(f"build {build_id} would get the same replies again; start a new build")
    plan = BuildPlan.model_validate(row.plan)
    limit = row.limit_usd if spec.budget_usd is None else spec.budget_usd
    require_planned_prices(plan.models.values(), limit, "start a new build")
    if spec.budget_usd is not None and limit < row.spent_usd:
        message = f"is a total for the build, which has already spent ${plain_usd(row.spent_usd)}"
        raise BadInputError.at(message, field="budget_usd")
    require_one_worker(db, row.providers)
    ended = dict.fromkeys(("counts", "finished_at", "stop_kind", "stop_cause"))
    db.execute(
        sa.update(jobs).filter_by(id=build_id).values(status="queued", revision=row.revision + 1, **ended)
    )
    queue.requeue_trials(db, build_id, sa.true())
    shared = funds.for_job(db, caller.project, plan.models, row.fund_ids)
    db.execute(sa.update(budgets).filter_by(job_id=build_id).values(limit_usd=limit, fund_ids=shared))


def _plan(db: sa.Connection, caller: Caller, spec: BuildSpec) -> BuildPlan:
    settings = spec.model
    if settings.provider in (REPLAY, TARGET):
        raise BadInputError.at("a build needs a model, and not a recording or a target", field="model")
    if "max_tokens" not in settings.model_fields_set:
        settings = settings.model_copy(update={"max_tokens": DEFAULT_MAX_TOKENS})
    try:
        model = resolve_model(db, caller, offers(db), settings, STEPS[0])
    except BadInputError as error:
        place = f"models.{STEPS[0]}"
        moved = (
            one.model_copy(update={"field": str(one.field).replace(place, "model")}) for one in error.problems
        )
        raise BadInputError(*moved) from None
    return BuildPlan(models=dict.fromkeys(STEPS, model))
