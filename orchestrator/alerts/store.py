"""Raising, resolving and reading alerts. At most one of a kind fires for a subject."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.caller import Caller
from orchestrator.alerts.tables import alert_events, alerts, deliveries
from orchestrator.alerts.views import Alert, AlertDetail, AlertKind, AlertState, Delivery, Explanation
from orchestrator.database.pages import Window, read_page
from orchestrator.errors import NotFoundError
from orchestrator.shapes import Page
from orchestrator.text import storable


def raise_alert(
    db: sa.Connection,
    project: str,
    kind: AlertKind,
    subject: str,
    summary: str,
    *,
    schedule: str | None = None,
    step: str | None = None,
    job_id: str | None = None,
    explanation: Explanation | None = None,
    tell_again: bool = False,
) -> None:
    """One that is already firing is brought up to date, and nobody hears of it unless `tell_again`."""
    key = {"project": project, "kind": kind, "subject": subject}
    facts = {
        "summary": storable(summary),
        "schedule": schedule,
        "step": step,
        "job_id": job_id,
        "explanation": explanation and explanation.model_dump(mode="json"),
    }
    firing = sa.update(alerts).filter_by(state="firing", **key)
    if tell_again:
        firing = firing.values(acknowledged_at=None, acknowledged_by=None)
    if row := db.execute(firing.values(updated_at=sa.func.now(), **facts).returning(alerts)).first():
        if tell_again:
            _announce(db, row)
        return
    new = insert(alerts).values(**key, **facts).on_conflict_do_nothing()
    if row := db.execute(new.returning(alerts)).first():
        _announce(db, row)


def resolve_alert(
    db: sa.Connection, project: str, kind: AlertKind, subject: str, resolution: str, *, quietly: bool = False
) -> None:
    """Nothing happens unless it is firing. `quietly` tells no webhook."""
    resolved = (
        sa.update(alerts)
        .filter_by(project=project, kind=kind, subject=subject, state="firing")
        .values(state="resolved", resolution=storable(resolution))
        .values(resolved_at=sa.func.now(), updated_at=sa.func.now())
    )
    if (row := db.execute(resolved.returning(alerts)).first()) and not quietly:
        _announce(db, row)


def firing_for(db: sa.Connection, project: str, schedule: str) -> list[AlertKind]:
    query = sa.select(alerts.c.kind).filter_by(project=project, subject=schedule, schedule=schedule)
    return list(db.scalars(query.filter_by(state="firing").order_by(alerts.c.id)))


def list_alerts(
    db: sa.Connection,
    caller: Caller,
    window: Window,
    *,
    state: AlertState | None = None,
    kind: AlertKind | None = None,
    schedule: str | None = None,
) -> Page[Alert]:
    caller.require("viewer")
    wanted = {"project": caller.project, "state": state, "kind": kind, "schedule": schedule}
    query = sa.select(alerts).filter_by(**{name: value for name, value in wanted.items() if value})
    return read_page(db, query, alerts.c.id, window, lambda row: _view(row, caller), newest_first=True)


def get_alert(db: sa.Connection, caller: Caller, alert_id: int) -> AlertDetail:
    caller.require("viewer")
    row = db.execute(sa.select(alerts).filter_by(id=alert_id, project=caller.project)).first()
    if row is None:
        raise NotFoundError(f"there is no alert {alert_id}")
    sent = db.execute(
        sa.select(deliveries, alert_events.c.body)
        .join_from(deliveries, alert_events)
        .where(alert_events.c.alert_id == alert_id)
        .order_by(deliveries.c.event_id, deliveries.c.webhook)
    )
    return AlertDetail(
        **dict(_view(row, caller)),
        deliveries=[Delivery.model_validate({**each._mapping, "event": each.body["state"]}) for each in sent],
    )


def acknowledge(db: sa.Connection, caller: Caller, alert_id: int) -> None:
    """Say that someone is on it. It fires until its cause has gone."""
    caller.require("runner")
    db.execute(
        sa.update(alerts)
        .filter_by(id=alert_id, project=caller.project, acknowledged_at=None)
        .values(acknowledged_at=sa.func.now(), acknowledged_by=caller.name)
    )


def _view(row: Any, caller: Caller | None) -> Alert:
    alert = Alert.model_validate(dict(row._mapping))
    return alert if caller and caller.sees_held_out else alert.without_held_out()


def _announce(db: sa.Connection, row: Any) -> None:
    db.execute(sa.insert(alert_events).values(alert_id=row.id, body=_view(row, None).model_dump(mode="json")))
