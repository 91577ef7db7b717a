"""Alerts, as the API and the webhooks show them."""

from datetime import datetime
from typing import Literal

from orchestrator.shapes import Value

AlertKind = Literal[
    "drift",
    "cost",
    "latency",
    "inventions",
    "gate",
    "incomplete",
    "missed",
    "model_changed",
    "model_retiring",
    "model_retired",
]
AlertState = Literal["firing", "resolved"]


class Shift(Value):
    """A figure before and since, over the same cases."""

    before: float
    after: float


class CaseShift(Shift):
    """Of one case."""

    case_id: str
    holdout: bool = False


class Change(Value):
    what: str
    """`pipeline`, `test_set`, `image`, `model`, `settings`, `caps`, `price`, `served_model`, and so on."""
    step: str | None = None
    before: str
    after: str


class Explanation(Value):
    detector: Literal["sudden", "slow", "case"] | None = None
    overall: Shift | None = None
    """The pass rate; or per trial, the dollars, the seconds or the share with an invention."""
    since: datetime | None = None
    nights: int = 1
    steps: dict[str, Shift] = {}
    """Those that moved, the likely cause first."""
    cases: list[CaseShift] = []
    """Those that fell most."""
    held_out_cases: int = 0
    """How many more fell that only an admin may see."""
    categories: dict[str, Shift] = {}
    """The failure categories that grew, as shares of the graded trials."""
    changes: list[Change] = []
    baseline_job_id: str | None = None
    comparison: str | None = None
    """The path of the comparison with the last night before."""


class Alert(Value):
    id: int
    project: str
    kind: str
    state: AlertState
    subject: str
    schedule: str | None
    step: str | None
    job_id: str | None
    summary: str
    explanation: Explanation | None
    started_at: datetime
    updated_at: datetime
    resolved_at: datetime | None
    resolution: str | None
    acknowledged_at: datetime | None
    acknowledged_by: str | None

    def without_held_out(self) -> "Alert":
        if self.explanation is None:
            return self
        shown = [case for case in self.explanation.cases if not case.holdout]
        hidden = len(self.explanation.cases) - len(shown)
        explanation = self.explanation.model_copy(update={"cases": shown, "held_out_cases": hidden})
        return self.model_copy(update={"explanation": explanation})


class Delivery(Value):
    webhook: str
    event: AlertState
    state: Literal["pending", "delivered", "abandoned"]
    attempts: int
    fault: str | None


class AlertDetail(Alert):
    deliveries: list[Delivery]
