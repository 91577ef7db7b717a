"""The graders that a case or a test set lists under `graders`, as their authors write them."""

from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    StrictBool,
    StringConstraints,
    field_validator,
)

from orchestrator.patterns import check_pattern
from orchestrator.python_files import REFERENCE_PATTERN
from orchestrator.shapes import Input, Limit, Name
from orchestrator.testsets.words import Phrase, Pointer, Text

MAX_GRADERS = 50


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _modest(number: Decimal) -> Decimal:
    if abs(number.adjusted()) > 100 or len(number.as_tuple().digits) > 100:
        raise ValueError("has more than 100 digits")
    return number


Figure = Annotated[Decimal, AfterValidator(_modest)]


class _OfOutput(Input):
    step: Name | None = None
    """Whose output is graded. Left out, the pipeline's."""
    path: Pointer = Field(default="", exclude_if=lambda path: not path)
    """The part of that output."""
    negate: StrictBool = False


class Exact(_OfOutput):
    type: Literal["exact"]
    value: JsonValue
    ignore_case: StrictBool = False


class Contains(_OfOutput):
    type: Literal["contains"]
    value: Annotated[tuple[Phrase, ...], BeforeValidator(_listed), Field(min_length=1)]
    match: Literal["all", "any"] = "all"
    literal: Literal["case", "ignore_case"] | None = None
    """Look for the very characters, even within a word or number, minding their case or not."""


class Regex(_OfOutput):
    type: Literal["regex"]
    pattern: str

    _usable = field_validator("pattern")(check_pattern)


class Number(_OfOutput):
    type: Literal["number"]
    value: Figure
    tolerance: Figure = Field(default=Decimal(0), ge=0)
    relative_tolerance: Figure = Field(default=Decimal(0), ge=0)
    pick: Literal["only", "first", "last"] = "only"


class JsonSchema(_OfOutput):
    type: Literal["json_schema"]
    json_schema: dict[str, JsonValue] | Text = Field(default_factory=dict, alias="schema")
    """A schema, or the path of one among the test set's files. Left out, any JSON passes."""


class Similarity(_OfOutput):
    type: Literal["similarity"]
    reference: Text
    threshold: float = Field(gt=0, le=1)
    method: Literal["lexical", "embeddings"] = "lexical"


class Refusal(_OfOutput):
    type: Literal["refusal"]


class Function(_OfOutput):
    type: Literal["python"]
    function: Annotated[str, StringConstraints(pattern=REFERENCE_PATTERN)]
    arguments: dict[str, JsonValue] = Field(default_factory=dict)


class Judge(_OfOutput):
    type: Literal["judge"]
    condition: Text


class CostLimit(Input):
    type: Literal["cost"]
    max_usd: Limit
    step: Name | None = None


class LatencyLimit(Input):
    type: Literal["latency"]
    max_seconds: float = Field(gt=0)
    step: Name | None = None


OutputGrader = Exact | Contains | Regex | Number | JsonSchema | Similarity | Refusal | Function | Judge
GraderSpec = Annotated[OutputGrader | CostLimit | LatencyLimit, Field(discriminator="type")]
Graders = Annotated[tuple[GraderSpec, ...], Field(max_length=MAX_GRADERS)]
