"""What a grader is given, and what it gives back.

GraderError    a grader could not decide, which says nothing about the trial
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from pydantic import JsonValue

from orchestrator.grading.differences import Mismatch
from orchestrator.grading.source import Source
from orchestrator.grading.states import State
from orchestrator.testsets.cases import Manifest
from orchestrator.testsets.environment import ActionList, EndState
from orchestrator.testsets.examination import GradingNeeds
from orchestrator.testsets.graders import Function, Judge, Similarity


class GraderError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Check:
    """What one of the listed graders made of a value, before any `negate`."""

    holds: bool
    reason: str
    """Says what is so, whether or not that is what was wanted."""
    score: float | None = None
    category: str | None = None
    subject: str | None = None
    expected: JsonValue = None
    actual: JsonValue = None


Consult = Callable[[Function | Judge | Similarity, JsonValue], Check]
"""Runs a grader that needs a sandbox or a model, which the worker has."""
Examine = Callable[[ActionList], EndState]
"""Carries out a list in a sandbox that has the health checks, from the case's starting state."""


@dataclass(frozen=True, slots=True)
class Context:
    manifest: Manifest
    start: State
    """The case's starting state. Threads share it, so nothing may alter it."""
    end_state: EndState | None = None
    """What the case's expected actions do, if it has any."""
    needs: GradingNeeds = field(default_factory=GradingNeeds)
    source: Source = field(default_factory=Source)
    consult: Consult | None = None
    examine: Examine | None = None


@dataclass(frozen=True, slots=True)
class Finding:
    """One way in which a trial failed."""

    category: str
    cause: str
    mismatches: list[Mismatch]
    subject: str | None = None
    """What differs, if it is not the state."""
    step: str | None = None
    """None for the pipeline as a whole."""
