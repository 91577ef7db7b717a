"""What a report needs to know about a job's cases, trials and calls."""

from dataclasses import dataclass, field
from decimal import Decimal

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


@dataclass(frozen=True, slots=True)
class CaseFacts:
    tags: list[str]
    origin: str
    passed_by_doing_nothing: bool | None
    """None when the test set has no environment."""
    trials: list[TrialFacts] = field(default_factory=list)
    steps: list[StepFacts] = field(default_factory=list)
