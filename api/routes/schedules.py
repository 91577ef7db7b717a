"""Schedules and their alerts."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Path

from api.parameters import Asker, Database, Paging
from orchestrator.alerts import store as alerts
from orchestrator.alerts.views import Alert, AlertDetail, AlertKind, AlertState
from orchestrator.database.engine import snapshot
from orchestrator.drift import judging
from orchestrator.errors import BadInputError
from orchestrator.jobs.queries import get_job
from orchestrator.jobs.views import Job
from orchestrator.schedules import firing, store
from orchestrator.schedules.spec import AcceptSpec, ScheduleSpec, SeedSpec
from orchestrator.schedules.views import Night, Schedule
from orchestrator.shapes import Page


def _catch_up(engine: Database, caller: Asker) -> None:
    caller.require("viewer")
    judging.judge_ended(engine, caller)


router = APIRouter(prefix="/v1", tags=["schedules"], dependencies=[Depends(_catch_up)])

AlertId = Annotated[int, Path(ge=1, lt=2**63)]


@router.post("/schedules", status_code=201)
def create_schedule(spec: ScheduleSpec, engine: Database, caller: Asker) -> Schedule:
    with engine.begin() as db:
        store.create(db, caller, spec, datetime.now(UTC))
        return store.get_schedule(db, caller, spec.name)


@router.put("/schedules/{name}")
def apply_schedule(name: str, spec: ScheduleSpec, engine: Database, caller: Asker) -> Schedule:
    """Make the schedule, or replace its settings and keep its history."""
    if name != spec.name:
        raise BadInputError.at("is not the name in the address", field="name")
    with engine.begin() as db:
        store.apply(db, caller, spec, datetime.now(UTC))
        return store.get_schedule(db, caller, name)


@router.get("/schedules")
def list_schedules(engine: Database, caller: Asker, window: Paging) -> Page[Schedule]:
    with snapshot(engine) as db:
        return store.list_schedules(db, caller, window)


@router.get("/schedules/{name}")
def get_schedule(name: str, engine: Database, caller: Asker) -> Schedule:
    with snapshot(engine) as db:
        return store.get_schedule(db, caller, name)


@router.delete("/schedules/{name}", status_code=204)
def delete_schedule(name: str, engine: Database, caller: Asker) -> None:
    """Its history goes with it. Its jobs stay, and its alerts resolve."""
    with engine.begin() as db:
        store.delete(db, caller, name)


@router.get("/schedules/{name}/nights")
def list_nights(name: str, engine: Database, caller: Asker, window: Paging) -> Page[Night]:
    """Newest first."""
    with snapshot(engine) as db:
        return store.list_nights(db, caller, name, window)


@router.post("/schedules/{name}/run", status_code=201)
def run_schedule(name: str, engine: Database, caller: Asker) -> Job:
    """Run it now, paused or not. If its last job is still going, that is the answer."""
    with engine.begin() as db:
        return get_job(db, caller, firing.run_now(db, caller, name))


@router.post("/schedules/{name}/pause")
def pause_schedule(name: str, engine: Database, caller: Asker) -> Schedule:
    with engine.begin() as db:
        store.pause(db, caller, name)
        return store.get_schedule(db, caller, name)


@router.post("/schedules/{name}/resume")
def resume_schedule(name: str, engine: Database, caller: Asker) -> Schedule:
    with engine.begin() as db:
        store.resume(db, caller, name, datetime.now(UTC))
        return store.get_schedule(db, caller, name)


@router.post("/schedules/{name}/seed")
def seed_schedule(name: str, engine: Database, caller: Asker, spec: SeedSpec | None = None) -> Schedule:
    """Build its history with runs back to back. They stop at the first that is incomplete."""
    with engine.begin() as db:
        store.seed(db, caller, name, spec or SeedSpec())
        return store.get_schedule(db, caller, name)


@router.post("/schedules/{name}/accept")
def accept_level(name: str, engine: Database, caller: Asker, spec: AcceptSpec | None = None) -> Schedule:
    """Take the last complete night as the new normal, and resolve the alert about it."""
    with engine.begin() as db:
        judging.accept(db, caller, name, spec.kind if spec else None)
        return store.get_schedule(db, caller, name)


@router.get("/alerts")
def list_alerts(
    engine: Database,
    caller: Asker,
    window: Paging,
    state: AlertState | None = None,
    kind: AlertKind | None = None,
    schedule: str | None = None,
) -> Page[Alert]:
    """Newest first."""
    with snapshot(engine) as db:
        return alerts.list_alerts(db, caller, window, state=state, kind=kind, schedule=schedule)


@router.get("/alerts/{alert_id}")
def get_alert(alert_id: AlertId, engine: Database, caller: Asker) -> AlertDetail:
    """With what became of its webhooks."""
    with snapshot(engine) as db:
        return alerts.get_alert(db, caller, alert_id)


@router.post("/alerts/{alert_id}/acknowledge")
def acknowledge_alert(alert_id: AlertId, engine: Database, caller: Asker) -> AlertDetail:
    """Say that someone is on it. It fires until its cause has gone."""
    with engine.begin() as db:
        alerts.acknowledge(db, caller, alert_id)
        return alerts.get_alert(db, caller, alert_id)
