"""What passes through a sandbox's door."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from orchestrator.calls.messages import Message, Request, Tool
from orchestrator.shapes import Value
from orchestrator.trials.record import Turn


class RunPipeline(Value):
    """The worker's first frame in a trial. It holds no expected value and no customer's story.

    The worker then starts each step with a frame of its own, so it always knows which one is running.
    """

    type: Literal["run"] = "run"
    input: JsonValue = None
    jinja: bool = False
    code: bool = False
    agent: bool = False
    tools: tuple[Tool, ...] = ()
    ends_conversation: tuple[str, ...] = ()


class Render(Value):
    """Answered with `Rendered`, or with a `Done` that has a failure."""

    type: Literal["render"] = "render"
    when: str | None
    system: str | None
    prompt: str | None
    names: dict[str, JsonValue]
    """What a template can use besides the input."""


class RunCode(Value):
    type: Literal["code"] = "code"
    function: str
    arguments: dict[str, JsonValue]
    names: dict[str, JsonValue]


class RunAgent(Value):
    type: Literal["agent"] = "agent"
    system: str | None
    messages: tuple[Message, ...]
    has_customer: bool
    customer_opens: bool


class Ready(Value):
    """The environment is loaded, and the trial's clock starts."""

    type: Literal["ready"]


class Rendered(Value):
    type: Literal["rendered"]
    skipped: bool = False
    system: str | None = None
    prompt: str | None = None


class CallModel(Value):
    """Answered with a `Reply`."""

    type: Literal["call"]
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


class Mishap(Value):
    category: Literal["crashed", "rejected"]
    cause: str


class Done(Value):
    """The step has ended."""

    type: Literal["done"]
    output: JsonValue = None
    failure: Mishap | None = None


TrialFrame = Annotated[
    Ready | Rendered | CallModel | AskCustomer | Happened | Done, Field(discriminator="type")
]
