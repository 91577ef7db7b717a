"""What a model answers at each step of a build.

RejectedError    a reply failed a check; says how, in words meant for the model
"""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, Field, JsonValue, ValidationError

from orchestrator.builds.views import Assumption
from orchestrator.errors import problems_of
from orchestrator.pipelines.outputs import unfenced
from orchestrator.shapes import Value
from orchestrator.testsets.cases import Edit
from orchestrator.testsets.words import Text
from orchestrator.text import load_json, storable

M = TypeVar("M", bound=BaseModel)

MAX_FAULTS = 100
_MOST_COMPLAINTS = 5

Code = Annotated[str, Field(max_length=200_000)]
Setup = Annotated[tuple[Edit, ...], Field(max_length=50)]


class RejectedError(Exception):
    def __init__(self, problem: str) -> None:
        super().__init__(storable(problem, 20_000))


class Claim(Value):
    rule: Text
    quote: Text


class Reasoned(Value):
    grounds: tuple[Claim, ...] = ()
    assumptions: tuple[Assumption, ...] = ()


class WorldReply(Reasoned):
    state_schema: dict[str, JsonValue] = Field(alias="schema")
    state: dict[str, JsonValue]
    now: str | None = None
    customer: Text
    shared: Code = ""
    health: Code
    handoff_tool: str | None = None


class ToolReply(Reasoned):
    code: Code
    examples: tuple[dict[str, JsonValue], ...] = Field(min_length=1, max_length=10)
    setups: tuple[Setup, ...] = Field(default=(), max_length=10)
    allowed: Code | None = None


class FaultReply(Value):
    id: str = Field(pattern=r"^[a-z0-9_]{1,39}$")
    description: Text
    symptom: Text
    setup: Setup
    handoff: str | None = None


class FaultsReply(Value):
    faults: tuple[JsonValue, ...] = Field(max_length=MAX_FAULTS)
    """Read one by one, so that a bad one does not cost the rest."""


class StoryReply(Value):
    story: Annotated[Text, AfterValidator(str.strip)]


def read_reply(text: str, shape: type[M]) -> M:
    """Raises RejectedError."""
    try:
        value = load_json(unfenced(text))
    except ValueError as error:
        raise RejectedError(f"the reply is not one JSON object: {error}") from None
    return shaped(value, shape)


def shaped(value: Any, shape: type[M]) -> M:
    """Raises RejectedError."""
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        complaints = "; ".join(map(str, problems_of(error)[:_MOST_COMPLAINTS]))
        raise RejectedError(f"it has the wrong shape: {complaints}") from None
