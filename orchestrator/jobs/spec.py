"""What a caller asks for: the same fields in a job file and in `POST /v1/jobs`."""

from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictInt, StringConstraints, model_validator

from orchestrator.gates.spec import GateSpec
from orchestrator.sandboxes.images import ImageName
from orchestrator.shapes import NAME_PATTERN, Input, Limit, Name
from orchestrator.testsets.words import CaseId, integer_as_text

DEFAULT_CAP_USD = Decimal(2)
DEFAULT_BUDGET_USD = Decimal(100)
MAX_TRIALS_PER_JOB = 1_000_000

REFERENCE_PATTERN = rf"{NAME_PATTERN}(@[0-9]{{1,9}})?"

Reference = Annotated[str, StringConstraints(pattern=f"^{REFERENCE_PATTERN}$")]
Words = Annotated[str, StringConstraints(max_length=500)]
Label = Annotated[Words, BeforeValidator(integer_as_text)]


class ModelSettings(Input):
    """The model for one step. Only the settings that are given reach the provider."""

    model: str = Field(max_length=300)
    max_tokens: StrictInt = Field(default=4096, ge=1, le=1_000_000)
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    seed: StrictInt | None = None
    stop: tuple[Words, ...] | None = Field(default=None, max_length=16)
    reasoning_effort: Name | None = None
    thinking: Literal["adaptive"] | Annotated[StrictInt, Field(ge=1024)] | None = None
    """Anthropic's extended thinking: adaptive, or a budget in tokens."""
    cache: Literal["5m", "1h"] | None = None
    """Anthropic's prompt caching, by how long an entry lives."""
    parallel_tool_calls: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"model": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check(self) -> "ModelSettings":
        if not (self.provider and self.name and self.model.isprintable()) or "://" in self.model:
            raise ValueError("a model is written provider/model, as in anthropic/claude-sonnet-5")
        if isinstance(self.thinking, int) and self.thinking >= self.max_tokens:
            raise ValueError("max_tokens must be above the thinking budget, which it includes")
        return self

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0]

    @property
    def name(self) -> str:
        return self.model.partition("/")[2]


class Caps(Input):
    """The limits of one trial."""

    steps: StrictInt = Field(default=30, ge=1, le=10_000)
    seconds: float = Field(default=600, gt=0, le=86_400)
    usd: Limit | None = None
    """Left out, the default applies to the calls whose price is known."""


class JobSpec(Input):
    test_set: Reference
    pipeline: Reference | None = None
    models: dict[Name, ModelSettings] = Field(default_factory=dict, max_length=100)
    trials: StrictInt = Field(default=1, ge=1, le=1000)
    follow_up: StrictInt = Field(default=0, ge=0, le=1000)
    """Up to this many more trials for each case that both passed and failed."""
    image: ImageName | None = None
    """In place of the pipeline's, or else the test set's."""
    caps: Caps = Caps()
    budget_usd: Limit | None = None
    min_graded: float = Field(default=0.95, gt=0, le=1)
    holdout: Literal["exclude", "include", "only"] = "exclude"
    labels: dict[Name, Label] = Field(default_factory=dict, max_length=50)
    cases: tuple[CaseId, ...] | None = Field(default=None, min_length=1, max_length=1000)
    """Run only the cases with these ids."""
    gate: GateSpec | None = None


class RetrySpec(Input):
    skipped: bool = False
    """Also run the trials that a stop or a cancellation skipped."""
    budget_usd: Limit | None = None
    """A new total for the job, counting what it has spent."""


class RegradeSpec(Input):
    test_set: Reference | None = None
    """A version with the same inputs. Left out, the latest version of the job's test set."""
    models: dict[Literal["judge", "embeddings"], ModelSettings] = Field(default_factory=dict)
    """In place of the job's own, or for graders that the job did not need."""
