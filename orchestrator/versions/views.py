"""Stored versions, as the API shows them."""

from datetime import datetime
from typing import Literal

from orchestrator.dependencies.locks import Lock, Purpose
from orchestrator.shapes import Value

Kind = Literal["test_set", "pipeline", "recording"]


class VersionRef(Value):
    name: str
    version: int
    hash: str

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"


class BrokenCase(Value):
    case_id: str
    cause: str


class Notice(Value):
    """Something in an accepted upload that its author should know."""

    kind: str
    """`unsupported`: an expected value that the input does not support. `dropped`: not carried over.
    `assumed`: how something that the file leaves open was understood."""
    message: str
    case_id: str | None = None
    field: str | None = None
    file: str | None = None
    line: int | None = None


class Version(VersionRef):
    kind: Kind
    created_at: datetime
    latest: int | None = None
    """In the answer to a push that matched an earlier version: the one that the bare name means."""
    cases: int | None = None
    """For a test set or a recording."""
    held_out: int | None = None
    passed_by_doing_nothing: int | None = None
    """For a test set with an environment."""
    broken_cases: list[BrokenCase] = []
    notices: list[Notice] = []
    """The first of each kind. None is about a held-out case."""
    notice_counts: dict[str, int] = {}
    tools: list[str] = []
    customer_tools: list[str] = []
    steps: list[str] = []
    dependencies: dict[Purpose, Lock] = {}
    """What each `requirements.txt` was resolved to."""
