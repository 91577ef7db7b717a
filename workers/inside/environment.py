# ruff: noqa: PTH123 (importing pathlib would slow every trial)
"""A working copy of a business system: its state, and the tools that change it.

BrokenError
    LoadError    a file of the environment is wrong; says which, and on what line
"""

from __future__ import annotations

import builtins
import gc
import json
import marshal
import os
import sys

from .arguments import complaint_about
from .endings import BrokenError, exit_if_exhausted
from .state import State
from .supervisor import NOW_VARIABLE
from .values import plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    from .database_state import DatabaseState

FOLDER = "/bundle/environment"
PACKED_STATE = "state.marshal"
"""Beside the folder, a quicker copy of state.json."""
DATABASE, SCRIPT = "state.sqlite", "state.sql"
MODULES = {"agent": "tools", "customer": "customer_tools"}
"""Where each party's tools are."""
HEALTH = "health"


class LoadError(BrokenError):
    def __init__(self, message: str, name: str, line: int | None = None, field: str | None = None) -> None:
        self.problem = {
            "message": message[:1000],
            "file": f"environment/{name}",
            "line": line,
            "field": field,
        }
        super().__init__(f"environment/{name}{f':{line}' if line else ''}: {message}")


class Outcome:
    def __init__(self, result: str, changes: list[dict[str, Any]], *, refused: bool = False) -> None:
        self.result = result
        self.changes = changes
        self.refused = refused
        self.bug: str | None = None

    @classmethod
    def refusal(cls, reason: str) -> Outcome:
        return cls(f"Error: {reason}", [], refused=True)


class Environment:
    def __init__(self, tools: dict[str, list[dict[str, Any]]], state: State | DatabaseState) -> None:
        """`tools` is by party, and their modules have been imported."""
        self._tools = {
            (party, tool["name"]): (function_of(sys.modules[MODULES[party]], tool), tool["parameters"])
            for party, listed in tools.items()
            for tool in listed
        }
        self._state = state
        self._given: list[dict[str, Any]] = []

    @classmethod
    def load(cls, tools: dict[str, list[dict[str, Any]]], setup: list[dict[str, Any]]) -> Environment:
        if not [import_tools(party) for party, listed in tools.items() if listed]:
            return cls({}, State({}))
        environment = cls(tools, open_database() or State(read_state()))
        environment.set_up(setup)
        return environment

    def set_up(self, changes: list[dict[str, Any]]) -> None:
        try:
            if changes:
                self._state.set_up(changes)
        except ValueError as error:
            raise BrokenError(str(error)) from None

    def look(self, function: Callable[[Any], object]) -> object:
        """What a function makes of the state. Whatever it writes is undone."""
        process = os.getpid()
        try:
            return function(self._state.data)
        finally:
            _after_foreign_code(process)
            self._state.roll_back()

    def call(self, name: str, arguments: dict[str, Any], by: str = "agent") -> Outcome:
        if (by, name) not in self._tools:
            return Outcome.refusal(f"unknown tool {name}")
        function, schema = self._tools[by, name]
        if complaint := complaint_about(arguments, schema):
            return Outcome.refusal(complaint)
        self._given.append(arguments)
        process = os.getpid()
        try:
            try:
                returned = function(self._state.data, **plain(arguments))
            finally:
                _after_foreign_code(process)
            self._state.finish_call()
        except Exception as error:
            exit_if_exhausted(error)
            self._state.roll_back()
            outcome = Outcome.refusal(str(error))
            if self._is_bug(error, arguments, schema):
                outcome.bug = str(blame(error, MODULES[by]))[:1000]
            return outcome
        except BaseException as error:
            raise BrokenError(f"the tool {name} exited with {error!r}") from None
        result = _as_text(name, returned)
        try:
            return Outcome(result, self._state.commit())
        except ValueError as error:
            raise BrokenError(f"the tool {name} left what is not JSON in the state: {error}") from None

    def _is_bug(self, error: Exception, arguments: dict[str, Any], schema: dict[str, Any]) -> bool:
        # Most refusals are of this type, and need not pay for the import.
        if type(error) is ValueError:
            return False
        from .tool_errors import Call, is_bug

        return is_bug(error, Call(arguments, schema, self._given), self._state.data, FOLDER)


def function_of(module: ModuleType, tool: dict[str, Any]) -> Any:
    """If an argument is named like its first parameter, that becomes positional-only, to free the name."""
    function = layer = getattr(module, tool["name"])
    while layer is not None:
        code = getattr(layer, "__code__", None)
        takes_state = code and code.co_argcount and not code.co_posonlyargcount
        if code and takes_state and code.co_varnames[0] in tool["parameters"].get("properties", ()):
            layer.__code__ = code.replace(co_posonlyargcount=1)
        layer = getattr(layer, "__wrapped__", None)
    return function


def read_text(name: str) -> str | None:
    try:
        with open(f"{FOLDER}/{name}", "rb") as file:
            return file.read().decode().removeprefix("\ufeff")
    except FileNotFoundError:
        return None
    except UnicodeDecodeError as error:
        raise LoadError("is not UTF-8 text", name, error.object.count(b"\n", 0, error.start) + 1) from None


def read_json(name: str, default: object) -> Any:
    text = read_text(name)
    try:
        return default if text is None else json.loads(text)
    except json.JSONDecodeError as error:
        raise LoadError(f"is not JSON: {error.msg}", name, error.lineno) from None
    except (ValueError, RecursionError) as error:
        raise LoadError(f"is not JSON: {error}", name) from None


def read_policy() -> str | None:
    return with_time(read_text("policy.md"))


def with_time(system: str | None) -> str | None:
    """An agent's system prompt, with the time that the test set states."""
    if not (now := os.environ.get(NOW_VARIABLE)):
        return system
    return "\n\n".join(filter(None, [system and system.rstrip(), f"The current time is {now}."]))


def open_database(now: str | None = None) -> DatabaseState | None:
    """None when the state is in JSON. `now` is for a test set that states no time."""
    name = next((name for name in (DATABASE, SCRIPT) if os.access(f"{FOLDER}/{name}", os.F_OK)), None)
    if name is None:
        return None
    from .database_state import DatabaseState
    from .databases import DatabaseError

    path = f"{FOLDER}/{name}" if name == DATABASE else None
    try:
        return DatabaseState(path, read_text(SCRIPT), os.environ.get(NOW_VARIABLE, now))
    except DatabaseError as error:
        raise LoadError(str(error), name, getattr(error, "line", None)) from None


def read_state() -> dict[str, Any]:
    # The collector would walk the growing state again and again, and find nothing.
    gc.disable()
    try:
        with open(f"{FOLDER}/../{PACKED_STATE}", "rb") as file:
            data = marshal.loads(file.read())
    except FileNotFoundError:
        data = read_json("state.json", {})
    gc.freeze()
    gc.enable()
    if not isinstance(data, dict):
        raise LoadError("must hold a JSON object", "state.json")
    return data


def import_tools(party: str) -> ModuleType:
    return guarded_import(MODULES[party], lambda: __import__(MODULES[party]))


def guarded_import(name: str, load: Callable[[], ModuleType]) -> ModuleType:
    if FOLDER not in sys.path:
        sys.path.insert(0, FOLDER)
        # The site module would have given these. Without them, exit() would pass for a refusal.
        vars(builtins).update(exit=sys.exit, quit=sys.exit)
        if now := os.environ.get(NOW_VARIABLE):
            from . import clock

            clock.stop(now)
    process = os.getpid()
    try:
        return load()
    except BaseException as error:
        exit_if_exhausted(error)
        raise blame(error, name) from None
    finally:
        _after_foreign_code(process)


def blame(error: BaseException, module: str) -> LoadError:
    """Blame the innermost line that the environment's author wrote."""
    file, line, message = f"{FOLDER}/{module}.py", None, str(error)
    trace = error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename.startswith(FOLDER):
            file, line = trace.tb_frame.f_code.co_filename, trace.tb_lineno
        trace = trace.tb_next
    if isinstance(error, SyntaxError) and error.filename and error.filename.startswith(FOLDER):
        file, line, message = error.filename, error.lineno, error.msg
    if isinstance(error, ModuleNotFoundError):
        if error.name == "tools":
            return LoadError("is missing: an environment needs tools", "tools.py")
        if error.name == HEALTH:
            message = "health.py holds the answers, so nothing can import it; move what is shared"
        else:
            message += " (beyond the standard library, list packages in environment/requirements.txt)"
    return LoadError(f"{type(error).__name__}: {message}", file.removeprefix(f"{FOLDER}/"), line)


def _after_foreign_code(process: int) -> None:
    """Get its prints into the log, and keep a process that it forked from speaking at the door."""
    try:  # noqa: SIM105 (importing contextlib would slow every trial)
        sys.stdout.flush()
    except (AttributeError, OSError, ValueError):
        pass
    if os.getpid() != process:
        os._exit(0)


def _as_text(name: str, returned: object) -> str:
    if isinstance(returned, str):
        return returned
    try:
        return json.dumps(returned, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise BrokenError(f"the tool {name} returned neither text nor JSON: {error}") from None
