"""The levels of cases, as the API shows them."""

from typing import Literal

from orchestrator.shapes import Value

Level = Literal["broken", "executable", "solvable", "validated"]
"""The highest that a case has reached. One that is broken has reached none of the three."""


class CaseLevel(Value):
    case_id: str
    level: Level
    proven: bool
    """A sandbox carried out its expected actions, and they pass."""
    broken: str | None
    """Why it cannot be run."""
    upheld: int
    """Reviewed runs of the case as it is now, in which a person agreed with the grade."""
    disputed: int
    """Those in which a person laid the fault on the test, or disagreed with the grade."""


class LevelCounts(Value):
    """Each case counts once, at its highest level."""

    broken: int = 0
    executable: int = 0
    solvable: int = 0
    validated: int = 0
    disputed: int = 0
    """Of those that are not validated, how many have a review that found fault with the test."""
