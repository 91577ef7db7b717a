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


Kind = Literal["prompt", "agent", "code", "checks", "program", "http"]
OnFail = Literal["report", "blank", "reject"]


class Checks(Input):
    """A field is named by its keys joined with dots. A list on the way stands for each of its items."""

    required: tuple[str, ...] = ()
    allowed: dict[str, tuple[JsonValue, ...]] = Field(default_factory=dict)
    quotes: bool | tuple[str, ...] = False
    """True checks each field that has a place for a quote. Fields that are listed must have one."""


class Program(Value):
    """A team's own program: a command, or a Python function that is called once for each customer turn."""

    command: tuple[str, ...] = ()
    entrypoint: str | None = None
    env: dict[str, str] = Field(default_factory=dict)
    steps: tuple[str, ...] = ()
    """Those that it can mark a call with. A call with no mark belongs to the program's own step."""
    models: dict[str, str] = Field(default_factory=dict)
    """The step that each model name in its code stands for."""
    own_tools: bool = False
    """It is offered none of the environment's."""
    database: str | None = None
    """The SQLite file that it starts with the test set's state in, and whose tables are its end state."""
    leaves: tuple[str, ...] = ()
    """The files that are its end state, each under its own name."""

    @property
    def keeps_state(self) -> bool:
        return self.database is not None or bool(self.leaves)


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
    program: Program | None = None
    http: str | None = None
    """The name of a deployed service, among the operator's targets."""
    of: str | None = None
    """The step whose output this one gets as `output`."""
    on_fail: OnFail = "report"

    @property
    def calls_a_model(self) -> bool:
        """A deployed service counts as one: it has a place in the job's models, as `target/NAME`."""
        return self.kind in ("prompt", "agent", "program", "http")

    @property
    def converses(self) -> bool:
        """Whether it can use tools and talk to the customer."""
        return self.kind in ("agent", "program", "http")

    @property
    def model_steps(self) -> list[str]:
        return [self.name, *(self.program.steps if self.program else ())] if self.calls_a_model else []


class Pipeline(Value):
    steps: tuple[Step, ...]
    output: str | None = None
    """The step that gives the pipeline's output, if its author named one."""
    image: str | None = None

    @property
    def model_steps(self) -> list[str]:
        """The steps for which a job names a model."""
        return [name for step in self.steps for name in step.model_steps]

    @property
    def has_agent(self) -> bool:
        return any(step.converses for step in self.steps)

    @property
    def has_code(self) -> bool:
        return any(step.kind in ("code", "program") for step in self.steps)

    def has(self, kind: Kind) -> bool:
        return any(step.kind == kind for step in self.steps)

    def position_of(self, model_step: str) -> int:
        """A step within a program is where the program is."""
        return next(at for at, step in enumerate(self.steps) if model_step in step.model_steps)

    def most_calls(self, step_cap: int) -> int:
        """The most calls that one trial can make for this pipeline, the customer's aside."""
        return step_cap if self.has_agent else min(step_cap, len(self.model_steps))

    def inheritable_steps(self) -> list[str]:
        """Any prefix of these can be taken from another trial of the same case.

        They end before the first step that converses, whose turns and changes are no part of its output.
        """
        return [step.name for step in takewhile(lambda step: not step.converses, self.steps)]


def default_pipeline(*, agent: bool) -> Pipeline:
    return Pipeline(steps=(Step(name="agent", kind="agent") if agent else Step(name="answer"),))
