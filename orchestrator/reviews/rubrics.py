"""What makes a judge the same judge, and which of a grade's marks is whose."""

from collections import defaultdict
from collections.abc import Sequence

from orchestrator.grading.grade import Grade, GraderMark
from orchestrator.jobs.views import StepModel
from orchestrator.testsets.cases import Case, Manifest
from orchestrator.testsets.graders import Judge
from orchestrator.text import digest


def judges_of(case: Case, manifest: Manifest) -> list[Judge]:
    return [one for one in case.expected.plus(manifest.grading).all_graders() if isinstance(one, Judge)]


def marks_of(judges: Sequence[Judge], grade: Grade) -> list[GraderMark | None]:
    """A step's judges are asked in order, or not at all when the step gave no output."""
    by_step: defaultdict[str | None, list[GraderMark]] = defaultdict(list)
    for mark in reversed(grade.graders):
        if mark.type == "judge":
            by_step[mark.step].append(mark)
    return [by_step[judge.step].pop() if by_step[judge.step] else None for judge in judges]


def wording(judge: Judge) -> str:
    """The condition as a person is to apply it."""
    part = f"At {judge.path}: " if judge.path else ""
    return part + (f"This must not hold: {judge.condition}" if judge.negate else judge.condition)


def rubric_hash(judge: Judge) -> str:
    return digest(judge.model_dump(mode="json", exclude_defaults=True))


def model_hash(model: StepModel) -> str:
    settings = model.settings.as_given().model_dump(mode="json", exclude={"cache"}, exclude_defaults=True)
    return digest([settings, model.recording and model.recording.hash])
