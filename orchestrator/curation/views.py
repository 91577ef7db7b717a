"""Audits and drafts, as the API shows them."""

from typing import Literal

from orchestrator.jobs.views import Job
from orchestrator.shapes import Value
from orchestrator.versions.views import VersionRef

Check = Literal["broken", "doing_nothing", "every_model_fails", "unsupported", "likely_wrong", "duplicate"]

MAX_LISTED = 1000


class Flaw(Value):
    case_id: str
    message: str
    holdout: bool = False
    other_case_id: str | None = None
    """The earlier case that a duplicate repeats."""


class Unchecked(Value):
    """Cases that a check could not decide, for one reason."""

    reason: str
    count: int
    case_ids: list[str]
    """The first 1,000."""


class CheckResult(Value):
    """Each audited case is counted once: as clear, as found, or under `unchecked`."""

    clear: int
    found: int
    flaws: list[Flaw]
    """The first 1,000."""
    unchecked: list[Unchecked]


class TestSetAudit(Value):
    test_set: VersionRef
    cases: int
    """How many were audited."""
    held_out_skipped: int
    """Only an admin's audit covers held-out cases."""
    checks: dict[Check, CheckResult]

    @property
    def found(self) -> int:
        return sum(result.found for result in self.checks.values())


class Draft(Value):
    """What became of one example."""

    example: str
    status: Literal["drafted", "declined", "failed", "waiting", "skipped"]
    """`declined`: the model found no completed work in it. `skipped`: the job ended before its turn."""
    candidate_id: int | None = None
    cause: str | None = None
    trial_id: int


class EdgeCase(Value):
    """A kind of case that no example shows, in a model's opinion. It is never made into a case."""

    kind: str
    why: str


class Drafts(Value):
    test_set: str
    job: Job
    drafts: list[Draft]
    missing: list[EdgeCase] | None
    """None when the model has given no list, and a note says why."""
    notes: list[str]

    @property
    def complete(self) -> bool:
        return self.missing is not None and all(one.status in ("drafted", "declined") for one in self.drafts)
