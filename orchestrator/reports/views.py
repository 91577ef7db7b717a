"""A job's report."""

from orchestrator.jobs.views import JobStatus, Plan, StopReason, TrialCounts
from orchestrator.reviews.judge_views import JudgeCheck
from orchestrator.scenarios.views import LevelCounts
from orchestrator.shapes import Usd, Value
from orchestrator.testsets.cases import Party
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


class Share(Value):
    """With a 95% interval. One over field values counts each case once."""

    value: float
    low: float
    high: float


class LabelScores(Value):
    expected: int
    given: int
    precision: Share | None
    """None when it was never given."""
    recall: Share | None
    """None when it was never expected."""
    f1: Share


class Quotes(Value):
    checked: int
    found: int
    score: Share
    caveat: str = "A quote proves only that the words were in the input, not that they support the value."


class FieldFigures(FieldCounts):
    bad_quotes: int = 0
    labels: dict[str, LabelScores] = {}
    """For a choice, by choice. For a boolean, under `true` and `false`."""


class FormFigures(Value):
    """The field verdicts of graded trials, for the pipeline's output or for one step's."""

    fields: FieldCounts = FieldCounts()
    by_field: dict[str, FieldFigures] = {}
    quotes: Quotes | None = None
    unasked: dict[str, int] = {}
    """The fields that were most often filled though nobody asked for them, with the number of trials."""


class Handoffs(Value):
    needed: int = 0
    needless: int = 0
    missed: int = 0


class ActionShare(Share):
    """The mean, over the cases that require any, of the share of actions that their graded trials did."""

    cases: int
    done: int
    required: int


class Actions(ActionShare):
    by: dict[Party, ActionShare]
    """The agent's own actions, and those that it had to get the customer to take."""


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
    likely_cost_usd: Usd | None = None
    latency_ms: Spread | None
    served_models: list[str]


class StepFigures(Spending, FormFigures):
    model: str | None
    """None for a step that made no call."""
    ran: int = 0
    """Of the graded trials. The customer and the judge are not steps of the pipeline, and count none."""
    skipped: int = 0
    accuracy: Estimate | None = None
    """How often it did all that was expected of it, in the trials that expected something."""
    first_wrong: int = 0
    """The failed trials in which it was the first step to go wrong."""
    seconds: Spread | None = None


class Undetected(Value):
    """The rarest failure that a run of this size shows at least once, 19 times in 20."""

    per_trial: float
    """As a share of trials, for a failure that any trial may meet."""
    per_case: float
    """As a share of cases, for a failure that only some inputs cause."""


class Summary(FormFigures):
    """The figures for some of a job's cases."""

    trials: TrialCounts
    pass_hat_k: dict[int, Estimate]
    """For each k that some case has enough graded trials for."""
    pass_at_k: dict[int, Estimate]
    cases: CaseCounts
    failures: dict[str, int]
    errors: dict[str, int]
    caps_hit: dict[str, int]
    actions: Actions | None = None
    """None when no graded trial had any to do."""
    handoffs: Handoffs | None
    conversation: Conversation | None
    seconds: Spread | None
    cost_usd: Usd | None
    estimated_usd: Usd
    """The part of the cost that is a reservation, charged because the real figure never came."""
    cost_per_passed_usd: Usd | None
    likely_cost_usd: Usd | None = None
    """The cost, with each of those reservations replaced by what such a call usually costs."""
    likely_cost_per_passed_usd: Usd | None = None
    steps: dict[str, StepFigures]
    models: dict[str, Spending]
    undetected: Undetected | None
    passed_by_doing_nothing: int | None


class Breakdown(Summary):
    origins: dict[str, Summary] = {}
    """Real and synthetic cases apart, when any is synthetic."""


class FollowUp(Value):
    """One case's follow-up trials. Its planned ones are left out, since they are why it was picked."""

    trials: TrialCounts
    rate: Share | None


class FollowUps(Value):
    cases: dict[str, FollowUp]
    cost_usd: Usd | None
    """Part of the report's `cost_usd`, and of no other figure."""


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
    follow_ups: FollowUps | None = None
    error_causes: dict[str, str] = {}
    """The commonest in each category, held-out cases aside."""
    judges: list[JudgeCheck] = []
    """How far each judge agrees with people, by the labels that there are when the report is read."""
    levels: LevelCounts = LevelCounts()
    """Of the job's cases, by the labels that there are when the report is read."""
    notes: list[str]
