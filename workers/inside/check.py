"""Loads an environment once, then carries out lists of actions, each in a fork of that fresh start."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
from pathlib import Path
from typing import Any

from . import endings
from .catalogue import find_tools
from .driver import finish
from .environment import Environment, LoadError, import_tools, read_policy, read_state
from .values import NotJsonError, plain
from .wire import Wire

_FINISHED = 69
"""Not 0, which is what a tool that exits is likely to give."""


def check(wire: Wire) -> None:
    wire.send({"type": "loading"})
    try:
        read_policy()
        module = import_tools()
        data = _checked_state()
        tools, problems = find_tools(module)
    except LoadError as error:
        tools, problems = [], [error]
    wire.send({"type": "loaded", "problems": [each.problem for each in problems], "tools": tools})
    if problems:
        return
    environment = Environment(module, tools, data)
    files = _files()
    while True:
        _in_a_fork(wire, environment, wire.receive()["actions"])
        wire.send({"type": "idle", "clean": _files() == files})


def _checked_state() -> dict[str, Any]:
    data = read_state()
    try:
        for name, table in data.items():
            plain(table, (name,))
    except NotJsonError as error:
        raise LoadError(f"is not JSON: it has {error}", "state.json") from None
    return data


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
