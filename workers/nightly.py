"""The scheduler's duties for schedules and alerts."""

from workers.duties import Duty


def duties() -> list[Duty]:
    return []
