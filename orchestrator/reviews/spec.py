"""What applications and reviewers send."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    StrictBool,
    StrictInt,
    ValidationError,
    field_validator,
    model_validator,
)

from orchestrator.errors import problems_of
from orchestrator.grading.fields.form import Fields
from orchestrator.shapes import Input
from orchestrator.testsets.cases import Case, Expected
from orchestrator.testsets.words import CaseId
from orchestrator.text import dump_json, load_json, storable

UNNAMED = "candidate"
MAX_ACCEPTED_AT_ONCE = 1000

Resolution = Literal["blank", "uncertain", "derived"]
Verdict = Literal["right", "wrong"]
Fault = Literal["agent", "test", "customer"]

Note = Annotated[str, Field(max_length=2000), AfterValidator(storable)]
Id = Annotated[StrictInt, Field(ge=1, lt=10**18)]


class _FreeForm(Input):
    @model_validator(mode="before")
    @classmethod
    def _as_stored(cls, value: Any) -> Any:
        """A request's parser lets through NaN and half a surrogate pair, which nothing after it takes."""
        try:
            return load_json(dump_json(value)) if isinstance(value, dict) else value
        except TypeError:
            return value  # Built in Python, from models.
        except (ValueError, RecursionError):
            raise ValueError("has NaN or an infinity, or is nested too deeply") from None


class CaseSpec(Case, _FreeForm):
    """A case that may not have its id, or anything to expect, yet."""

    id: CaseId = UNNAMED
    """If it is left out or taken, the candidate's number is added when it is accepted."""
    expected: Expected = Expected()


class CandidateSpec(CaseSpec):
    confirmed: Fields = Field(default_factory=dict)
    """The fields as a person confirmed them. They become `expected.fields`."""
    proposed: Fields | None = None
    """The fields as the application had proposed them."""

    @model_validator(mode="after")
    def _check_fields_are_given_once(self) -> Self:
        if self.confirmed and self.expected.fields:
            raise ValueError("give the fields as `confirmed` or as `expected.fields`, not both")
        return self


class ResolveSpec(Input):
    fields: dict[str, Resolution] = Field(min_length=1, max_length=1000)
    """By the `field` of each flag."""


class RejectSpec(Input):
    reason: Note = ""


class AcceptSpec(Input):
    candidates: list[Id] = Field(min_length=1, max_length=MAX_ACCEPTED_AT_ONCE)
    holdout: StrictBool = False
    """Add them as held-out cases."""


class SampleSpec(Input):
    trials: StrictInt = Field(default=20, ge=1, le=1000)
    per_case: StrictInt | None = Field(default=None, ge=1, le=20)
    """In place of `trials`: this many runs of each case that is not validated, up to 1,000 in all."""

    @model_validator(mode="after")
    def _check_one_is_given(self) -> Self:
        if self.per_case and "trials" in self.model_fields_set:
            raise ValueError("give `trials` or `per_case`, not both")
        return self


class ReplySpec(_FreeForm):
    """What an application was asked, and what it answered."""

    input: JsonValue
    output: JsonValue
    rate: float = Field(default=0.1, gt=0, le=1)
    """The chance that this reply is put in the queue."""
    key: str | None = Field(default=None, max_length=200)
    """The application's own name for it. A reply that is posted again gets no second chance."""
    metadata: dict[str, JsonValue] = Field(default_factory=dict)

    @field_validator("input")
    @classmethod
    def _check_it_can_become_a_case(cls, value: JsonValue) -> JsonValue:
        try:
            return CaseSpec(input=value).input
        except ValidationError as error:
            raise ValueError("is empty" if value is None else problems_of(error)[0].message) from None


class LabelSpec(Input):
    verdict: Verdict
    fault: Fault | None = None
    """Whose, if it is wrong. For a live reply it is the agent's."""
    breaks: list[StrictInt] | None = Field(default=None, max_length=1000)
    """The positions, from 0, of the `conditions` that it breaks. Needed if it is wrong and has several."""
    note: Note = ""
