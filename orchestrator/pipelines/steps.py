"""A pipeline as it is stored and run, with the files that it names already read in."""

from typing import Literal

from pydantic import JsonValue

from orchestrator.shapes import Value

CUSTOMER = "customer"
DEFAULT = "default"
RESERVED_NAMES = frozenset({CUSTOMER, DEFAULT, "judge"})


class Step(Value):
    name: str
    kind: Literal["prompt", "agent"] = "prompt"
    system: str | None = None
    """For an agent, this takes the place of the environment's policy."""
    output_schema: dict[str, JsonValue] | None = None


class Pipeline(Value):
    steps: tuple[Step, ...]


def default_pipeline(*, has_environment: bool) -> Pipeline:
    return Pipeline(steps=(Step(name="agent", kind="agent") if has_environment else Step(name="answer"),))
