"""Reading a schedule's complete nights back."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from orchestrator.drift.explaining import PastNight, Spell
from orchestrator.drift.records import Record
from orchestrator.drift.watch import Watch
from orchestrator.schedules.tables import nights
from orchestrator.statistics.drift import Kind

_BEFORE, _LATEST = 14, 7


def last_record(db: sa.Connection, schedule_id: int) -> Record:
    return _past(_rows(db, schedule_id, 0, 1)[0]).record


def spell_of(db: sa.Connection, schedule_id: int, watch: Watch, kind: Kind) -> Spell:
    episode = watch.episodes[kind]
    length = watch.night - episode.since + 1
    # Nothing from before a person accepted a new level says what is usual now.
    usable = episode.since - watch.accepted.get(kind, 1)
    before = _rows(db, schedule_id, length, min(usable, _BEFORE))
    steady = [row for row in before if row.verdict != "drift"]
    return Spell(
        before=[_past(row) for row in steady or before],
        began_at=_rows(db, schedule_id, length - 1, 1)[0].finished_at,
        raised=_past(_rows(db, schedule_id, watch.night - episode.raised, 1)[0]),
        latest=[_past(row) for row in _rows(db, schedule_id, 0, min(length, _LATEST))],
        nights=length,
    )


def _rows(db: sa.Connection, schedule_id: int, skip: int, count: int) -> Sequence[Any]:
    query = sa.select(nights).where(nights.c.schedule_id == schedule_id, nights.c.record.is_not(None))
    return db.execute(query.order_by(nights.c.id.desc()).offset(skip).limit(count)).all()


def _past(row: Any) -> PastNight:
    return PastNight(row.job_id, row.finished_at, Record.model_validate(row.record))
