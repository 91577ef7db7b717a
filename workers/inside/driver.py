"""Does what the worker's first frame asks: runs a pipeline, checks or builds, grades, or echoes."""

from __future__ import annotations

import os
import sys

from . import endings
from .steps import StepFailedError, Trial, render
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
    elif request["type"] == "build":
        from .workshop import work

        work(wire, request)
    elif request["type"] == "probe":
        wire.send(request)
    else:
        raise ValueError(f"a sandbox cannot start with a frame of type {request['type']!r}")


def _run_pipeline(wire: Wire, request: dict[str, Any]) -> None:
    handlers = _load(Trial(wire, request), request)
    wire.send({"type": "ready"})
    while True:
        order = wire.receive()
        try:
            wire.send(handlers[order["type"]](order))
        except StepFailedError as error:
            wire.send({"type": "done", "failure": {"category": error.category, "cause": str(error)[:1000]}})


def _load(trial: Trial, request: dict[str, Any]) -> dict[str, Callable[[Any], dict[str, Any]]]:
    """All that the steps need, before the trial's clock starts."""
    handlers: dict[str, Callable[[Any], dict[str, Any]]] = {"render": lambda order: render(trial, order)}
    if request["jinja"]:
        from .templates import load_jinja

        load_jinja()
    if request["code"]:
        from .code_step import CodeSteps

        handlers["code"] = CodeSteps(trial).run
    if request["agent"]:
        from .agent import Agent

        agent = Agent(trial)
        handlers.update(agent=agent.run, tool=agent.lend_tool)
    if request["program"]:
        from .program import run_program

        handlers["program"] = lambda order: run_program(trial, order)
    return handlers
