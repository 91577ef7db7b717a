"""Stored versions, as the API shows them."""

from datetime import datetime
from typing import Literal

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


class Version(VersionRef):
    kind: Kind
    created_at: datetime
    cases: int | None = None
    """For a test set or a recording."""
    held_out: int | None = None
    passed_by_doing_nothing: int | None = None
    """For a test set with an environment."""
    broken_cases: list[BrokenCase] = []
    tools: list[str] = []
    steps: list[str] = []
