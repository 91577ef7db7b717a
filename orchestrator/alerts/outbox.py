"""Getting each alert event to each webhook at least once, and one alert's events in order."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from orchestrator.alerts.tables import alert_events, deliveries
from orchestrator.alerts.views import Alert

_STALE = alert_events.c.created_at < sa.func.now() - timedelta(days=1)
# Longer than a request can take. If its sender dies, another scheduler takes over then.
_CLAIM = timedelta(seconds=60)
_LONGEST_PAUSE_SECONDS = 600
_BATCH = 100


@dataclass(frozen=True)
class Parcel:
    event_id: int
    webhook: str
    attempt: int
    alert: Alert


def address(db: sa.Connection, webhooks_for: Callable[[Alert], Iterable[str]]) -> None:
    """Give new events their deliveries, and give up on those that are a day old."""
    # Waiting for another scheduler's rows, where skipping them could let a later event overtake.
    new = sa.select(alert_events, _STALE.label("stale")).where(~alert_events.c.addressed)
    for event in db.execute(
        new.order_by(alert_events.c.id).limit(_BATCH).with_for_update(key_share=True)
    ).all():
        for name in () if event.stale else webhooks_for(Alert.model_validate(event.body)):
            db.execute(sa.insert(deliveries).values(event_id=event.id, webhook=name))
        db.execute(sa.update(alert_events).filter_by(id=event.id).values(addressed=True))
    old = (
        (deliveries.c.event_id == alert_events.c.id)
        & _STALE
        & (deliveries.c.next_attempt_at <= sa.func.now())
    )
    db.execute(sa.update(deliveries).where(deliveries.c.state == "pending", old).values(state="abandoned"))


def claim(db: sa.Connection, webhook: str) -> Parcel | None:
    earlier, its_event = deliveries.alias(), alert_events.alias()
    held_up = sa.exists().where(
        earlier.c.webhook == webhook,
        earlier.c.state == "pending",
        earlier.c.event_id < deliveries.c.event_id,
        earlier.c.event_id == its_event.c.id,
        its_event.c.alert_id == alert_events.c.alert_id,
    )
    row = db.execute(
        sa.select(deliveries.c.event_id, deliveries.c.attempts, alert_events.c.body)
        .join_from(deliveries, alert_events)
        .where(deliveries.c.webhook == webhook, deliveries.c.state == "pending", ~held_up)
        .where(deliveries.c.next_attempt_at <= sa.func.now())
        .order_by(deliveries.c.event_id)
        .limit(1)
        .with_for_update(of=deliveries, skip_locked=True)
    ).first()
    if row is None:
        return None
    parcel = Parcel(row.event_id, webhook, row.attempts + 1, Alert.model_validate(row.body))
    db.execute(_update(parcel).values(attempts=parcel.attempt, next_attempt_at=sa.func.now() + _CLAIM))
    return parcel


def settle(db: sa.Connection, parcel: Parcel, fault: str | None) -> None:
    if fault is None:
        db.execute(_update(parcel).values(state="delivered", fault=None))
        return
    pause = timedelta(seconds=min(2 ** (parcel.attempt - 1), _LONGEST_PAUSE_SECONDS))
    mine = _update(parcel).filter_by(state="pending", attempts=parcel.attempt)
    db.execute(mine.values(fault=fault, next_attempt_at=sa.func.now() + pause))


def _update(parcel: Parcel) -> sa.Update:
    return sa.update(deliveries).filter_by(event_id=parcel.event_id, webhook=parcel.webhook)
