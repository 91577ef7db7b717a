"""What happened in a trial. It is stored before grading, and is all that a grader sees of the trial."""

from collections.abc import Iterable
from decimal import Decimal
from itertools import takewhile
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from orchestrator.shapes import Usd, Value
from orchestrator.testsets.cases import Party
from orchestrator.testsets.environment import Change


class Speech(Value):
    role: Literal["customer", "agent"]
    text: str
    aside: bool = False
    """Written beside a tool call, so the customer never saw it."""


class ToolUse(Value):
    role: Literal["tool"] = "tool"
    by: Party = Field(default="agent", exclude_if=lambda party: party == "agent")
    name: str
    arguments: JsonValue
    """An object, or the model's text if that was not one."""
    result: str
    refused: bool = False
    changes: tuple[Change, ...] = ()
    bug: str | None = None
    """Where and how the tool's own code is wrong, if that is why it refused."""


Turn = Annotated[Speech | ToolUse, Field(discriminator="role")]


def seen_by_agent(turns: Iterable[Turn]) -> list[Turn]:
    """All but the customer's use of its own tools."""
    return [turn for turn in turns if isinstance(turn, Speech) or turn.by == "agent"]


FailureCategory = Literal[
    "capped", "refused", "context_overflow", "truncated", "invalid_output", "crashed", "rejected"
]


class Failure(Value):
    """Why the pipeline did not get to its end."""

    category: FailureCategory
    cause: str
    cap: Literal["steps", "seconds", "usd"] | None = None
    step: str | None = None


class HostRequest(Value):
    """What a program asked of a host. For HTTPS, that is a whole connection, with the method CONNECT."""

    method: str
    host: str
    port: int
    path: str | None = None
    """Without its query."""
    address: str | None = None
    """The one that was checked and connected to."""
    status: int | None = None
    problem: str | None = None
    """Why it was refused, or cut short."""
    sent_bytes: int = 0
    received_bytes: int = 0


class Trouble(Value):
    """What a host, a provider or the gateway did to a program. A trial that fails after it is an error."""

    category: str
    cause: str
    retry: bool
    """Whether another attempt could fare better."""


class StepRun(Value):
    name: str
    skipped: bool = False
    output: JsonValue = None
    seconds: float = 0
    """Its part of what `caps.seconds` counts."""
    cost_usd: Usd | None = Decimal(0)
    """Of the replies that it used. None when that is not known."""
    calls: int = 0
    """Its part of what `caps.steps` counts."""
    truncated: bool = False
    problems: tuple[str, ...] = ()
    """What a step of checks found, whatever it then did about it."""
    log: str = ""
    """The end of what a program printed."""
    requests: tuple[HostRequest, ...] = ()
    """The first of a program's requests to other hosts. The worker's log has them all."""
    trouble: Trouble | None = Field(default=None, exclude_if=lambda trouble: trouble is None)
    inherited: bool = False
    """Taken from another job's trial, and not run or paid for again."""


class Record(Value):
    turns: tuple[Turn, ...] = ()
    """The end state is the starting state with the changes of these turns applied in order."""
    left: tuple[Change, ...] = ()
    """How the files that a program left behind differ from the starting state. These apply last."""
    output: JsonValue = None
    """The pipeline's output. An agent's is its last reply."""
    output_step: str | None = None
    """The step whose output that is, or would have been."""
    runs: tuple[StepRun, ...] = ()
    """One for each step, in order. Those after a failure count as skipped."""
    failure: Failure | None = None
    truncated: bool = False
    """A reply was cut short at the step's output limit."""
    last_turn: bool = Field(default=False, exclude_if=lambda given: not given)
    """The agent got a turn on the message with which the customer ended the conversation."""
    steps: int = 0
    seconds: float = 0
    calls: tuple[int, ...] = ()
    """The ids of the calls whose replies were used, in order."""

    def writes(self) -> list[ToolUse]:
        """The calls of either party that changed the state."""
        return [turn for turn in self.turns if isinstance(turn, ToolUse) and turn.changes]

    def changes(self) -> tuple[Change, ...]:
        """From the case's starting state to its end state."""
        return (*(change for use in self.writes() for change in use.changes), *self.left)

    def completed_runs(self) -> tuple[StepRun, ...]:
        """Those before the failure, if there was one. No others can be inherited."""
        failed = self.failure.step if self.failure else None
        return tuple(takewhile(lambda run: run.name != failed, self.runs))
