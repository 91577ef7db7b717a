"""What a caller asks for: the same fields in a comparison's file and in `POST /v1/comparisons`."""

import math
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, StrictInt, field_validator, model_validator

from orchestrator.jobs.spec import Caps, JobSpec, Label, Reference
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.sandboxes.images import ImageName
from orchestrator.shapes import Input, Limit, Name
from orchestrator.testsets.words import integer_as_text

MAX_CANDIDATES = 50
MAX_COMBINATIONS = 20_000

Holdout = Literal["exclude", "include", "only"]
Measure = Literal["accuracy", "inventions", "quote_failures", "p95_seconds"]
Rate = Annotated[float, Field(ge=0, le=1, strict=True)]
Trials = Annotated[StrictInt, Field(ge=1, le=1000)]

_OF_THE_BASELINE = ("test_set", "pipeline", "models", "trials", "image", "caps", "min_graded", "holdout")


class Requirements(Input):
    """Each is about the whole pipeline."""

    min_accuracy: Rate
    """pass^1. It is required, since a model that answers nothing is cheap and fast, and invents nothing."""
    max_inventions: Rate | None = None
    """The share of trials whose output has an invented field."""
    max_quote_failures: Rate | None = None
    """The share of trials whose output has a quote that is not in the input."""
    max_p95_seconds: Annotated[float, Field(gt=0, strict=True)] | None = None

    @property
    def limits(self) -> dict[Measure, float]:
        given: dict[Measure, float | None] = {
            "accuracy": self.min_accuracy,
            "inventions": self.max_inventions,
            "quote_failures": self.max_quote_failures,
            "p95_seconds": self.max_p95_seconds,
        }
        return {measure: limit for measure, limit in given.items() if limit is not None}


class ConfirmationSpec(Input):
    """Where the confirming job differs from the baseline."""

    trials: Trials | None = None
    holdout: Holdout | None = None


class ComparisonSpec(Input):
    """The baseline is either a job's id, or a job's fields from `test_set` to `holdout`."""

    baseline: Annotated[Name, BeforeValidator(integer_as_text)] | None = None
    test_set: Reference | None = None
    pipeline: Reference | None = None
    models: Annotated[dict[Name, ModelSettings], Field(min_length=1, max_length=100)] | None = None
    trials: Trials | None = None
    image: ImageName | None = None
    caps: Caps | None = None
    min_graded: Annotated[float, Field(gt=0, le=1)] | None = None
    holdout: Holdout | None = None
    candidates: dict[Name, Annotated[list[ModelSettings], Field(min_length=1)]] = Field(min_length=1)
    requirements: Requirements
    budget_usd: Limit
    """For all of its jobs together."""
    confirmation: ConfirmationSpec = ConfirmationSpec()
    labels: dict[Name, Label] = Field(default_factory=dict, max_length=40)

    @field_validator("candidates")
    @classmethod
    def _check_size(cls, candidates: dict[str, list[ModelSettings]]) -> dict[str, list[ModelSettings]]:
        if sum(map(len, candidates.values())) > MAX_CANDIDATES:
            raise ValueError(f"a comparison takes at most {MAX_CANDIDATES} in all")
        if math.prod(len(listed) + 1 for listed in candidates.values()) > MAX_COMBINATIONS:
            raise ValueError(f"they make more than {MAX_COMBINATIONS:,} combinations; vary fewer steps")
        return candidates

    @model_validator(mode="after")
    def _check_baseline(self) -> Self:
        if self.baseline and (given := self._job_fields()):
            raise ValueError(f"the job named by `baseline` has its own {', '.join(given)}; remove these")
        if not (self.baseline or (self.test_set and self.models)):
            raise ValueError("needs a baseline: `test_set` and `models`, or `baseline` with a job's id")
        return self

    def new_baseline(self) -> JobSpec:
        return JobSpec.model_validate(self._job_fields())

    def _job_fields(self) -> dict[str, object]:
        return {name: value for name in _OF_THE_BASELINE if (value := getattr(self, name)) is not None}
