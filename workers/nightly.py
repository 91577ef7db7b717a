"""The scheduler's duties for schedules and alerts."""

import sqlalchemy as sa

from orchestrator.drift.judging import judge_ended
from orchestrator.schedules.firing import fire_due
from workers.duties import Duty


def duties() -> list[Duty]:
    return [Duty("firing", _fire), Duty("judging", judge_ended, every_seconds=0.5)]


def _fire(engine: sa.Engine) -> None:
    # The database's clock is the one that every scheduler shares.
    with engine.connect() as db:
        now = db.execute(sa.select(sa.func.now())).scalar_one()
    fire_due(engine, now)
