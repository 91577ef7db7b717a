"""What passes through a sandbox's door."""

import base64
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, JsonValue, PlainSerializer

from orchestrator.calls.messages import Message, Request, Tool
from orchestrator.shapes import Value
from orchestrator.testsets.environment import Change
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
    program: bool = False
    tools: tuple[Tool, ...] = ()
    customer_tools: tuple[Tool, ...] = ()
    setup: tuple[Change, ...] = ()
    """Only for the sandbox that holds the environment."""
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


class UseTool(Value):
    """A program's call to one of the environment's tools. Answered with `Happened`."""

    type: Literal["tool"] = "tool"
    name: str
    arguments: str


class RunProgram(Value):
    """Answered with any number of `Knock` and `Printed`, and then `Exited`."""

    type: Literal["program"] = "program"
    command: tuple[str, ...]
    entrypoint: str | None
    env: dict[str, str] = Field(default_factory=dict)
    has_customer: bool
    has_tools: bool
    files: dict[str, str]
    """Put there before it starts: Base64 by path, from the folder that it starts in."""
    context: dict[str, JsonValue]
    database: str | None
    script: str | None
    """The SQL that makes the database."""
    leaves: tuple[str, ...]
    certificates: str | None = None
    """Whom to trust, as PEM. Given only if the port is also its proxy to some allowed host."""


class Knock(Value):
    """An HTTP request to the loopback port. Answered on its stream with a `Response`."""

    type: Literal["http"]
    method: str
    path: str
    headers: dict[str, str]
    body: str = Field(pattern=r"^[\x00-\xff]*$")
    """A character for each byte."""


class Response(Value):
    type: Literal["response"] = "response"
    status: int
    content_type: str
    body: str
    """A character for each byte."""


def _from_base64(data: object) -> object:
    return base64.b64decode(data, validate=True) if isinstance(data, str) else data


class Flow(Value):
    """Bytes to or from an allowed host, on the stream of the `Knock` that asked for it.

    From a sandbox, `end` on any request's stream says that the program no longer waits for the answer.
    """

    type: Literal["flow"] = "flow"
    data: Annotated[
        bytes, BeforeValidator(_from_base64), PlainSerializer(lambda data: base64.b64encode(data).decode())
    ] = b""
    end: bool = False


class Printed(Value):
    type: Literal["printed"]
    text: str


class Refused(Value):
    """The port has turned away a request that is too large for the door. Not answered."""

    type: Literal["refused"]
    cause: str


class Exited(Value):
    """Answered with `Dismiss`."""

    type: Literal["exited"]
    status: int
    """Minus the signal's number, if one ended it."""
    output: str | None
    """The text of its output file."""
    tables: dict[str, JsonValue] = Field(default_factory=dict)
    files: dict[str, JsonValue] = Field(default_factory=dict)
    """Those of `leaves` that are there."""
    problem: str | None = None
    """Why what it left cannot be read."""


class Dismiss(Value):
    """No more responses are coming. Answered with `Done`."""

    type: Literal["dismiss"] = "dismiss"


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


ProgramFrame = Annotated[Knock | Flow | Printed | Refused | Exited | Done, Field(discriminator="type")]
TrialFrame = Annotated[
    Ready | Rendered | CallModel | AskCustomer | Happened | Done, Field(discriminator="type")
]
