"""What a caller asks of a build."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field, JsonValue, StrictInt, field_validator

from orchestrator.providers.model_settings import ModelSettings
from orchestrator.shapes import Budget, Input, Name
from orchestrator.testsets.words import Tag

DEFAULT_BUDGET_USD = Decimal(20)
DEFAULT_MAX_TOKENS = 16_000
DEFAULT_SCENARIOS, MAX_SCENARIOS = 24, 500
DEFAULT_REPAIRS, MAX_REPAIRS = 2, 10
MAX_POLICIES = 20
MAX_POLICY_CHARACTERS = 400_000


class Policy(Input):
    name: Tag
    """Its file's, by which quotes are placed."""
    text: str

    @field_validator("text")
    @classmethod
    def _check_text(cls, text: str) -> str:
        if not any(map(str.isalnum, text)):
            raise ValueError("the policy is empty, so there is nothing to build from")
        if "\0" in text:
            raise ValueError("the policy is not plain text; export it as text or Markdown")
        return text


class BuildSpec(Input):
    name: Name
    """Of the test set."""
    model: ModelSettings
    policies: Annotated[tuple[Policy, ...], Field(min_length=1, max_length=MAX_POLICIES)]
    tools: JsonValue
    """An OpenAI, Anthropic or MCP tool list. Each tool has `used_by`: `agent` or `customer`."""
    budget_usd: Budget | None = None
    scenarios: StrictInt = Field(default=DEFAULT_SCENARIOS, ge=1, le=MAX_SCENARIOS)
    """How many to aim for. Each fault has one of its own, however many that makes."""
    repairs: StrictInt = Field(default=DEFAULT_REPAIRS, ge=0, le=MAX_REPAIRS)
    """How often a reply that fails its checks goes back to the model."""

    @field_validator("policies")
    @classmethod
    def _check_length(cls, policies: tuple[Policy, ...]) -> tuple[Policy, ...]:
        if sum(len(policy.text) for policy in policies) > MAX_POLICY_CHARACTERS:
            raise ValueError(f"together they have more than {MAX_POLICY_CHARACTERS:,} characters")
        return policies


class ResumeSpec(Input):
    budget_usd: Budget | None = None
    """A new total for the build, counting what it has spent."""
