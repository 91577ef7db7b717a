"""What the graders made of a trial."""

from typing import Literal

from pydantic import JsonValue

from orchestrator.grading.fields.marks import FieldMark
from orchestrator.shapes import Value
from orchestrator.testsets.cases import Party

Handoff = Literal["needed", "needless", "missed"]


class Difference(Value):
    path: str
    """A JSON Pointer into the state, a field, a grader's type, or a subject such as `reply` or `health`."""
    step: str | None = None
    kind: Literal["different", "missing", "unexpected"] = "different"
    expected: JsonValue = None
    actual: JsonValue = None


class StepMark(Value):
    passed: bool | None = None
    """None when nothing was expected of the step."""
    seconds: float | None = None
    """None when it did not run."""


class GraderMark(Value):
    """What one of the listed `graders` found."""

    type: str
    step: str | None = None
    passed: bool
    score: float | None = None
    reason: str | None = None


class ActionCount(Value):
    done: int
    required: int


class Grade(Value):
    status: Literal["passed", "failed", "error"]
    category: str | None = None
    cause: str | None = None
    differences: tuple[Difference, ...] = ()
    handoff: Handoff | None = None
    failed_step: str | None = None
    """The first step that went wrong."""
    steps: dict[str, StepMark] = {}
    fields: tuple[FieldMark, ...] = ()
    graders: tuple[GraderMark, ...] = ()
    actions: dict[Party, ActionCount] = {}
    """The expected actions, by whose they are."""

    def brief_actions(self) -> dict[Party, tuple[int, int]]:
        """As a trial's row keeps them for reports."""
        return {party: (count.done, count.required) for party, count in self.actions.items()}
