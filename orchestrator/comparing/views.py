"""A comparison of two jobs, as the API shows it."""

from pydantic import JsonValue

from orchestrator.shapes import Usd, Value

MOST_LISTED = 200
"""Of the items that carry their trials."""


class JobRevision(Value):
    job_id: str
    revision: int


class Side(JobRevision):
    complete: bool
    graded: int
    """Trials, of the cases compared."""
    ungraded: int
    cost_per_trial_usd: Usd | None
    p95_seconds: float | None


class PairedRate(Value):
    """pass^k in both jobs, over the cases that have k graded trials in both."""

    baseline: float
    candidate: float
    difference: float
    low: float
    high: float
    p_value: float
    cases: int
    left_out: int


class Sensitivity(Value):
    """What jobs of this size can show, four times in five."""

    detectable: float | None
    """The smallest difference in pass^1. None when there are too few cases to show any."""
    target: float
    cases_needed: int
    """To show a difference of `target`, at the present trials."""
    trials_needed: int | None
    """Or this many trials of the present cases. None when no number would do."""


class Share(Value):
    """Some of a case's graded trials."""

    count: int
    of: int
    trial_ids: list[int] = []
    """Those that failed, or had the fault. At most ten."""


class CaseChange(Value):
    """The shares count passes."""

    case_id: str
    baseline: Share
    candidate: Share


class CaseChanges(Value):
    gained: list[str]
    """The cases that pass a greater share of their trials, the greatest change first."""
    lost: list[str]
    unchanged: int
    held_out_gained: int
    held_out_lost: int
    """Left out of the lists, for a caller who may not see them."""
    details: list[CaseChange]


class FieldName(Value):
    step: str | None
    """None for the pipeline's output."""
    field: str

    @property
    def label(self) -> str:
        return self.field if self.step is None else f"{self.field} (step {self.step})"


class FieldChange(FieldName):
    """One field of one case. The shares count the trials with a fault in it."""

    case_id: str
    kinds: list[str]
    baseline: Share
    candidate: Share


class Counts(Value):
    baseline: int = 0
    candidate: int = 0


class FieldTotal(FieldName):
    faults: dict[str, Counts]
    cases_gained: int
    cases_lost: int


class FieldChanges(Value):
    faults: dict[str, Counts]
    """In the output's fields: `wrong`, `missing`, `guessed`, `invented` and `bad_quote`."""
    by_field: list[FieldTotal]
    gained: list[FieldChange]
    lost: list[FieldChange]
    new_inventions: list[FieldChange]


class StepSide(Value):
    model: str | None
    calls: int
    cost_per_trial_usd: Usd | None
    p50_ms: float | None
    p95_ms: float | None


class StepChange(Value):
    """Over each whole job. A side is None where the step called no model."""

    baseline: StepSide | None
    candidate: StepSide | None


class SetupChange(Value):
    what: str
    baseline: JsonValue
    candidate: JsonValue


class Comparison(Value):
    baseline: Side
    candidate: Side
    significant: bool
    """pass^1 differs, at the 5% level."""
    summary: str
    pass_hat_k: dict[int, PairedRate]
    sensitivity: Sensitivity | None
    cases: CaseChanges
    fields: FieldChanges
    failures: dict[str, Counts]
    failed_steps: dict[str, Counts]
    steps: dict[str, StepChange]
    setup: list[SetupChange]
    """What differed between the jobs."""
    notes: list[str]
