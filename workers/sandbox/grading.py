"""Running a team's own grader, in a sandbox that the pipeline never touched."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Literal

from pydantic import JsonValue, TypeAdapter

from orchestrator.grading.findings import Check, GraderError
from orchestrator.shapes import Value
from orchestrator.testsets.graders import Function
from workers.sandbox.backend import RunawayError, Sandbox
from workers.sandbox.door import Door
from workers.sandbox.frames import Ready

SECONDS = 30.0
_START_SECONDS = 120.0

OpenSandbox = Callable[[], AbstractContextManager[Sandbox]]


class _Grade(Value):
    type: Literal["grade"] = "grade"
    function: str
    offered: dict[str, JsonValue]
    arguments: dict[str, JsonValue]


class _Graded(Value):
    type: Literal["graded"]
    passed: bool
    score: float | None
    reason: str | None


_READY, _GRADED = TypeAdapter(Ready), TypeAdapter(_Graded)


def run_grader(
    open_sandbox: OpenSandbox, grader: Function, offered: dict[str, JsonValue], seconds: float = SECONDS
) -> Check:
    with open_sandbox() as sandbox:
        door = Door(sandbox)
        door.send(_Grade(function=grader.function, offered=offered, arguments=grader.arguments))
        try:
            door.receive(_READY, _START_SECONDS)
            _, graded = door.receive(_GRADED, seconds)
        except TimeoutError:
            raise GraderError(f"{grader.function} took more than {seconds:g} s") from None
        except RunawayError as error:
            raise GraderError(f"{grader.function}: {error}") from None
    reason = graded.reason or f"{grader.function} returned {graded.passed}"
    return Check(graded.passed, reason, graded.score, actual=offered["output"])
