"""A trial, and two of one case side by side."""

from typing import Annotated

from fastapi import APIRouter, Path, Request
from fastapi.responses import Response

from api.parameters import Database
from api.web.marking import contrast
from api.web.rendering import render
from api.web.sessions import Visitor
from api.web.trial_reading import read_trial
from orchestrator.database.engine import snapshot
from orchestrator.errors import BadInputError
from orchestrator.jobs.queries import job_row
from orchestrator.reports.meanings import MEANINGS
from orchestrator.trials.grid import GridFilter, read_grid
from orchestrator.trials.parting import part_steps, part_turns
from orchestrator.trials.record import Record

router = APIRouter(prefix="/trials")

TrialId = Annotated[int, Path(ge=0, lt=2**62)]

_OPPOSITES = {"passed": "failed", "failed": "passed"}


@router.get("/{trial_id}")
def trial_page(request: Request, visitor: Visitor, engine: Database, trial_id: TrialId) -> Response:
    with snapshot(engine) as db:
        reading = read_trial(db, visitor.caller, trial_id)
        trial = reading.trial
        [row] = read_grid(db, visitor.caller, trial.job_id, GridFilter(case=trial.case_id)).rows
        test_set = job_row(db, visitor.caller, trial.job_id).test_set_name
    opposite = next((cell for cell in row.cells if cell.status == _OPPOSITES.get(trial.status)), None)
    shown = {"reading": reading, "row": row, "opposite": opposite, "test_set": test_set}
    return render(request, visitor, "trial.html", section="jobs", meanings=MEANINGS, **shown)


@router.get("/{trial_id}/beside/{other_id}")
def trials_side_by_side(
    request: Request, visitor: Visitor, engine: Database, trial_id: TrialId, other_id: TrialId
) -> Response:
    with snapshot(engine) as db:
        readings = [read_trial(db, visitor.caller, one) for one in (trial_id, other_id)]
    left, right = (reading.trial for reading in readings)
    # The audit log goes by the first alone, so the second may not be held out unless that is.
    if (left.case_id, left.case.holdout) != (right.case_id, right.case.holdout):
        raise BadInputError.at(f"trials {trial_id} and {other_id} are not of the same case")
    one, other = left.record or Record(), right.record or Record()
    by_steps = max(len(one.runs), len(other.runs)) > 1 or not (one.turns or other.turns)
    return render(
        request,
        visitor,
        "trial_pair.html",
        section="jobs",
        readings=readings,
        contrast=contrast,
        turns=part_turns(one.turns, other.turns),
        steps=part_steps(one.runs, other.runs) if by_steps else None,
    )
