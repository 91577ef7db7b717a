"""The scheduler's duties for schedules and alerts."""

from datetime import datetime

import sqlalchemy as sa

from orchestrator.drift.judging import judge_ended
from orchestrator.reviews.sampling import sample_due
from orchestrator.schedules.firing import fire_due
from workers import webhooks
from workers.duties import Duty
from workers.webhooks_settings import Alerting


def duties(alerting: Alerting) -> list[Duty]:
    return [
        Duty("firing", lambda engine: fire_due(engine, _now(engine))),
        Duty("judging", judge_ended, every_seconds=0.5),
        Duty("sampling", lambda engine: sample_due(engine, _now(engine)), every_seconds=2),
        *webhooks.duties(alerting),
    ]


def _now(engine: sa.Engine) -> datetime:
    # The database's clock is the one that every scheduler shares.
    with engine.connect() as db:
        return db.execute(sa.select(sa.func.now())).scalar_one()
