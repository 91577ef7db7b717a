"""Does what the worker's first frame asks: runs a pipeline, checks an environment, grades, or echoes."""

from __future__ import annotations

import os
import sys

from . import endings
from .steps import StepFailedError, Trial
from .wire import Wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn


def serve() -> NoReturn:
    wire = Wire()
    finish(wire, lambda: _answer(wire, wire.receive()), endings.FAULT)


def finish(wire: Wire, work: Callable[[], None], status: int) -> NoReturn:
    """Make `work` the last thing that this process does, and exit with `status` if it went well."""
    try:
        try:
            work()
        except endings.BrokenError as error:
            wire.send({"type": "broken", "cause": str(error)[:2000]})
        os._exit(status)
    except EOFError:
        pass
    except BaseException as error:
        endings.exit_if_exhausted(error)
        sys.__excepthook__(type(error), error, error.__traceback__)
    finally:
        os._exit(endings.FAULT)


def _answer(wire: Wire, request: dict[str, Any]) -> None:
    if request["type"] == "run":
        _run_pipeline(wire, request)
    elif request["type"] == "check":
        from .check import check

        check(wire)
    elif request["type"] == "grade":
        from .grader import grade

        grade(wire, request)
    elif request["type"] == "probe":
        wire.send(request)
    else:
        raise ValueError(f"a sandbox cannot start with a frame of type {request['type']!r}")


def _run_pipeline(wire: Wire, request: dict[str, Any]) -> None:
    trial = Trial(wire, request)
    steps = [_prepare(trial, step) for step in request["pipeline"]["steps"]]
    wire.send({"type": "ready"})
    output = None
    try:
        for step in steps:
            output = step()
    except StepFailedError as error:
        failure = {"category": error.category, "cause": error.cause}
        wire.send({"type": "done", "output": error.output, "failure": failure})
    else:
        wire.send({"type": "done", "output": output})


def _prepare(trial: Trial, step: dict[str, Any]) -> Callable[[], Any]:
    """Load all that a step needs, before the trial's clock starts."""
    if step["kind"] == "prompt":
        from .prompt import PromptStep

        return PromptStep(trial, step).run
    if step["kind"] == "agent":
        from .agent import AgentStep

        return AgentStep(trial, step).run
    raise ValueError(f"there is no step of kind {step['kind']!r}")
