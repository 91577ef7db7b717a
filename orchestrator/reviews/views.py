"""Candidates, reviews and labels, as the API shows them."""

from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from orchestrator.reviews.spec import Fault, Resolution, Verdict
from orchestrator.shapes import Value
from orchestrator.testsets.cases import Case
from orchestrator.testsets.environment import Change
from orchestrator.trials.record import Speech, Turn

CandidateStatus = Literal["open", "accepted", "rejected"]
Origin = Literal["application", "draft", "review"]
ReviewStatus = Literal["waiting", "labelled"]
Source = Literal["sample", "request", "direct", "live"]
"""A trial that was drawn at random, put in the queue by someone or labelled outside it; or a live reply."""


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


class Sampled(Value):
    queued: int
    """How many were put in the queue."""
    note: str | None = None


class Label(Value):
    verdict: Verdict
    fault: Fault | None
    note: str | None
    blind: bool
    """It was given in the queue, where no grade is shown. Only such a label measures a judge."""
    labelled_by: str
    labelled_at: datetime


class Graded(Value):
    status: Literal["passed", "failed"]
    trial_id: int
    job_id: str


class Review(Value):
    id: int
    test_set: str
    status: ReviewStatus
    source: Source
    schedule: str | None
    case_id: str | None
    """None for a live reply."""
    created_at: datetime
    label: Label | None
    graded: Graded | None
    """What the graders made of the trial. None until there is a label."""
    candidate_id: int | None


class Work(Value):
    """What the pipeline or the application did."""

    turns: list[Turn] = []
    left: list[Change] = []
    steps: dict[str, JsonValue] = {}
    """Each step's output, if there are several."""
    output: JsonValue = None
    stopped: str | None = None
    """Why the pipeline did not get to its end."""

    @property
    def repeats_output(self) -> bool:
        """Whether the turns show all the output that there is, so that it need not be shown again."""
        said = [turn.text for turn in self.turns if isinstance(turn, Speech) and turn.role == "agent"]
        return bool(self.turns) and self.output in (None, *said[-1:])


class Condition(Value):
    """A pass condition that a judge applies. The verdicts are None until there is a label."""

    text: str
    step: str | None
    person_passed: bool | None = None
    judge_passed: bool | None = None
    reason: str | None = None


class ReviewDetail(Review):
    case: Case
    """With its test set's rules. A live reply's has only its input and metadata."""
    policy: str | None = None
    work: Work | None
    """None if the trial's record is no longer kept."""
    conditions: list[Condition] = []
    cause: str | None = None
    """Why the graders failed it. None until there is a label."""
