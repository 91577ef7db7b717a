"""Runs the code that a model wrote for a build: examines a world, tries a tool, or searches for a repair."""

from __future__ import annotations

import hashlib
import json
import linecache
import marshal
import os
import signal
import sys
from typing import TYPE_CHECKING, Any

from .arguments import complaint_about
from .catalogue import find_tools
from .edits import apply
from .endings import FAULT, BrokenError, exit_if_exhausted
from .environment import (
    FOLDER,
    HEALTH,
    MODULES,
    Environment,
    LoadError,
    blame,
    function_of,
    guarded_import,
    import_tools,
    read_state,
    read_text,
)
from .health import Health
from .search import Search, pack
from .state import compare
from .values import plain

if TYPE_CHECKING:
    from collections.abc import Callable

    from .search import Call
    from .wire import Wire

CHOOSERS = "_allowed"
"""The module that says which calls the policy permits."""
CPU_SECONDS = 2
"""For one call. Unlike time on the clock, this does not run out because the machine is busy."""
_MOST_ALLOWED = 50


def work(wire: Wire, order: dict[str, Any]) -> None:
    wire.send({"type": "ready"})
    try:
        workshop = _Workshop(wire, order["choosers"])
        done = workshop.try_tool(order["tool"]) if order["tool"] else workshop.examine(order)
    except LoadError as error:
        raise BrokenError(_described(error)) from None
    wire.send({"type": "worked", **done})


class _Copy(Environment):
    """A state that is thrown away, so nothing written to it has to be undone."""

    def __init__(self, data: dict[str, Any]) -> None:
        self._data = data

    def look(self, function: Callable[[Any], object]) -> object:
        return function(self._data)


class _Workshop:
    def __init__(self, wire: Wire, choosers: dict[str, str]) -> None:
        """`choosers` names, by tool, the function that lists its allowed calls."""
        self._wire = wire
        self._running = ""
        self._bugs: dict[str, tuple[str, bytes]] = {}
        signal.signal(signal.SIGPROF, self._give_up)
        self._tools: dict[str, tuple[str, Any, dict[str, Any]]] = {}
        self._timed("loading the code", self._load)
        self._choosers = {
            name: getattr(sys.modules[CHOOSERS], function) for name, function in choosers.items()
        }

    def _load(self) -> None:
        sys.modules[HEALTH] = None  # type: ignore[assignment]
        guarded_import("shared", lambda: __import__("shared"))
        guarded_import(CHOOSERS, lambda: __import__(CHOOSERS))
        self._health = Health()
        for party, stem in MODULES.items():
            if read_text(f"{stem}.py") is not None:
                module = import_tools(party)
                listed, problems = find_tools(module)
                if problems:
                    complaints = (f"{one.problem['field']}: {one.problem['message']}" for one in problems)
                    raise BrokenError(f"it does not match its declared inputs: {'; '.join(complaints)}")
                for tool in listed:
                    self._tools[tool["name"]] = party, function_of(module, tool), tool["parameters"]

    def examine(self, order: dict[str, Any]) -> dict[str, Any]:
        start = _set_up(order["setup"])
        failing = self.failing(start)
        if not (failing and order["search"]):
            return {"failing": failing}
        for name, examples in sorted(order["examples"].items()):
            for arguments in examples:
                self._call(start, name, arguments)
        search = Search(self, start, order["among"])
        repair = search.repair()
        bugs = [
            {"tool": name, "problem": problem, "setup": _changes_to(state)}
            for name, (problem, state) in self._bugs.items()
        ]
        skippable = search.skippable(repair) if repair and order["among"] is None else []
        return {"failing": failing, "repair": repair, "skippable": skippable, "bugs": bugs}

    def try_tool(self, tool: dict[str, Any]) -> dict[str, Any]:
        runs = []
        for setup in tool["setups"]:
            state = _set_up(setup)
            for arguments in tool["examples"] + [call["arguments"] for call in self.allowed(state)]:
                result, after = self._call(state, tool["name"], arguments)
                both = json.dumps([result, marshal.loads(after)]).encode()
                run = {"call": _written(tool["name"], arguments), "digest": hashlib.sha256(both).hexdigest()}
                runs.append({**run, "refused": result is None})
        for problem, state in self._bugs.values():
            changes = json.dumps(_changes_to(state), ensure_ascii=False)
            raise BrokenError(
                problem if changes == "[]" else f"{problem}, after the changes {changes[:1000]}"
            )
        return {"runs": runs}

    def failing(self, state: bytes) -> list[str]:
        failing: list[str] = self._timed("a health check", self._health.failing, _Copy(marshal.loads(state)))
        return failing

    def allowed(self, state: bytes) -> list[Call]:
        calls: list[Call] = []
        data = marshal.loads(state)
        for name, choose in self._choosers.items():
            running = f"`allowed` of {name}"
            try:
                listed = plain(self._timed(running, choose, data))
            except Exception as error:
                self._note_bug(name, state, _raised(running, error))
                continue
            if not isinstance(listed, list) or not all(isinstance(one, dict) for one in listed):
                self._note_bug(name, state, f"{running} must return a list of argument objects")
            elif len(listed) > _MOST_ALLOWED:
                self._note_bug(name, state, f"{running} lists more than {_MOST_ALLOWED} calls")
            else:
                calls += [{"name": name, "arguments": one, "by": self._tools[name][0]} for one in listed]
        if pack(data) != state:
            raise BrokenError("`allowed` must not change the state")
        return calls

    def after(self, state: bytes, call: Call) -> bytes:
        return self._call(state, call["name"], call["arguments"])[1]

    def _call(self, state: bytes, name: str, arguments: dict[str, Any]) -> tuple[str | None, bytes]:
        """The result, or None for a refusal, and the state after it."""
        _, function, schema = self._tools[name]
        running = _written(name, arguments)
        if complaint := complaint_about(arguments, schema):
            self._note_bug(name, state, f"{running} does not fit the declared inputs: {complaint}")
            return None, state
        data = marshal.loads(state)
        try:
            returned = self._timed(running, lambda: function(data, **plain(arguments)))
        except BaseException as error:
            if type(error) is not ValueError and not _is_own(error):
                self._note_bug(name, state, _raised(running, error))
            return None, state
        try:
            result, after = json.dumps(returned, allow_nan=False), self._packed(data, state)
        except (TypeError, ValueError, RecursionError) as error:
            self._note_bug(name, state, f"{running} returned or stored what is not JSON: {error}")
            return None, state
        # An agent that merely looked would fail for the damage.
        if after != state and name not in self._choosers:
            problem = "changed the state, which a tool whose `allowed` is null must never do"
            self._note_bug(name, state, f"{running} {problem}")
        return result, after

    @staticmethod
    def _packed(data: dict[str, Any], before: bytes) -> bytes:
        """Raises ValueError for what is not JSON. Most calls change nothing, and are spared the copy."""
        try:
            if pack(data) == before:
                return before
        except ValueError:
            pass
        return pack(plain(data))

    def _note_bug(self, tool: str, state: bytes, problem: str) -> None:
        self._bugs.setdefault(tool, (problem, state))

    def _timed(self, running: str, function: Callable[..., Any], *arguments: Any) -> Any:
        self._running = running
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        try:
            return function(*arguments)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def _give_up(self, *_: object) -> None:
        """Not by an exception, which the code that loops might catch."""
        self._wire.send({"type": "broken", "cause": f"{self._running} did not finish in {CPU_SECONDS} s"})
        os._exit(FAULT)


def _raised(running: str, error: BaseException) -> str:
    exit_if_exhausted(error)
    return f"{running} raised {_described(blame(error, 'tools'))}"


def _changes_to(state: bytes) -> list[dict[str, Any]]:
    changes: list[dict[str, Any]] = []
    compare(read_state(), marshal.loads(state), (), changes)
    return changes


def _is_own(error: BaseException) -> bool:
    """A refusal of a kind that the environment defines."""
    return isinstance(error, ValueError) and type(error).__module__ == "shared"


def _set_up(setup: list[dict[str, Any]]) -> bytes:
    state = read_state()
    try:
        apply(state, setup)
    except ValueError as error:
        raise BrokenError(f"a setup cannot be applied: {error}") from None
    return pack(state)


def _written(name: str, arguments: dict[str, Any]) -> str:
    return f"{name}({json.dumps(arguments, ensure_ascii=False)[:200]})"


def _described(error: LoadError) -> str:
    """With the line itself, since its number is that of a file which the model has not seen."""
    problem: dict[str, Any] = error.problem
    name = problem["file"].removeprefix("environment/")
    line = linecache.getline(f"{FOLDER}/{name}", problem["line"] or 0).strip()[:200]
    # A build has no packages, so the advice to list some would mislead.
    message = problem["message"].partition(" (beyond the standard library")[0]
    return f"{message} ({name}{f', at `{line}`' if line else ''})"
