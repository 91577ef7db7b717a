"""Giving a review its label, and making a candidate of one that is wrong."""

from typing import Any

import sqlalchemy as sa
from pydantic import JsonValue
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.caller import Caller
from orchestrator.errors import BadInputError, ConflictError
from orchestrator.jobs.views import StepModel
from orchestrator.reviews import candidates, queue, sampling
from orchestrator.reviews.basis import basis_of
from orchestrator.reviews.candidates import Provenance
from orchestrator.reviews.queue import Subject
from orchestrator.reviews.rubrics import marks_of, model_hash, rubric_hash, wording
from orchestrator.reviews.spec import Fault, LabelSpec
from orchestrator.reviews.tables import judgements, labels, reviews
from orchestrator.reviews.views import Candidate, ReviewDetail
from orchestrator.scenarios.levels import settings_hash
from orchestrator.testsets.cases import Case, LikelyWrong
from orchestrator.testsets.pointers import pointer_to
from orchestrator.testsets.tables import cases
from orchestrator.text import storable
from orchestrator.trials.record import Record, ToolUse

_ADVICE = {
    "test": "The test was at fault: correct what the case expects.",
    "customer": "The simulated customer was at fault: correct its story.",
    "passed": "The graders passed this wrong result: make what the case expects stricter.",
    "failed": "The graders failed this result too. Accepting keeps it as the case's likely wrong result.",
    "live": "A live reply was wrong: say what a right one is.",
}


def label(db: sa.Connection, caller: Caller, review_id: int, spec: LabelSpec) -> ReviewDetail:
    """Once only, since a second label would be given with the grader's verdict in view."""
    caller.require("runner")
    row = queue.row_of(db, caller, review_id)
    subject = queue.subject_of(db, row) if row.trial_id else None
    fault, broken = _fault(spec, subject), _broken(spec, len(subject.judges) if subject else 0)
    values = {name: getattr(row, name) for name in ("project", "test_set", "source", "holdout", "trial_id")}
    if subject:
        values |= {
            "case_id": subject.case.id,
            "case_hash": subject.case_hash,
            "input_hash": subject.input_hash,
            "grading_hash": subject.grading_hash,
            "environment_hash": subject.content.environment_hash,
            "settings_hash": settings_hash(subject.content),
            "graded": subject.grade.status,
        }
    said = {"verdict": spec.verdict, "fault": fault, "note": spec.note or None, "labelled_by": caller.name}
    added = insert(labels).values(**values, **said, review_id=row.id).on_conflict_do_nothing()
    if (label_id := db.scalar(added.returning(labels.c.id))) is None:
        first = queue.row_of(db, caller, review_id)
        raise ConflictError(f"review {row.id} has been labelled by {first.labelled_by}")
    if subject and (verdicts := _judgements(row, subject, broken)):
        db.execute(sa.insert(judgements).values(label_id=label_id), verdicts)
    return queue.get(db, caller, review_id)


def label_trial(db: sa.Connection, caller: Caller, trial_id: int, spec: LabelSpec) -> ReviewDetail:
    """By someone who may have seen its grade, so it measures no judge. A trial's newest label stands."""
    return label(db, caller, sampling.add_trial(db, caller, trial_id, "direct"), spec)


def make_candidate(db: sa.Connection, caller: Caller, review_id: int) -> Candidate:
    caller.require("runner")
    row = queue.row_of(db, caller, review_id)
    if row.verdict != "wrong":
        raise ConflictError(f"review {row.id} has not been labelled wrong, so it makes no candidate")
    replaces = None
    if row.trial_id is None:
        case, advice = queue.case_of_reply(row), _ADVICE["live"]
        wrong: LikelyWrong | None = LikelyWrong(output=row.reply["output"], why=row.note or "")
    else:
        subject = queue.subject_of(db, row)
        if subject.record is None:
            raise ConflictError(f"the record of review {row.id} is no longer kept, so it makes no candidate")
        replaces = _in_latest(db, caller, row.test_set, subject)
        case, advice = replaces or subject.case, _ADVICE.get(row.fault) or _ADVICE[row.graded]
        wrong = _result_of(subject.record, row.note) if row.fault == "agent" else None
    case = case.model_copy(update={"likely_wrong": wrong or case.likely_wrong})
    source = Provenance("review", note=f"{advice} {row.note or ''}".strip(), replaces=replaces)
    made = candidates.propose(db, caller, row.test_set, case, source)
    db.execute(reviews.update().filter_by(id=row.id).values(candidate_id=made.id))
    return candidates.get(db, caller, made.id)


def _fault(spec: LabelSpec, subject: Subject | None) -> Fault | None:
    if spec.verdict == "right":
        if spec.fault:
            raise BadInputError.at("is for a result that is wrong", field="fault")
        return None
    if subject is None:
        if spec.fault not in (None, "agent"):
            raise BadInputError.at("a live reply has no test and no simulated customer", field="fault")
        return "agent"
    if spec.fault is None:
        raise BadInputError.at("say whose it is: agent, test or customer", field="fault")
    if spec.fault == "customer" and subject.case.customer is None:
        raise BadInputError.at("this case has no simulated customer", field="fault")
    return spec.fault


def _broken(spec: LabelSpec, conditions: int) -> set[int]:
    if spec.breaks is None:
        if spec.verdict == "wrong" and conditions > 1:
            raise BadInputError.at(f"say which of the {conditions} conditions it breaks", field="breaks")
        return {0} if spec.verdict == "wrong" else set()
    if spec.breaks and spec.verdict == "right":
        raise BadInputError.at("a result that is right breaks no condition", field="breaks")
    if not set(spec.breaks) <= set(range(conditions)):
        raise BadInputError.at(f"names a condition that is not among its {conditions}", field="breaks")
    return set(spec.breaks)


def _judgements(row: Any, subject: Subject, broken: set[int]) -> list[dict[str, object]]:
    judges = subject.judges
    model = row.judge and StepModel.model_validate(row.judge)
    return [
        {
            "position": position,
            "rubric_hash": rubric_hash(judge),
            "condition": storable(wording(judge)),
            "step": judge.step,
            "model_hash": model_hash(model),
            "model": model.settings.model,
            "judge_passed": mark.passed,
            "person_passed": position not in broken,
        }
        for position, (judge, mark) in enumerate(zip(judges, marks_of(judges, subject.grade), strict=True))
        if mark
    ]


def _in_latest(db: sa.Connection, caller: Caller, test_set: str, subject: Subject) -> Case | None:
    """The case as it stands now, unless it has gone, or its id has come to mean another input."""
    version = basis_of(db, caller, test_set).version
    query = sa.select(cases.c.body).filter_by(version_id=version and version.id, case_id=subject.case.id)
    if (body := db.scalar(query)) is None:
        return None
    now, then = Case.model_validate(body), subject.case
    if now.holdout and not caller.sees_held_out:
        raise ConflictError(f"the case {then.id!r} has since been held out, so only an admin can change it")
    asked = ("input", "customer", "attachments")
    return now if all(getattr(now, part) == getattr(then, part) for part in asked) else None


def _result_of(record: Record, why: str | None) -> LikelyWrong:
    made = [change for turn in record.turns if isinstance(turn, ToolUse) for change in turn.changes]
    changes: dict[str, JsonValue] = {}
    removed: list[str] = []
    for change in (*made, *record.left):
        pointer = pointer_to(change.path)
        changes = {key: one for key, one in changes.items() if not f"{key}/".startswith(f"{pointer}/")}
        removed = [key for key in removed if not f"{key}/".startswith(f"{pointer}/")]
        if change.removed:
            removed.append(pointer)
        else:
            changes[pointer] = change.value
    return LikelyWrong(output=record.output, changes=changes, removed=tuple(removed), why=why or "")
