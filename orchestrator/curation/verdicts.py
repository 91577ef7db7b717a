"""What one check makes of one case. None means that the case is clear."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Found:
    message: str
    other_case_id: str | None = None


@dataclass(frozen=True, slots=True)
class Undecided:
    reason: str
    """Cases are grouped by it."""


Verdict = Found | Undecided | None
