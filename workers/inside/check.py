"""Loads an environment once, then carries out lists of actions, each in a fork of that fresh start."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import endings
from .catalogue import find_tools
from .driver import finish
from .environment import (
    DATABASE,
    FOLDER,
    HEALTH,
    MODULES,
    SCRIPT,
    Environment,
    LoadError,
    import_tools,
    open_database,
    read_policy,
    read_state,
    read_text,
)
from .health import Health
from .state import State
from .values import NotJsonError, plain
from .wire import MAX_FRAME_BYTES, Wire

if TYPE_CHECKING:
    from collections.abc import Callable

    from .database_state import DatabaseState

PROGRAMS = Path("/bundle/programs.json")
"""With this file, what is to be checked is a pipeline's programs and not an environment."""
_FINISHED = 69
"""Not 0, which is what a tool that exits is likely to give."""
_MOST_BYTES = MAX_FRAME_BYTES - (2 << 20)
_RESULT_CHARACTERS = 500
_ANOTHER_TIME = "2001-02-03T04:05:06+00:00"


def check(wire: Wire) -> None:
    wire.send({"type": "loading"})
    if PROGRAMS.exists():
        from .import_check import import_problems

        wire.send({"type": "loaded", "found": {"problems": import_problems(wire, PROGRAMS)}})
        return
    start = None
    tools: dict[str, list[dict[str, Any]]] = {}
    problems: list[LoadError] = []
    try:
        read_policy()
        if read_text(f"{HEALTH}.py") is not None:
            # As in a trial, which has no such file.
            sys.modules[HEALTH] = None  # type: ignore[assignment]
        modules = {party: import_tools(party) for party in _parties()}
        health = Health()
        if database := open_database():
            start = _checked_tables(database)
        state = database or State(_checked_state())
        for party, module in modules.items():
            tools[party], found = find_tools(module)
            problems += found
    except LoadError as error:
        problems.append(error)
    if problems:
        wire.send({"type": "loaded", "found": {"problems": [each.problem for each in problems]}})
        return
    listed = {"tools": tools.get("agent", []), "customer_tools": tools.get("customer", [])}
    wire.send({"type": "loaded", "found": {**listed, "health_checks": health.checks, "start": start}})
    environment = Environment(tools, state)
    files = _files()
    while True:
        _in_a_fork(wire, functools.partial(_act, wire, environment, health, wire.receive()))
        wire.send({"type": "idle", "clean": _files() == files})


def _parties() -> list[str]:
    has_own = read_text(f"{MODULES['customer']}.py") is not None
    return ([] if _is_only_a_state() else ["agent"]) + (["customer"] if has_own else [])


def _is_only_a_state() -> bool:
    """A test set may have such an environment if the agent has tools of its own."""
    names = {path.name for path in Path(FOLDER).iterdir()}
    return "tools.py" not in names and not names.isdisjoint(("state.json", DATABASE, SCRIPT))


def _checked_state() -> dict[str, Any]:
    data = read_state()
    try:
        for name, table in data.items():
            plain(table, (name,))
    except NotJsonError as error:
        raise LoadError(f"is not JSON: it has {error}", "state.json") from None
    return data


def _checked_tables(database: DatabaseState) -> dict[str, Any]:
    name = DATABASE if read_text(SCRIPT) is None else SCRIPT
    try:
        tables = database.tables()
        again = open_database(_ANOTHER_TIME) if name == SCRIPT else None
        if again and again.tables() != tables:
            raise ValueError(
                "gives other rows each time it runs; take nothing from chance, "
                "and state `now` in test-set.yaml if it reads the clock"
            )
    except ValueError as error:
        raise LoadError(str(error), name) from None
    if not tables:
        raise LoadError("has no tables", name)
    if len(json.dumps(tables)) > _MOST_BYTES:
        raise LoadError(f"as JSON, its rows have more than {_MOST_BYTES >> 20} MB", name)
    return tables


def _in_a_fork(wire: Wire, work: Callable[[], None]) -> None:
    child = os.fork()
    if child == 0:
        os.setsid()
        finish(wire, work, _FINISHED)
    _, status = os.waitpid(child, 0)
    if os.waitstatus_to_exitcode(status) != _FINISHED:
        os._exit(endings.of_child(status))
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child, signal.SIGKILL)


def _act(wire: Wire, environment: Environment, health: Health, order: dict[str, Any]) -> None:
    def failing() -> list[str]:
        wire.send({"type": "started"})
        return health.failing(environment)

    if order["setup"]:
        wire.send({"type": "started"})
        environment.set_up(order["setup"])
    before = failing() if order["examined"] else []
    changes, changed_by, effects = [], [], []
    for action in order["actions"]:
        wire.send({"type": "started"})
        outcome = environment.call(action["name"], action["arguments"], action.get("by", "agent"))
        if outcome.refused and not order["past_refusals"]:
            cause = outcome.bug or outcome.result.removeprefix("Error: ")
            wire.send({"type": "acted", "end_state": {"broken": cause}})
            return
        effects.append({"result": outcome.result[:_RESULT_CHARACTERS], "changes": outcome.changes})
        if outcome.changes:
            changes += outcome.changes
            changed_by.append(action["name"])
    end_state: dict[str, Any] = {"changes": changes, "changed_by": changed_by}
    if order["examined"]:
        after = failing() if effects else before
        end_state["examination"] = {"failing_before": before, "effects": effects, "failing_after": after}
    wire.send({"type": "acted", "end_state": end_state})


def _files() -> dict[Path, int]:
    return {path: path.lstat().st_ctime_ns for path in Path("/tmp").rglob("*")}
