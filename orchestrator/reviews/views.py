"""Candidates, reviews and labels, as the API shows them."""

from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from orchestrator.reviews.spec import Resolution
from orchestrator.shapes import Value
from orchestrator.testsets.cases import Case

CandidateStatus = Literal["open", "accepted", "rejected"]
Origin = Literal["application", "draft", "review"]


class Flag(Value):
    """An expected value that the input does not support, so that it may have been learned later."""

    field: str
    """Dotted, as in `lines.0.sku`. A step's starts with its name, as in `extract:date`."""
    name: str
    """The field of the form that it is in: `lines`."""
    value: JsonValue
    reason: str | None = None


class Resolved(Flag):
    resolution: Resolution
    by: str


class Duplicate(Value):
    """A case of the latest version, or another open candidate, with nearly the same input."""

    case_id: str | None = None
    candidate_id: int | None = None
    similarity: float
    holdout: bool = False


class Candidate(Value):
    id: int
    test_set: str
    status: CandidateStatus
    origin: Origin
    model_labelled: bool
    """A model wrote what it expects, and no person has accepted that."""
    drafted_by: str | None
    case: Case
    proposed: dict[str, JsonValue] | None
    replaces: str | None
    """The id of the case whose place it takes."""
    note: str | None
    unsupported: list[str]
    """The names of the fields that have a flag."""
    flags: list[Flag]
    resolved: list[Resolved]
    duplicates: list[Duplicate]
    blocked: str | None
    """Why an open candidate cannot be accepted yet."""
    created_by: str
    created_at: datetime
    decided_by: str | None
    decided_at: datetime | None
    reason: str | None
    version: int | None
    """The one that it was accepted into."""
