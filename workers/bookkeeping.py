"""The scheduler's duties for metrics and the lifecycle of models."""

from workers.duties import Duty


def duties() -> list[Duty]:
    return []
