"""Trials, as the API shows them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import field_validator

from orchestrator.calls.messages import Message, Reply, Tool
from orchestrator.grading.grade import ActionCount, Grade
from orchestrator.retention.views import Removal
from orchestrator.scenarios.views import Level
from orchestrator.shapes import Usd, Value
from orchestrator.testsets.cases import Case, Party
from orchestrator.trials.record import Record

TrialStatus = Literal["queued", "running", "passed", "failed", "error", "skipped"]


class Trial(Value):
    id: int
    job_id: str
    case_id: str
    index: int
    status: TrialStatus
    category: str | None
    cause: str | None
    failed_step: str | None = None
    follow_up: bool = False
    attempts: int
    cost_usd: Usd | None
    """None when a call's price is unknown."""
    seconds: float | None
    actions: dict[Party, ActionCount] = {}
    """The expected actions, by whose they are. Empty unless it is graded."""

    @field_validator("actions", mode="before")
    @classmethod
    def _from_row(cls, stored: Any) -> Any:
        """A trial's row has null, or `Grade.brief_actions()`."""
        return {
            party: {"done": count[0], "required": count[1]} if isinstance(count, list) else count
            for party, count in (stored or {}).items()
        }


class Call(Value):
    """One request to a model. Its messages are the first `kept` of call `base_id`, then `added`.

    The messages of a call, for this purpose, end with its reply.
    """

    id: int
    attempt: int
    step: str
    model: str
    state: Literal["open", "answered", "unusable", "rejected", "lost"]
    base_id: int | None
    kept: int
    added: list[Message]
    tools: list[Tool] | None
    """None when they are those of `base_id`."""
    max_tokens: int
    reply: Reply | None
    fault: str | None
    cost_usd: Usd | None
    estimated: bool
    latency_ms: float | None
    started_at: datetime


class RevisionGrade(Grade):
    revision: int


class TrialDetail(Trial):
    case: Case
    level: Level
    """Of its case."""
    record: Record | None
    removed_by: Removal | None = None
    """Why the record, the calls' messages and the grades' values are gone, if they are."""
    grades: list[RevisionGrade]
    """Oldest first."""
    calls: list[Call]
