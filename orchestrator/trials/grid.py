"""A job's trials laid out by case, a page of cases at a time. Only the page's rows leave the database."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.jobs.queries import job_row
from orchestrator.jobs.views import Plan
from orchestrator.testsets.tables import cases
from orchestrator.trials.queries import visible_to
from orchestrator.trials.tables import trials
from orchestrator.trials.views import TrialStatus

Passing = Literal["always", "sometimes", "never"]


@dataclass(frozen=True)
class GridFilter:
    """A case is shown, with all its trials, if one of them has both the status and the category."""

    tag: str | None = None
    status: TrialStatus | None = None
    category: str | None = None
    case: str | None = None
    passing: Passing | None = None


class Cell(NamedTuple):
    id: int
    number: int
    """The trial's index."""
    status: TrialStatus
    category: str | None
    follow_up: bool
    matches: bool


@dataclass(frozen=True)
class Row:
    case_id: str
    tags: Sequence[str]
    holdout: bool
    cells: Sequence[Cell]

    def count(self, *statuses: TrialStatus) -> int:
        """Of the planned trials."""
        return sum(cell.status in statuses and not cell.follow_up for cell in self.cells)

    @property
    def categories(self) -> list[str]:
        wrong = (cell for cell in self.cells if cell.status in ("failed", "error"))
        return list(dict.fromkeys(cell.category for cell in wrong if cell.category))


@dataclass(frozen=True)
class Grid:
    rows: Sequence[Row]
    cases: int
    """That match, on all pages. It is 0 past the last page."""
    skipped: int
    """On earlier pages."""


def with_status(*statuses: TrialStatus) -> sa.ColumnElement[int]:
    """The number of a group's planned trials that have one of these."""
    return sa.func.count().filter(trials.c.status.in_(statuses), ~trials.c.follow_up)


def read_grid(
    db: sa.Connection, caller: Caller, job_id: str, only: GridFilter, *, page: int = 1, size: int = 50
) -> Grid:
    """The cases that failed most come first. While the job runs, they keep the test set's order."""
    job = job_row(db, caller, job_id)
    mine = (trials.c.job_id == job_id) & visible_to(caller)
    wanted = [trials.c[name] == value for name in ("status", "category") if (value := getattr(only, name))]
    passed, failed = with_status("passed"), with_status("failed")
    query = sa.select(trials.c.case_id, sa.func.count().over().label("cases")).where(mine)
    if only.case:
        query = query.where(trials.c.case_id == only.case)
    if only.tag:
        tagged = sa.select(cases.c.case_id).where(sa.literal(only.tag) == sa.any_(cases.c.tags))
        query = query.where(trials.c.case_id.in_(tagged.where(cases.c.version_id == job.graded_against_id)))
    if wanted:
        query = query.having(sa.func.bool_or(sa.and_(*wanted)))
    if only.passing:
        query = query.having(
            passed == 0 if only.passing == "never" else passed > 0,
            failed == 0 if only.passing == "always" else failed > 0,
        )
    worst = (failed.desc(), with_status("error").desc()) if job.finished_at else ()
    query = query.group_by(trials.c.case_id).order_by(*worst, sa.func.min(trials.c.id))
    skipped = (page - 1) * size
    found = db.execute(query.offset(skipped).limit(size)).all()
    matches = sa.and_(sa.true(), *wanted).is_(True)
    rows = _rows(db, job, [case.case_id for case in found], matches)
    return Grid(rows, found[0].cases if found else 0, skipped)


def tags_of(db: sa.Connection, caller: Caller, job_id: str) -> list[str]:
    """Of the job's cases, as far as the caller may see those."""
    job = job_row(db, caller, job_id)
    plan = Plan.model_validate(job.plan)
    query = sa.select(sa.func.unnest(cases.c.tags)).where(cases.c.version_id == job.graded_against_id)
    if plan.holdout == "exclude" or not caller.sees_held_out:
        query = query.where(~cases.c.holdout)
    if plan.holdout == "only":
        query = query.where(cases.c.holdout)
    if plan.only_cases:
        query = query.where(cases.c.case_id.in_(plan.only_cases))
    return sorted(db.scalars(query.distinct()))


def _rows(db: sa.Connection, job: Any, case_ids: list[str], matches: sa.ColumnElement[bool]) -> list[Row]:
    cells: dict[str, list[Cell]] = {case_id: [] for case_id in case_ids}
    query = sa.select(*trials.c["case_id", "id", "index", "status", "category", "follow_up"], matches)
    query = query.where(trials.c.job_id == job.id, trials.c.case_id.in_(case_ids))
    for trial in db.execute(query.order_by(trials.c["index"])):
        cells[trial.case_id].append(Cell._make(trial[1:]))
    about = sa.select(*cases.c["case_id", "tags", "holdout"]).where(cases.c.case_id.in_(case_ids))
    known = {row.case_id: row for row in db.execute(about.where(cases.c.version_id == job.graded_against_id))}
    return [Row(case_id, known[case_id].tags, known[case_id].holdout, cells[case_id]) for case_id in case_ids]
