"""Trials."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path

from api.parameters import Asker, Database, Paging
from orchestrator.database.engine import snapshot
from orchestrator.shapes import Page
from orchestrator.trials import queries
from orchestrator.trials.queries import TrialFilter
from orchestrator.trials.views import Trial, TrialDetail

router = APIRouter(tags=["trials"])


@router.get("/jobs/{job_id}/trials")
def list_trials(
    job_id: str, only: Annotated[TrialFilter, Depends()], engine: Database, caller: Asker, window: Paging
) -> Page[Trial]:
    """In the order that they run. Those of held-out cases are shown only to an admin."""
    with engine.connect() as db:
        return queries.list_trials(db, caller, job_id, only, window)


@router.get("/trials/{trial_id}")
def get_trial(trial_id: Annotated[int, Path(ge=0, lt=2**62)], engine: Database, caller: Asker) -> TrialDetail:
    """The trial with its case, record, grades and journal."""
    with snapshot(engine) as db:
        return queries.get_trial(db, caller, trial_id)
