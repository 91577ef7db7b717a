"""The scheduler's duties for schedules and alerts."""

import sqlalchemy as sa

from orchestrator.schedules.firing import fire_due
from workers.duties import Duty


def duties() -> list[Duty]:
    return [Duty("firing", _fire)]


def _fire(engine: sa.Engine) -> None:
    # The database's clock is the one that every scheduler shares.
    with engine.connect() as db:
        now = db.execute(sa.select(sa.func.now())).scalar_one()
    fire_due(engine, now)
