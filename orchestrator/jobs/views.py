"""Jobs, as the API shows them."""

from datetime import UTC, datetime
from typing import Literal

from orchestrator.gates.spec import GatePlan
from orchestrator.providers.catalogue import TARGET
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.providers.prices import Price
from orchestrator.shapes import Bound, Usd, Value
from orchestrator.versions.views import VersionRef

JobStatus = Literal["queued", "running", "finished", "cancelled", "stopped"]

WaitKind = Literal["outage", "rate_limit", "capacity", "budget"]

_WAITING_FOR = {
    "outage": "Waiting out an outage",
    "rate_limit": "Held back by a rate limit",
    "capacity": "Taking turns",
    "budget": "Waiting for room in the budget",
}

BEYOND_RETRY = ("broken_case", "lost_calls")
"""The categories of error that another attempt would meet again."""


class TrialCounts(Value):
    total: int = 0
    passed: int = 0
    failed: int = 0
    error: int = 0
    skipped: int = 0

    @property
    def graded(self) -> int:
        return self.passed + self.failed

    @property
    def ended(self) -> int:
        return self.graded + self.error + self.skipped


class Progress(TrialCounts):
    queued: int = 0
    running: int = 0


class StepModel(Value):
    settings: ModelSettings
    price: Price | None
    recording: VersionRef | None = None
    tokens_past_limit: int | None = None
    """The most output tokens that it may bill beyond `max_tokens`. None if that is not known of it."""

    @property
    def is_target(self) -> bool:
        """A deployed service, which has no price and reports its own cost, if any."""
        return self.settings.provider == TARGET

    @property
    def lacks_price(self) -> bool:
        return self.price is None and not self.is_target


class TrialCaps(Value):
    steps: int
    seconds: float
    usd: Bound


class Plan(Value):
    """A job with every name, default and price resolved. A revision can change its budget and judge."""

    test_set: VersionRef
    pipeline: VersionRef | None
    models: dict[str, StepModel]
    """By step, the customer and the graders' models included."""
    cases: int
    trials: int
    caps: TrialCaps
    budget_usd: Bound
    min_graded: float
    holdout: Literal["exclude", "include", "only"]
    labels: dict[str, str]
    notes: list[str]
    """What a reader must know to trust this job's numbers."""
    only_cases: list[str] | None = None
    gate: GatePlan | None = None
    follow_up: int = 0
    image: str | None = None
    image_digest: str | None = None
    """Known once a trial has started in a container."""
    unenforced_caps: list[Literal["caps.steps", "caps.usd", "budget_usd"]] = []
    """The limits that some of its work was beyond the reach of. The notes say why."""

    @property
    def providers(self) -> list[str]:
        """Those that a worker must have to run it."""
        live = (model for model in self.models.values() if not model.recording)
        return sorted({each.settings.model if each.is_target else each.settings.provider for each in live})


class StopReason(Value):
    kind: str
    """`cancelled`, `budget`, `bad_key`, `unknown_model`, `quota`, `outage` or `overrun`."""
    cause: str


class Waiting(Value):
    """What keeps a job from going at full speed. It goes on by itself."""

    kind: WaitKind
    cause: str
    since: datetime
    stops_at: datetime | None = None
    """When the job is stopped, if no call has got through by then. None while calls do."""

    def describe(self) -> str:
        doing = (
            "Trying failed calls again"
            if self.kind == "outage" and not self.stops_at
            else _WAITING_FOR[self.kind]
        )
        words = f"{doing} since {_clock(self.since)}: {self.cause.rstrip('.')}."
        if self.stops_at is None:
            return words
        return f"{words} It goes on by itself, or stops at {_clock(self.stops_at)} and can be resumed."


def _clock(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%H:%M UTC")


class Job(Value):
    id: str
    status: JobStatus
    revision: int
    plan: Plan
    graded_against: VersionRef
    progress: Progress
    """Of the planned trials."""
    follow_ups: Progress | None = None
    cost_usd: Usd | None
    budget_usd: Bound
    stop: StopReason | None
    waiting: Waiting | None = None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def active(self) -> bool:
        return self.status in ("queued", "running")


class DryRun(Value):
    plan: Plan
    total_trials: int
    worst_case_usd: Bound | None
    """None when a price is unknown."""
    likely_usd: Usd | None
    """None when no earlier job ran this test set and pipeline."""
    likely_from_trials: int
    warnings: list[str]


class ProviderView(Value):
    name: str
    kind: str
    models: list[str] | None
    """The only models allowed, if the operator lists them."""
    priced_models: list[str]
    workers: int
