"""What a caller sends to have cases drafted."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, Field, JsonValue, StringConstraints, ValidationError, field_validator

from orchestrator.errors import problems_of
from orchestrator.grading.source import texts
from orchestrator.jobs.views import Plan
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.reviews.spec import CaseSpec
from orchestrator.shapes import Budget, Input, Name
from orchestrator.text import dump_json, load_json, mend

DEFAULT_BUDGET_USD = Decimal(5)
MAX_EXAMPLES = 200
MAX_EXAMPLE_LENGTH = 50_000

PIPELINE = "trialyard.draft"
"""A job that runs a pipeline of this name drafts cases, and measures nothing."""
EXAMPLES = ".examples"
"""Added to a test set's name, it names the one that holds the examples."""
ALL_EXAMPLES = "(all examples)"
"""The id under which they are shown together, to find what they lack."""


def is_drafting(plan: Plan) -> bool:
    return plan.pipeline is not None and plan.pipeline.name == PIPELINE


def check_example(given: Any) -> JsonValue:
    """Raises ValueError."""
    try:
        written = dump_json(given)
        example: JsonValue = load_json(written)
    except (ValueError, RecursionError):
        raise ValueError("has NaN or an infinity, or is nested too deeply") from None
    if not isinstance(example, str | dict):
        raise ValueError("an example is text or an object")
    if len(written) > MAX_EXAMPLE_LENGTH:
        raise ValueError(f"an example has at most {MAX_EXAMPLE_LENGTH:,} characters")
    rest = example
    if isinstance(example, dict):
        try:
            CaseSpec.model_validate({"input": "-"} | _kept(example))
        except ValidationError as error:
            raise ValueError(str(problems_of(error)[0])) from None
        rest = {key: value for key, value in example.items() if key not in ("id", "input")}
    if not any(text.strip() for text in texts(rest)):
        raise ValueError("does not show what the person did; give that beside any `id` and `input`")
    return example


def id_of(example: JsonValue, position: int) -> str:
    given = _kept(example).get("id")
    return f"example-{position + 1}" if given is None else str(given)


def input_of(example: JsonValue) -> JsonValue:
    """None when the model has to find it."""
    return _kept(example).get("input")


def _kept(example: JsonValue) -> dict[str, JsonValue]:
    """The parts that go into the case as they are."""
    if not isinstance(example, dict):
        return {}
    return {key: example[key] for key in ("id", "input") if example.get(key) is not None}


class DraftSpec(Input):
    test_set: Annotated[Name, StringConstraints(max_length=100 - len(EXAMPLES))]
    """The one that the candidates are for. It need not exist yet."""
    examples: list[Annotated[JsonValue, AfterValidator(check_example)]] = Field(
        min_length=1, max_length=MAX_EXAMPLES
    )
    """Each is text, or an object of any shape. An object's `id` and `input` become the case's."""
    model: ModelSettings
    about: Annotated[str, Field(max_length=10_000), AfterValidator(mend)] = ""
    """What the work is. Left out, the test set's description."""
    budget_usd: Budget | None = None
    """Left out, $5 if the model's price is known."""

    @field_validator("examples")
    @classmethod
    def _check_ids(cls, examples: list[JsonValue]) -> list[JsonValue]:
        taken = {ALL_EXAMPLES}
        for position, example in enumerate(examples):
            if (name := id_of(example, position)) in taken:
                raise ValueError(f"example {position + 1} has the id {name!r}, which is taken")
            taken.add(name)
        return examples
