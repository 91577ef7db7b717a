"""What a sandbox finds out about an environment when its test set is pushed."""

from pydantic import JsonValue

from orchestrator.calls.messages import Tool
from orchestrator.errors import Problem
from orchestrator.shapes import Value
from orchestrator.testsets.cases import Action


class Change(Value):
    """One write to the state. In a tool's, the path has only object keys, so a list is written whole."""

    path: tuple[str, ...]
    value: JsonValue = None
    removed: bool = False


class ActionList(Value):
    """Actions for a sandbox to carry out one by one, from a fresh copy of the starting state."""

    setup: tuple[Change, ...] = ()
    actions: tuple[Action, ...] = ()
    examined: bool = False
    """Whether to run the health checks before and after, and keep what each action did."""
    past_refusals: bool = False
    """Whether to go on after an action is refused."""


class HealthCheck(Value):
    name: str
    description: str = ""


class Effect(Value):
    """What one action did."""

    result: str
    """The start of what it returned."""
    changes: tuple[Change, ...] = ()


class Examination(Value):
    failing_before: tuple[str, ...] = ()
    """The health checks that failed after the setup."""
    effects: tuple[Effect, ...] = ()
    failing_after: tuple[str, ...] = ()


class EndState(Value):
    """What a case's expected actions do to the starting state."""

    changes: tuple[Change, ...] = ()
    changed_by: tuple[str, ...] = ()
    """The tool of each action that changed the state, in order."""
    broken: str | None = None
    """Why the actions could not be carried out, if so."""
    examination: Examination | None = None
    """For a list that was examined, and is not broken."""


class EnvironmentCheck(Value):
    problems: tuple[Problem, ...] = ()
    """Why the environment does not load, by file and line."""
    tools: tuple[Tool, ...] = ()
    customer_tools: tuple[Tool, ...] = ()
    health_checks: tuple[HealthCheck, ...] = ()
    start: dict[str, JsonValue] | None = None
    """A database's tables. Only a sandbox opens one."""
    end_states: tuple[EndState, ...] = ()
    """One for each list of actions that was asked about."""
