"""Audits and drafts, as the API shows them."""

from typing import Literal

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
