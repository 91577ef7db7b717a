"""The scheduler's duty for per-step comparisons."""

from orchestrator.choosing.advancing import advance_all
from workers.duties import Duty


def duties() -> list[Duty]:
    return [Duty("advance comparisons", advance_all, 0.5)]
