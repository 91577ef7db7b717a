"""What passes through a sandbox's door."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from orchestrator.calls.messages import Request, Tool
from orchestrator.pipelines.steps import Pipeline
from orchestrator.shapes import Value
from orchestrator.trials.record import Failure, Turn


class RunPipeline(Value):
    """The worker's first frame in a trial. It holds no expected value and no customer's story."""

    type: Literal["run"] = "run"
    pipeline: Pipeline
    input: JsonValue
    has_customer: bool
    tools: tuple[Tool, ...]
    ends_conversation: tuple[str, ...]


class Ready(Value):
    """The environment is loaded, and the trial's clock starts."""

    type: Literal["ready"]


class CallModel(Value):
    """Answered with a `Reply`."""

    type: Literal["call"]
    step: str
    request: Request


class AskCustomer(Value):
    """Answered with a `CustomerTurn`."""

    type: Literal["customer"]
    said: str | None
    """The agent's reply, or None to have the customer open the conversation."""


class CustomerTurn(Value):
    text: str
    ended: bool


class Happened(Value):
    """A turn for the record. Not answered."""

    type: Literal["turn"]
    turn: Turn


class Done(Value):
    type: Literal["done"]
    output: JsonValue = None
    failure: Failure | None = None


TrialFrame = Annotated[Ready | CallModel | AskCustomer | Happened | Done, Field(discriminator="type")]
