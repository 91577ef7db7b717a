"""What a sandbox finds out about an environment when its test set is pushed."""

from pydantic import JsonValue

from orchestrator.calls.messages import Tool
from orchestrator.errors import Problem
from orchestrator.shapes import Value


class Change(Value):
    """One write to the state. A path is a list of object keys, so a list is always written whole."""

    path: tuple[str, ...]
    value: JsonValue = None
    removed: bool = False


class EndState(Value):
    """What a case's expected actions do to the starting state."""

    changes: tuple[Change, ...] = ()
    changed_by: tuple[str, ...] = ()
    """The tool of each action that changed the state, in order."""
    broken: str | None = None
    """Why the actions could not be carried out, if so."""


class EnvironmentCheck(Value):
    problems: tuple[Problem, ...] = ()
    """Why the environment does not load, by file and line."""
    tools: tuple[Tool, ...] = ()
    start: dict[str, JsonValue] | None = None
    """A database's tables. Only a sandbox opens one."""
    end_states: tuple[EndState, ...] = ()
    """One for each list of actions that was asked about."""
