"""What the graders made of a trial."""

from typing import Literal

from pydantic import JsonValue

from orchestrator.shapes import Value

Handoff = Literal["needed", "needless", "missed"]


class Difference(Value):
    path: str
    """A JSON Pointer into the state, or one of `answer`, `reply`, `calls` and `handoff`."""
    kind: Literal["different", "missing", "unexpected"] = "different"
    expected: JsonValue = None
    actual: JsonValue = None


class Grade(Value):
    status: Literal["passed", "failed", "error"]
    category: str | None = None
    cause: str | None = None
    differences: tuple[Difference, ...] = ()
    handoff: Handoff | None = None
