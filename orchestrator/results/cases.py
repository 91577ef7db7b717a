"""A job's planned trials, case by case. Held-out cases are among them, so this is never shown as it is."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from orchestrator.jobs.views import JobStatus, Plan, TrialCounts
from orchestrator.shapes import Usd, Value
from orchestrator.statistics.passes import Tally
from orchestrator.versions.views import VersionRef

BAD_QUOTE = "bad_quote"


class Fault(NamedTuple):
    step: str | None
    """None for the pipeline's output."""
    field: str
    kind: str
    """A verdict other than `right`, or `BAD_QUOTE`."""


class Outcome(NamedTuple):
    """How a graded trial went. Trials that went the same way share one."""

    passed: bool
    category: str | None = None
    failed_step: str | None = None
    marked: bool = False
    """It got as far as having its fields graded."""
    faults: tuple[Fault, ...] = ()


class CaseResult(NamedTuple):
    id: str
    fingerprint: str
    """The same in every version where the case has the same input and is graded in the same way."""
    tags: tuple[str, ...]
    holdout: bool
    tally: Tally
    trials: tuple[Outcome | None, ...]
    """By index. None for a trial that was not graded."""

    @property
    def graded(self) -> Iterator[Outcome]:
        return filter(None, self.trials)


class StepResult(Value):
    calls: int
    cost_usd: Usd | None
    graded_usd: Usd | None
    """Of the answered calls of graded trials. What an outage cost is no part of what a trial costs."""
    p50_ms: float | None
    p95_ms: float | None
    served_models: list[str]


class Totals(Value):
    job_id: str
    revision: int
    status: JobStatus
    complete: bool
    plan: Plan
    graded_against: VersionRef
    trials: TrialCounts
    p95_seconds: float | None
    steps: dict[str, StepResult]
    overcharged_usd: Usd = Decimal(0)
    """The part of the cost that was reserved for calls which probably cost less."""

    @property
    def cost_usd(self) -> Decimal | None:
        known = [step.cost_usd for step in self.steps.values() if step.cost_usd is not None]
        return sum(known, Decimal(0)) if len(known) == len(self.steps) else None

    def per_trial(self, step: str | None = None) -> Decimal | None:
        """What a graded trial cost, in all or in one step."""
        costs = [result.graded_usd for name, result in self.steps.items() if step in (None, name)]
        known = [cost for cost in costs if cost is not None]
        if len(known) < len(costs) or not self.trials.graded:
            return None
        return round(sum(known, Decimal(0)) / self.trials.graded, 12)


@dataclass(frozen=True)
class Results:
    totals: Totals
    cases: dict[str, CaseResult]
    """By id, in the test set's order."""
