"""Loads an environment once, then carries out lists of actions, each in a fork of that fresh start."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import endings
from .catalogue import find_tools
from .driver import finish
from .environment import (
    DATABASE,
    FOLDER,
    SCRIPT,
    Environment,
    LoadError,
    import_tools,
    open_database,
    read_policy,
    read_state,
    read_text,
)
from .state import State
from .values import NotJsonError, plain
from .wire import MAX_FRAME_BYTES, Wire

if TYPE_CHECKING:
    from .database_state import DatabaseState

_FINISHED = 69
"""Not 0, which is what a tool that exits is likely to give."""
_MOST_BYTES = MAX_FRAME_BYTES - (2 << 20)
_ANOTHER_TIME = "2001-02-03T04:05:06+00:00"


def check(wire: Wire) -> None:
    wire.send({"type": "loading"})
    start = None
    try:
        read_policy()
        module = None if _is_only_a_state() else import_tools()
        if database := open_database():
            start = _checked_tables(database)
        state = database or State(_checked_state())
        tools, problems = find_tools(module) if module else ([], [])
    except LoadError as error:
        tools, problems = [], [error]
    found = [each.problem for each in problems]
    wire.send({"type": "loaded", "problems": found, "tools": tools, "start": start})
    if problems:
        return
    environment = Environment(module, tools, state)
    files = _files()
    while True:
        _in_a_fork(wire, environment, wire.receive()["actions"])
        wire.send({"type": "idle", "clean": _files() == files})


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


def _in_a_fork(wire: Wire, environment: Environment, actions: list[dict[str, Any]]) -> None:
    child = os.fork()
    if child == 0:
        os.setsid()
        finish(wire, functools.partial(_act, wire, environment, actions), _FINISHED)
    _, status = os.waitpid(child, 0)
    if os.waitstatus_to_exitcode(status) != _FINISHED:
        os._exit(endings.of_child(status))
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child, signal.SIGKILL)


def _act(wire: Wire, environment: Environment, actions: list[dict[str, Any]]) -> None:
    changes, changed_by = [], []
    for action in actions:
        wire.send({"type": "acting"})
        outcome = environment.call(action["name"], action["arguments"])
        if outcome.refused:
            cause = outcome.bug or outcome.result.removeprefix("Error: ")
            wire.send({"type": "acted", "end_state": {"broken": cause}})
            return
        if outcome.changes:
            changes += outcome.changes
            changed_by.append(action["name"])
    wire.send({"type": "acted", "end_state": {"changes": changes, "changed_by": changed_by}})


def _files() -> dict[Path, int]:
    return {path: path.lstat().st_ctime_ns for path in Path("/tmp").rglob("*")}
