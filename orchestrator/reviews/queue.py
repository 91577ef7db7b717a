"""Reading the review queue. Until a review has its label, it shows no grade and no way to one."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.database.pages import Window, read_page
from orchestrator.errors import NotFoundError
from orchestrator.grading.grade import Grade
from orchestrator.retention.views import ERASED
from orchestrator.reviews.rubrics import judges_of, marks_of, wording
from orchestrator.reviews.tables import judgements, labels, reviews
from orchestrator.reviews.views import Condition, Graded, Label, Review, ReviewDetail, ReviewStatus, Work
from orchestrator.scenarios.levels import CASE_HASH
from orchestrator.shapes import Page
from orchestrator.testsets.cases import Case, Expected
from orchestrator.testsets.graders import Judge
from orchestrator.testsets.reading import POLICY
from orchestrator.testsets.store import StoredTestSet
from orchestrator.testsets.tables import cases
from orchestrator.trials.record import Record, ToolUse
from orchestrator.trials.tables import grades, trials
from orchestrator.versions import store as versions

WAITING = ~sa.exists().where(labels.c.review_id == reviews.c.id).correlate(reviews)

_TRIAL = trials.alias()
_RECORD_IS_GONE = sa.exists().where(_TRIAL.c.id == reviews.c.trial_id, _TRIAL.c.record.is_(None))
_OF_LABEL = ("verdict", "fault", "note", "labelled_by", "graded")
_ROWS = sa.select(
    *(column for column in reviews.c if column.name != "reply"),
    trials.c.case_id,
    trials.c.job_id,
    *(labels.c[name] for name in _OF_LABEL),
    labels.c.id.label("label_id"),
    labels.c.created_at.label("labelled_at"),
).select_from(reviews.outerjoin(trials).outerjoin(labels, labels.c.review_id == reviews.c.id))


@dataclass(frozen=True)
class Subject:
    """A trial as it was when it was graded."""

    version_id: int
    content: StoredTestSet
    case: Case
    case_hash: str
    input_hash: str
    grading_hash: str
    record: Record | None
    """None once it is no longer kept."""
    grade: Grade

    @property
    def judges(self) -> list[Judge]:
        return judges_of(self.case, self.content.manifest)


def list_reviews(
    db: sa.Connection,
    caller: Caller,
    window: Window,
    *,
    test_set: str | None = None,
    status: ReviewStatus | None = None,
) -> Page[Review]:
    """Waiting ones oldest first, as a queue is read. Any other list has the newest first."""
    query = _ROWS.where(_visible_to(caller))
    query = query.where(reviews.c.test_set == test_set) if test_set else query
    query = query.where(WAITING if status == "waiting" else ~WAITING) if status else query
    return read_page(db, query, reviews.c.id, window, _view, newest_first=status != "waiting")


def count_waiting(db: sa.Connection, caller: Caller) -> dict[str, int]:
    """By test set."""
    query = sa.select(reviews.c.test_set, sa.func.count()).group_by(reviews.c.test_set)
    return dict(sorted(db.execute(query.where(_visible_to(caller), WAITING)).all()))


def next_waiting(db: sa.Connection, caller: Caller, test_set: str | None, after: int = 0) -> int | None:
    """After the last comes the first again."""
    query = sa.select(reviews.c.id).where(_visible_to(caller), WAITING, reviews.c.id != after)
    query = query.where(reviews.c.test_set == test_set) if test_set else query
    following: int | None = db.scalar(query.order_by(reviews.c.id < after, reviews.c.id).limit(1))
    return following


def get(db: sa.Connection, caller: Caller, review_id: int) -> ReviewDetail:
    row = row_of(db, caller, review_id)
    if row.trial_id is None:
        work = Work(output=row.reply["output"])
        return ReviewDetail(**dict(_view(row)), case=case_of_reply(row), work=work)
    subject = subject_of(db, row)
    conditions = [Condition(text=wording(judge), step=judge.step) for judge in subject.judges]
    if row.label_id:
        conditions = _with_verdicts(db, row.label_id, conditions, subject)
    return ReviewDetail(
        **dict(_view(row)),
        case=subject.case.model_copy(
            update={"expected": subject.case.expected.plus(subject.content.manifest.grading)}
        ),
        policy=versions.load_files(db, subject.version_id, POLICY).get(POLICY, b"").decode() or None,
        work=subject.record and _work(subject.record),
        conditions=conditions,
        cause=subject.grade.cause if row.label_id else None,
    )


def row_of(db: sa.Connection, caller: Caller, review_id: int) -> Any:
    query = _ROWS.add_columns(reviews.c.reply).where(_visible_to(caller), reviews.c.id == review_id)
    if row := db.execute(query).first():
        return row
    raise NotFoundError(f"there is no review {review_id}")


def subject_of(db: sa.Connection, row: Any) -> Subject:
    graded = (cases.c.version_id == grades.c.graded_against_id) & (cases.c.case_id == trials.c.case_id)
    found = db.execute(
        sa.select(trials.c.record, grades.c.body.label("grade"), cases, CASE_HASH.label("case_hash"))
        .join_from(trials, grades)
        .join(cases, graded)
        .where(trials.c.id == row.trial_id, grades.c.revision == row.revision)
    ).one()
    return Subject(
        version_id=found.version_id,
        content=StoredTestSet.model_validate(versions.load(db, found.version_id).content),
        case=Case.model_validate(found.body),
        case_hash=found.case_hash,
        input_hash=found.input_hash,
        grading_hash=found.grading_hash,
        record=None if found.record is None else Record.model_validate(found.record),
        grade=Grade.model_validate(found.grade),
    )


def case_of_reply(row: Any) -> Case:
    return Case(
        id=f"live-{row.id}", input=row.reply["input"], expected=Expected(), metadata=row.reply["metadata"]
    )


def _visible_to(caller: Caller) -> sa.ColumnElement[bool]:
    caller.require("viewer")
    mine = (reviews.c.project == caller.project) & ~(WAITING & _RECORD_IS_GONE)
    return mine if caller.sees_held_out else mine & ~reviews.c.holdout


def _view(row: Any) -> Review:
    label = graded = None
    if row.label_id:
        label = Label(**row._asdict(), blind=row.source != "direct")
        graded = Graded(status=row.graded, trial_id=row.trial_id, job_id=row.job_id) if row.trial_id else None
    about = {"status": "labelled" if label else "waiting", "label": label, "graded": graded}
    return Review(**row._asdict() | about)


def _work(record: Record) -> Work:
    # A tool's bug makes an error of any failure, so its mention would tell that the trial passed.
    turns = [
        turn.model_copy(update={"bug": None}) if isinstance(turn, ToolUse) else turn for turn in record.turns
    ]
    steps = {run.name: run.output for run in record.completed_runs() if not run.skipped}
    return Work(
        turns=turns,
        left=list(record.left),
        steps=steps if len(record.runs) > 1 else {},
        output=record.output,
        stopped=record.failure and record.failure.cause,
    )


def _with_verdicts(
    db: sa.Connection, label_id: int, conditions: list[Condition], subject: Subject
) -> list[Condition]:
    rows = db.execute(
        sa.select(judgements).filter_by(label_id=label_id).order_by(judgements.c.position)
    ).all()
    if any(row.condition == ERASED for row in rows):
        # The case has lost its own judges, so their marks would be taken for those of the test set's.
        return [Condition(text=ERASED, **row._asdict()) for row in rows]
    said = {row.position: row.person_passed for row in rows}
    for position, mark in enumerate(marks_of(subject.judges, subject.grade)):
        if mark:
            verdicts = {"person_passed": said[position], "judge_passed": mark.passed, "reason": mark.reason}
            conditions[position] = conditions[position].model_copy(update=verdicts)
    return conditions
