"""A pipeline as it is stored and run, with the files that it names already read in."""

from typing import Literal

from pydantic import JsonValue

from orchestrator.shapes import Value

CUSTOMER = "customer"
DEFAULT = "default"
JUDGE = "judge"
EMBEDDINGS = "embeddings"
GRADING_STEPS = frozenset({JUDGE, EMBEDDINGS})
RESERVED_NAMES = GRADING_STEPS | {CUSTOMER, DEFAULT}


class Step(Value):
    name: str
    kind: Literal["prompt", "agent"] = "prompt"
    system: str | None = None
    """For an agent, this takes the place of the environment's policy."""
    output_schema: dict[str, JsonValue] | None = None


class Pipeline(Value):
    steps: tuple[Step, ...]

    @property
    def model_steps(self) -> list[str]:
        """The steps for which a job names a model."""
        return [step.name for step in self.steps]

    @property
    def has_agent(self) -> bool:
        return any(step.kind == "agent" for step in self.steps)

    def most_calls(self, step_cap: int) -> int:
        """The most calls that one trial can make for this pipeline, the customer's aside."""
        return step_cap if self.has_agent else min(step_cap, len(self.steps))


def default_pipeline(*, agent: bool) -> Pipeline:
    return Pipeline(steps=(Step(name="agent", kind="agent") if agent else Step(name="answer"),))
