"""Building a test set from a written policy."""

from typing import Annotated

from fastapi import APIRouter, Header

from api.parameters import Asker, Database, Paging
from orchestrator.builds import changes, queries
from orchestrator.builds.spec import BuildSpec, ResumeSpec
from orchestrator.builds.views import Build, BuildFiles, BuildSummary
from orchestrator.database.engine import snapshot
from orchestrator.shapes import Page

router = APIRouter(prefix="/builds", tags=["builds"])


@router.post("", status_code=201)
def start_build(
    spec: BuildSpec,
    engine: Database,
    caller: Asker,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> Build:
    """Have a model write an environment and scenarios, and keep those that hold when they are run."""
    with engine.begin() as db:
        return queries.get_build(db, caller, changes.start(db, caller, spec, idempotency_key))


@router.get("")
def list_builds(engine: Database, caller: Asker, window: Paging) -> Page[BuildSummary]:
    """Newest first."""
    with snapshot(engine) as db:
        return queries.list_builds(db, caller, window)


@router.get("/{build_id}")
def get_build(build_id: str, engine: Database, caller: Asker) -> Build:
    """Its progress and cost, and what it has kept, assumed and dropped so far."""
    with snapshot(engine) as db:
        return queries.get_build(db, caller, build_id)


@router.get("/{build_id}/files")
def get_build_files(build_id: str, engine: Database, caller: Asker) -> BuildFiles:
    """The test set as far as it has been built."""
    with snapshot(engine) as db:
        return queries.get_files(db, caller, build_id)


@router.post("/{build_id}/cancel")
def cancel_build(build_id: str, engine: Database, caller: Asker) -> Build:
    with engine.begin() as db:
        changes.cancel(db, caller, build_id)
        return queries.get_build(db, caller, build_id)


@router.post("/{build_id}/resume")
def resume_build(build_id: str, engine: Database, caller: Asker, spec: ResumeSpec | None = None) -> Build:
    """Go on with a build that was stopped or cancelled. Stored replies are reused."""
    with engine.begin() as db:
        changes.resume(db, caller, build_id, spec or ResumeSpec())
        return queries.get_build(db, caller, build_id)
