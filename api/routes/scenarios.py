"""The levels of a test set's cases, and whether it discriminates."""

from typing import Annotated

from fastapi import APIRouter, Header, Path

from api.parameters import Asker, Database, Paging
from orchestrator.scenarios import discriminating, levels, paired_actions
from orchestrator.scenarios.discrimination_views import JobPair, PairedActions
from orchestrator.scenarios.spec import DiscriminationSpec
from orchestrator.scenarios.views import CaseLevel
from orchestrator.shapes import Name, Page

router = APIRouter(tags=["scenarios"])


@router.get("/test-sets/{name}/versions/{version}/levels")
def list_levels(
    name: Name,
    version: Annotated[int, Path(ge=1, le=999_999_999)],
    engine: Database,
    caller: Asker,
    window: Paging,
) -> Page[CaseLevel]:
    """Whether each case is executable, solvable or validated. Held-out cases are shown only to an admin."""
    with engine.connect() as db:
        return levels.list_levels(db, caller, f"{name}@{version}", window)


@router.post("/discriminations", status_code=201)
def start_discrimination(
    spec: DiscriminationSpec,
    engine: Database,
    caller: Asker,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> JobPair:
    """Run a job with its full policy and with one sentence, under one budget. Then compare the two."""
    return discriminating.start(engine, caller, spec, idempotency_key)


@router.get("/jobs/{job_id}/compare/{baseline_id}/actions")
def compare_actions(job_id: str, baseline_id: str, engine: Database, caller: Asker) -> PairedActions:
    """The share of required actions completed in each, paired by case. Both must have ended."""
    return paired_actions.compare_actions(engine, caller, job_id, baseline_id)
