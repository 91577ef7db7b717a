"""The scheduler's duties for schedules and alerts."""

import sqlalchemy as sa

from orchestrator.drift.judging import judge_ended
from orchestrator.schedules.firing import fire_due
from workers import webhooks
from workers.duties import Duty
from workers.webhooks_settings import Alerting


def duties(alerting: Alerting) -> list[Duty]:
    return [
        Duty("firing", _fire),
        Duty("judging", judge_ended, every_seconds=0.5),
        *webhooks.duties(alerting),
    ]


def _fire(engine: sa.Engine) -> None:
    # The database's clock is the one that every scheduler shares.
    with engine.connect() as db:
        now = db.execute(sa.select(sa.func.now())).scalar_one()
    fire_due(engine, now)
