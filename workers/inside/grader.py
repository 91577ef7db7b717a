"""Runs a team's own grader."""

from __future__ import annotations

from .endings import BrokenError
from .functions import Function, FunctionError
from .wire import Wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SHAPE = 'it must return True, False, or {"pass": ..., "score": ..., "reason": ...}'


def grade(wire: Wire, request: dict[str, Any]) -> None:
    wire.send({"type": "ready"})
    try:
        returned = Function("/bundle", request["function"]).call(request["offered"], request["arguments"])
    except FunctionError as error:
        raise BrokenError(str(error)) from None
    said = returned if isinstance(returned, dict) else {"pass": returned}
    passed, score, reason = said.get("pass"), said.get("score"), said.get("reason")
    if not isinstance(passed, bool) or not isinstance(score, (int, float, type(None))):
        raise BrokenError(f"{_SHAPE}, and returned {returned!r}"[:500])
    wire.send({"type": "graded", "passed": passed, "score": score, "reason": reason and str(reason)[:500]})
