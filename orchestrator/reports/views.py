"""A job's report."""

from orchestrator.jobs.views import JobStatus, Plan, StopReason, TrialCounts
from orchestrator.shapes import Usd, Value
from orchestrator.versions.views import BrokenCase, VersionRef


class Estimate(Value):
    """A mean over cases, with its 95% interval."""

    value: float
    low: float
    high: float
    cases: int
    left_out: int
    """Cases with fewer than k graded trials."""


class CaseCounts(Value):
    always: int = 0
    never: int = 0
    sometimes: int = 0
    ungraded: int = 0


class FieldCounts(Value):
    right: int = 0
    wrong: int = 0
    missing: int = 0
    guessed: int = 0
    invented: int = 0


class Handoffs(Value):
    needed: int = 0
    needless: int = 0
    missed: int = 0


class Spread(Value):
    mean: float
    p50: float
    p95: float
    max: float


class Conversation(Value):
    """Counts per graded trial."""

    customer_messages: Spread
    agent_messages: Spread
    tool_calls: Spread


class Tokens(Value):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class Spending(Value):
    calls: int
    """Calls that were answered."""
    faults: int
    """Calls that were rejected or cut off."""
    tokens: Tokens
    cost_usd: Usd | None
    latency_ms: Spread | None
    served_models: list[str]


class StepSpending(Spending):
    model: str


class Undetected(Value):
    """The rarest failure that a run of this size shows at least once, 19 times in 20."""

    per_trial: float
    """As a share of trials, for a failure that any trial may meet."""
    per_case: float
    """As a share of cases, for a failure that only some inputs cause."""


class Summary(Value):
    """The figures for some of a job's cases."""

    trials: TrialCounts
    pass_hat_k: dict[int, Estimate]
    """For each k that some case has enough graded trials for."""
    pass_at_k: dict[int, Estimate]
    cases: CaseCounts
    failures: dict[str, int]
    errors: dict[str, int]
    caps_hit: dict[str, int]
    fields: FieldCounts = FieldCounts()
    handoffs: Handoffs | None
    conversation: Conversation | None
    seconds: Spread | None
    cost_usd: Usd | None
    estimated_usd: Usd
    """The part of the cost that is a reservation, charged because the real figure never came."""
    cost_per_passed_usd: Usd | None
    steps: dict[str, StepSpending]
    models: dict[str, Spending]
    undetected: Undetected | None
    passed_by_doing_nothing: int | None


class Breakdown(Summary):
    origins: dict[str, Summary] = {}
    """Real and synthetic cases apart, when any is synthetic."""


class Report(Breakdown):
    job_id: str
    revision: int
    status: JobStatus
    complete: bool
    stop: StopReason | None
    plan: Plan
    graded_against: VersionRef
    tags: dict[str, Breakdown]
    broken_cases: list[BrokenCase]
    notes: list[str]
