"""What a report needs to know about a job's cases, trials and calls."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from orchestrator.grading.fields.marks import Verdict
from orchestrator.grading.grade import Handoff
from orchestrator.trials.views import TrialStatus


@dataclass(frozen=True, slots=True)
class StepFacts:
    """The calls of one step, over all the trials of one case."""

    step: str
    model: str
    calls: int
    faults: int
    input: int
    output: int
    cache_read: int
    cache_write: int
    cost_usd: Decimal | None
    estimated_usd: Decimal
    latencies_ms: list[float]
    served_models: list[str]
    overcharged_usd: Decimal = Decimal(0)
    """The part of `estimated_usd` that was probably never billed."""


class FieldFacts(NamedTuple):
    """A `FieldMark.brief()`."""

    step: str | None
    field: str
    verdict: Verdict | None
    quote_found: bool | None = None
    expected_label: str | None = None
    given_label: str | None = None


@dataclass(frozen=True, slots=True)
class TrialFacts:
    status: TrialStatus
    category: str | None = None
    cap: str | None = None
    handoff: Handoff | None = None
    seconds: float | None = None
    customer_messages: int = 0
    agent_messages: int = 0
    tool_calls: int = 0
    failed_step: str | None = None
    steps: dict[str, tuple[bool | None, float | None]] | None = None
    """Whether each passed, if anything was expected of it, and its seconds, if it ran."""
    actions: dict[str, tuple[int, int]] | None = None
    """By party, how many it did and how many were required."""
    fields: tuple[FieldFacts, ...] = ()

    @property
    def is_graded(self) -> bool:
        return self.status in ("passed", "failed")


@dataclass(frozen=True, slots=True)
class CaseFacts:
    tags: list[str]
    origin: str
    passed_by_doing_nothing: bool | None
    """None when the test set has no environment."""
    trials: list[TrialFacts] = field(default_factory=list)
    steps: list[StepFacts] = field(default_factory=list)
