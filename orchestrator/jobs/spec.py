"""What a caller asks for: the same fields in a job file and in `POST /v1/jobs`."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StrictInt, StringConstraints

from orchestrator.gates.spec import GateSpec
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.sandboxes.images import ImageName
from orchestrator.shapes import NAME_PATTERN, Budget, Input, Limit, Name
from orchestrator.testsets.words import CaseId, integer_as_text

DEFAULT_CAP_USD = Decimal(2)
DEFAULT_BUDGET_USD = Decimal(100)
MAX_TRIALS_PER_JOB = 1_000_000

REFERENCE_PATTERN = rf"{NAME_PATTERN}(@[0-9]{{1,9}})?"

Reference = Annotated[str, StringConstraints(pattern=f"^{REFERENCE_PATTERN}$")]
Words = Annotated[str, StringConstraints(max_length=500)]
Label = Annotated[Words, BeforeValidator(integer_as_text)]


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
    budget_usd: Budget | None = None
    """With `unlimited`, the job has no budget, and may call a model whose price is unknown."""
    min_graded: float = Field(default=0.95, gt=0, le=1)
    holdout: Literal["exclude", "include", "only"] = "exclude"
    labels: dict[Name, Label] = Field(default_factory=dict, max_length=50)
    cases: tuple[CaseId, ...] | None = Field(default=None, min_length=1, max_length=1000)
    """Run only the cases with these ids."""
    gate: GateSpec | None = None


class RetrySpec(Input):
    skipped: bool = False
    """Also run the trials that a stop or a cancellation skipped."""
    budget_usd: Budget | None = None
    """A new total for the job, counting what it has spent."""


class RegradeSpec(Input):
    test_set: Reference | None = None
    """A version with the same inputs. Left out, the latest version of the job's test set."""
    models: dict[Literal["judge", "embeddings"], ModelSettings] = Field(default_factory=dict)
    """In place of the job's own, or for graders that the job did not need."""
    budget_usd: Budget | None = None
    """A new total for the job, counting what it has spent."""
