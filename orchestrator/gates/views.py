"""A gate's result and a baseline, as the API shows them."""

from datetime import datetime
from typing import Literal

from orchestrator.comparing.views import CaseChange, FieldChange, PairedRate
from orchestrator.gates.spec import PinnedBaseline
from orchestrator.jobs.views import TrialCounts
from orchestrator.shapes import Value

RuleStatus = Literal["passed", "failed", "unmeasured", "overridden"]
GateStatus = Literal["passed", "failed", "incomplete"]


class Override(Value):
    by: str
    reason: str
    at: datetime


class RuleResult(Value):
    rule: str
    """Its place in the job's `gate`, as in `tags.refund.min_pass_hat_k.1`."""
    status: RuleStatus
    detail: str
    value: float | None = None
    limit: float | None = None
    p_value: float | None = None
    level: float | None = None
    """The rule's share of the 5% of false alarms."""
    case_ids: list[str] = []
    """The first few that fall short."""
    override: Override | None = None

    @property
    def blocks(self) -> bool:
        return self.status in ("failed", "unmeasured")


class Invention(FieldChange):
    """A field of a case that the candidate invents more often than the baseline."""

    p_value: float | None
    confirmed_by: Literal["test", "rerun"] | None


class Rerun(Value):
    """Fresh trials of the cases with new inventions, under both jobs' settings."""

    baseline_job_id: str
    candidate_job_id: str


class Gate(Value):
    job_id: str
    revision: int
    status: GateStatus
    passed: bool
    summary: str
    trials: TrialCounts
    baseline: PinnedBaseline | None
    rules: list[RuleResult]
    change: PairedRate | None
    """In pass^1, against the baseline."""
    lost: list[CaseChange]
    new_inventions: list[Invention]
    unlisted_inventions: int
    """Those of held-out cases, and those beyond the most that are listed."""
    rerun: Rerun | None
    can_rerun: bool
    """A rerun could still confirm an invention, and so fail the gate."""
    notes: list[str]


class Baseline(Value):
    test_set: str
    name: str
    job_id: str
    revision: int
    promoted_by: str
    promoted_at: datetime
