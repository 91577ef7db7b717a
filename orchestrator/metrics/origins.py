"""The labels that a job gives to all that comes from it."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.jobs.tables import jobs
from orchestrator.metrics.totals import Labels
from orchestrator.schedules.tables import nights, schedules
from orchestrator.versions.tables import versions

BUILD = "(build)"
"""In place of a test set, for what builds spend."""


class Origin(NamedTuple):
    project: str
    schedule: str
    test_set: str

    def labels(self, model: str, step: str) -> Labels:
        return Labels(*self, model, step)


def origins(db: sa.Connection, job_ids: Collection[str]) -> dict[str, Origin]:
    test_set = sa.func.coalesce(versions.c.name, BUILD)
    query = (
        sa.select(jobs.c.id, jobs.c.project, sa.func.coalesce(schedules.c.name, ""), test_set)
        .outerjoin_from(jobs, versions, versions.c.id == jobs.c.test_set_id)
        .outerjoin(nights, nights.c.job_id == jobs.c.id)
        .outerjoin(schedules, schedules.c.id == nights.c.schedule_id)
        .where(jobs.c.id.in_(job_ids))
    )
    return {job_id: Origin(*labels) for job_id, *labels in db.execute(query)}
