"""The cases of a test set and its `test-set.yaml`, as their authors write them."""

from typing import Literal

from pydantic import JsonValue

from orchestrator.shapes import Input, Name


class Action(Input):
    name: str
    arguments: dict[str, JsonValue] = {}


class Rules(Input):
    """Grading rules that hold for one case, or under `grading` for all. Paths are JSON Pointers."""

    unchanged: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    unordered: tuple[str, ...] = ()
    required_calls: tuple[Action, ...] = ()
    forbidden_calls: tuple[Action, ...] = ()


class Expected(Rules):
    answer: JsonValue = None
    actions: tuple[Action, ...] | None = None
    changes: dict[str, JsonValue] | None = None
    removed: tuple[str, ...] | None = None
    reply_contains: tuple[str, ...] = ()
    handoff: bool | None = None


class Case(Input):
    id: str
    input: JsonValue = None
    customer: str | None = None
    expected: Expected
    tags: tuple[str, ...] = ()
    origin: Literal["real", "synthetic"] = "real"
    holdout: bool = False
    metadata: dict[str, JsonValue] = {}


class EnvironmentSettings(Input):
    ends_conversation: tuple[str, ...] = ()
    handoffs: tuple[str, ...] | None = None
    """The tools that hand over to a person. Left out, those that end the conversation."""


class Manifest(Input):
    name: Name | None = None
    description: str = ""
    environment: EnvironmentSettings = EnvironmentSettings()
    grading: Rules = Rules()
