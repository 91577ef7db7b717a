"""Reading builds."""

from datetime import UTC
from typing import Any

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.builds.draft import Draft, Order
from orchestrator.builds.files import files_of
from orchestrator.builds.spec import BuildSpec
from orchestrator.builds.tables import builds
from orchestrator.builds.tool_lists import read_tools
from orchestrator.builds.views import Build, BuildFiles, BuildPlan, BuildProgress, BuildSummary
from orchestrator.calls.tables import budgets
from orchestrator.database.pages import Window, read_page
from orchestrator.errors import NotFoundError
from orchestrator.jobs.tables import jobs
from orchestrator.jobs.views import StopReason
from orchestrator.shapes import Page
from orchestrator.trials.tables import OF_JOB, trials

_BUILDS = (
    sa.select(
        jobs,
        *builds.c["name", "progress"],
        *budgets.c["limit_usd", "spent_usd", "unpriced", "fund_ids"],
        *trials.c["category", "cause"],
    )
    .join_from(builds, jobs)
    .join(budgets)
    .join(trials, OF_JOB)
)


def build_row(db: sa.Connection, caller: Caller, build_id: str, *, lock: bool = False) -> Any:
    caller.require("viewer")
    mine = (jobs.c.id == build_id) & (jobs.c.project == caller.project)
    if lock:
        db.execute(sa.select(jobs.c.id).where(mine).with_for_update(key_share=True))
    row = db.execute(_BUILDS.where(mine)).first()
    if row is None:
        raise NotFoundError(f"there is no build {build_id!r}")
    return row


def get_build(db: sa.Connection, caller: Caller, build_id: str) -> Build:
    summary = summary_of(build_row(db, caller, build_id))
    draft = Draft.model_validate(db.scalar(sa.select(builds.c.draft).filter_by(job_id=build_id)))
    return Build(**dict(summary), report=draft.report())


def get_files(db: sa.Connection, caller: Caller, build_id: str) -> BuildFiles:
    build_row(db, caller, build_id)
    order, _, _, draft = load(db, build_id)
    return BuildFiles(files=files_of(order, draft))


def list_builds(db: sa.Connection, caller: Caller, window: Window) -> Page[BuildSummary]:
    caller.require("viewer")
    query = _BUILDS.where(jobs.c.project == caller.project)
    return read_page(db, query, jobs.c.number, window, summary_of, newest_first=True)


def load(db: sa.Connection, build_id: str) -> tuple[Order, BuildPlan, BuildProgress, Draft]:
    query = sa.select(builds, jobs.c.plan, jobs.c.created_at).join(jobs).where(jobs.c.id == build_id)
    row = db.execute(query).one()
    spec = BuildSpec.model_validate(row.spec)
    return (
        Order(spec, read_tools(spec.tools), row.created_at.astimezone(UTC)),
        BuildPlan.model_validate(row.plan),
        BuildProgress.model_validate(row.progress),
        Draft.model_validate(row.draft),
    )


def summary_of(row: Any) -> BuildSummary:
    stop = StopReason(kind=row.stop_kind, cause=row.stop_cause) if row.stop_kind else None
    status = row.status
    # Its job merely ran out of work when its one trial ended badly.
    if status == "finished" and row.category:
        status, stop = "stopped", StopReason(kind=row.category, cause=row.cause)
    return BuildSummary(
        id=row.id,
        name=row.name,
        model=next(iter(BuildPlan.model_validate(row.plan).models.values())).settings.model,
        status=status,
        progress=row.progress,
        stop=stop,
        waiting=row.outage,
        cost_usd=None if row.unpriced else row.spent_usd,
        budget_usd=row.limit_usd,
        created_at=row.created_at,
        finished_at=row.finished_at,
    )
