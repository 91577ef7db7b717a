"""What a grader is given, and what it gives back."""

from dataclasses import dataclass

from orchestrator.grading.differences import Mismatch
from orchestrator.grading.states import State
from orchestrator.testsets.cases import Manifest
from orchestrator.testsets.environment import EndState


@dataclass(frozen=True, slots=True)
class Context:
    manifest: Manifest
    start: State
    """The starting state. Threads share it, so nothing may alter it."""
    end_state: EndState | None = None
    """What the case's expected actions do, if it has any."""


@dataclass(frozen=True, slots=True)
class Finding:
    """One way in which a trial failed."""

    category: str
    cause: str
    mismatches: list[Mismatch]
    subject: str | None = None
    """What differs, if it is not the state."""
