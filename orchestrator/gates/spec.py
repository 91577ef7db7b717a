"""A gate's rules, as a job file gives them, and the requests that act on a gate."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, model_validator

from orchestrator.shapes import Budget, Input, Limit, Name, Value
from orchestrator.testsets.words import CaseId, Tag, integer_as_text
from orchestrator.text import storable

DEFAULT_BASELINE = "main"

K = Annotated[int, Field(ge=1, le=1000)]
Floor = Annotated[float, Field(ge=0, le=1, strict=True)]
Word = Annotated[str, Field(min_length=1, max_length=300)]
Ceiling = Annotated[float, Field(gt=0, strict=True)]


def _no_drop(value: Any) -> Any:
    return ([1] if value else []) if isinstance(value, bool) else value


def _said(text: str) -> str:
    if not text.strip():
        raise ValueError("must say why")
    return storable(text.strip())


class PassFloors(Input):
    min_pass_hat_k: dict[K, Floor] = Field(min_length=1, max_length=20)


class F1Floors(Input):
    min_f1: dict[Word, Annotated[dict[Word, Floor], Field(min_length=1, max_length=100)]] = Field(
        default_factory=dict, max_length=100
    )
    """By field, then by choice. A boolean's are `true` and `false`."""


class StepLimits(F1Floors):
    max_cost_per_trial_usd: Limit | None = None
    max_p95_ms: Ceiling | None = None

    @property
    def has_ceiling(self) -> bool:
        return not (self.max_cost_per_trial_usd is None and self.max_p95_ms is None)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.has_ceiling or self.min_f1):
            raise ValueError("needs min_f1, max_cost_per_trial_usd or max_p95_ms")
        return self


class F1Floor(NamedTuple):
    rule: str
    step: str | None
    field: str
    label: str
    floor: float


class GateSpec(F1Floors):
    min_pass_hat_k: dict[K, Floor] = Field(default_factory=dict, max_length=20)
    tags: dict[Tag, PassFloors] = Field(default_factory=dict, max_length=100)
    cases: dict[CaseId, PassFloors] = Field(default_factory=dict, max_length=100)
    every_case: PassFloors | None = None
    max_cost_usd: Limit | None = None
    max_cost_per_trial_usd: Limit | None = None
    max_p95_seconds: Ceiling | None = None
    steps: dict[Name, StepLimits] = Field(default_factory=dict, max_length=100)
    baseline: Annotated[Name, BeforeValidator(integer_as_text)] | None = None
    """The name that a job of this test set was promoted to, or a job's id."""
    no_drop: Annotated[tuple[K, ...], Field(max_length=5), BeforeValidator(_no_drop)] | None = None
    """The k of each pass^k that must not drop. With a baseline, pass^1 unless this says otherwise."""
    inventions: Literal["confirmed", "zero", "allow"] | None = None
    """With a baseline, `confirmed` unless this says otherwise."""
    shared_cases: StrictBool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        against = {"no_drop": self.no_drop, "inventions": self.inventions == "confirmed"}
        for name, given in (against | {"shared_cases": self.shared_cases}).items():
            if given and not self.baseline:
                raise ValueError(f"`{name}` needs a `baseline`")
        limits = (self.max_cost_usd, self.max_cost_per_trial_usd, self.max_p95_seconds)
        groups = (self.min_pass_hat_k, self.tags, self.cases, self.every_case, self.min_f1, self.steps)
        if not (any(groups) or self.drops or self.invention_rule != "allow" or set(limits) != {None}):
            raise ValueError("has no rule")
        return self

    @property
    def pass_floors(self) -> list[tuple[str, dict[int, float]]]:
        """Each with the start of its rules' names."""
        groups = {f"tags.{tag}.": floors for tag, floors in self.tags.items()}
        groups |= {f"cases.{case_id}.": floors for case_id, floors in self.cases.items()}
        groups |= {"every_case.": self.every_case} if self.every_case else {}
        return [("", self.min_pass_hat_k), *((name, its.min_pass_hat_k) for name, its in groups.items())]

    @property
    def f1_floors(self) -> list[F1Floor]:
        holders: dict[str | None, F1Floors] = {None: self}
        return [
            F1Floor(f"{f'steps.{step}.' if step else ''}min_f1.{field}.{label}", step, field, label, floor)
            for step, holder in (holders | self.steps).items()
            for field, labels in holder.min_f1.items()
            for label, floor in labels.items()
        ]

    @property
    def drops(self) -> list[int]:
        return sorted({1} if self.baseline and self.no_drop is None else set(self.no_drop or ()))

    @property
    def invention_rule(self) -> Literal["confirmed", "zero", "allow"]:
        return self.inventions or ("confirmed" if self.baseline else "allow")


class PinnedBaseline(Value):
    name: str | None
    """None when the gate named a job."""
    job_id: str
    revision: int


class GatePlan(Value):
    rules: GateSpec
    baseline: PinnedBaseline | None
    grades_fields: bool
    """Without fields nothing can be invented, and the gate has no rule on inventions."""


class PromotionSpec(Input):
    name: Name = DEFAULT_BASELINE


class OverrideSpec(Input):
    rule: str = Field(max_length=1000)
    reason: Annotated[str, Field(max_length=2000), AfterValidator(_said)]
    revision: StrictInt | None = Field(default=None, ge=1)
    """The revision that was looked at. If the job has moved on, the override is refused."""


class RerunSpec(Input):
    trials: StrictInt = Field(default=10, ge=5, le=100)
    budget_usd: Budget | None = None
    """For both jobs together. Left out, what the candidate has not spent of its own."""
