"""Reading trials."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.calls.tables import calls
from orchestrator.database.pages import Window, read_page
from orchestrator.errors import NotFoundError
from orchestrator.jobs.queries import job_row
from orchestrator.jobs.tables import IS_EVAL, jobs
from orchestrator.retention.gaps import REMOVAL
from orchestrator.scenarios.levels import level_of
from orchestrator.shapes import Page
from orchestrator.testsets.store import load_case
from orchestrator.trials.tables import OF_JOB, grades, trials
from orchestrator.trials.views import Call, RevisionGrade, Trial, TrialDetail, TrialStatus

SETTLED = calls.c.state != "open"
TOTAL_COST = sa.case(
    (sa.func.bool_or(calls.c.cost_usd.is_(None)), None),
    else_=sa.func.coalesce(sa.func.sum(calls.c.cost_usd), 0),
)
"""Of some settled calls: unknown if any one's is."""

_TRIALS = sa.select(
    *(trials.c[name] for name in Trial.model_fields if name != "cost_usd"),
    sa.select(TOTAL_COST).where(calls.c.trial_id == trials.c.id, SETTLED).scalar_subquery().label("cost_usd"),
)


@dataclass(frozen=True)
class TrialFilter:
    status: TrialStatus | None = None
    category: str | None = None
    case_id: str | None = None


def visible_to(caller: Caller) -> sa.ColumnElement[bool]:
    return sa.true() if caller.sees_held_out else ~trials.c.holdout


def list_trials(
    db: sa.Connection, caller: Caller, job_id: str, only: TrialFilter, window: Window
) -> Page[Trial]:
    job_row(db, caller, job_id)
    wanted = (trials.c[name] == value for name, value in vars(only).items() if value is not None)
    query = _TRIALS.where(trials.c.job_id == job_id, visible_to(caller), *wanted)
    return read_page(db, query, trials.c.id, window, lambda row: Trial.model_validate(row._asdict()))


def get_trial(db: sa.Connection, caller: Caller, trial_id: int) -> TrialDetail:
    caller.require("viewer")
    row = db.execute(
        _TRIALS.add_columns(trials.c.record, jobs.c.graded_against_id, REMOVAL.label("removed_by"))
        .join(jobs, OF_JOB)
        .where(trials.c.id == trial_id, jobs.c.project == caller.project, IS_EVAL, visible_to(caller))
    ).first()
    if row is None:
        raise NotFoundError(f"there is no trial {trial_id}")
    graded = db.execute(sa.select(grades).where(grades.c.trial_id == trial_id).order_by(grades.c.revision))
    journal = db.execute(sa.select(calls).where(calls.c.trial_id == trial_id).order_by(calls.c.id))
    return TrialDetail(
        **row._asdict(),
        case=load_case(db, row.graded_against_id, row.case_id).case,
        level=level_of(db, caller, row.graded_against_id, row.case_id),
        grades=[RevisionGrade(revision=grade.revision, **grade.body) for grade in graded],
        calls=[_call(call) for call in journal],
    )


def _call(row: Any) -> Call:
    return Call(**row._asdict(), tools=None if row.head is None else row.head.get("tools", []))
