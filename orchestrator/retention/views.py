"""Retention and erasure, as the API takes and shows them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StrictInt

from orchestrator.shapes import Input, Value
from orchestrator.testsets.words import CaseId, Text
from orchestrator.text import storable

ERASED = "[erased]"

Removal = Literal["retention", "erasure"]


class RetentionSpec(Input):
    transcript_days: StrictInt | None = Field(ge=1, le=36_500)
    """Counted from a job's end. Null keeps transcripts for ever."""


class RetentionPolicy(Value):
    transcript_days: int | None
    jobs_dropped: int
    jobs_due: int
    """Old enough, and not yet dropped."""


class ErasureSpec(Input):
    case_id: CaseId
    reason: Annotated[Text, AfterValidator(storable)] = Field(max_length=500)
    """It is kept, so it should not repeat what is to be erased."""


class Extent(Value):
    """Where a case's content is."""

    versions: list[int]
    trials: int
    candidates: int = 0
    live_replies: int = 0
    files: list[str] = []
    recordings: list[str] = []
    remaining: list[str] = []
    """What holds some of the same content, but is needed for other things and so is left as it is."""


class Erasure(Value):
    id: int
    test_set: str
    case_id: str
    reason: str
    extent: Extent
    erased_by: str
    erased_at: datetime
