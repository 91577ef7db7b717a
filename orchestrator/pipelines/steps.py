"""A pipeline as it is stored and run, with the files that it names already read in."""

from itertools import takewhile
from typing import Literal

from pydantic import Field, JsonValue

from orchestrator.shapes import Input, Value

CUSTOMER = "customer"
DEFAULT = "default"
JUDGE = "judge"
EMBEDDINGS = "embeddings"
GRADING_STEPS = frozenset({JUDGE, EMBEDDINGS})
RESERVED_NAMES = GRADING_STEPS | {CUSTOMER, DEFAULT}


Kind = Literal["prompt", "agent", "code", "checks"]
OnFail = Literal["report", "blank", "reject"]


class Checks(Input):
    """A field is named by its keys joined with dots. A list on the way stands for each of its items."""

    required: tuple[str, ...] = ()
    allowed: dict[str, tuple[JsonValue, ...]] = Field(default_factory=dict)
    quotes: bool | tuple[str, ...] = False
    """True checks each field that has a place for a quote. Fields that are listed must have one."""


class Step(Value):
    name: str
    kind: Kind = "prompt"
    when: str | None = None
    system: str | None = None
    """For an agent, this takes the place of the environment's policy."""
    prompt: str | None = None
    """With none, the input is sent as it is."""
    attachments: bool = True
    output_schema: dict[str, JsonValue] | None = None
    code: str | None = None
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    checks: Checks | None = None
    of: str | None = None
    """The step whose output this one gets as `output`."""
    on_fail: OnFail = "report"

    @property
    def calls_a_model(self) -> bool:
        return self.kind in ("prompt", "agent")


class Pipeline(Value):
    steps: tuple[Step, ...]
    output: str | None = None
    """The step that gives the pipeline's output, if its author named one."""
    image: str | None = None

    @property
    def model_steps(self) -> list[str]:
        """The steps for which a job names a model."""
        return [step.name for step in self.steps if step.calls_a_model]

    @property
    def has_agent(self) -> bool:
        return any(step.kind == "agent" for step in self.steps)

    @property
    def has_code(self) -> bool:
        return any(step.kind == "code" for step in self.steps)

    def most_calls(self, step_cap: int) -> int:
        """The most calls that one trial can make for this pipeline, the customer's aside."""
        return step_cap if self.has_agent else min(step_cap, len(self.model_steps))

    def inheritable_steps(self) -> list[str]:
        """Any prefix of these can be taken from another trial of the same case.

        They end before the first agent, whose turns and changes to the state are no part of its output.
        """
        return [step.name for step in takewhile(lambda step: step.kind != "agent", self.steps)]


def default_pipeline(*, agent: bool) -> Pipeline:
    return Pipeline(steps=(Step(name="agent", kind="agent") if agent else Step(name="answer"),))
