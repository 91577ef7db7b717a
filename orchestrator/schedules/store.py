"""Making, changing and reading schedules."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.caller import Caller
from orchestrator.alerts import store as alerts
from orchestrator.database.pages import Window, read_page
from orchestrator.errors import BadInputError, ConflictError, NotFoundError, choices
from orchestrator.jobs.planning import make_plan
from orchestrator.jobs.unpriced import explain, first_unpriced
from orchestrator.schedules import budget
from orchestrator.schedules.cron import next_due
from orchestrator.schedules.spec import ScheduleSpec, SeedSpec
from orchestrator.schedules.tables import nights, schedules
from orchestrator.schedules.views import Night, Schedule
from orchestrator.shapes import Page
from orchestrator.statistics.drift_tracks import WARM_NIGHTS

SCHEDULES = sa.select(*(column for column in schedules.c if column is not schedules.c.watch))
"""Without the detectors' state, which is large."""
_SEEDED_NIGHTS = 14
_NIGHTS = sa.select(*(nights.c[name] for name in Night.model_fields))


def create(db: sa.Connection, caller: Caller, spec: ScheduleSpec, now: datetime) -> None:
    _check(db, caller, spec)
    if not _insert(db, caller, spec, now):
        raise ConflictError(f"there is already a schedule {spec.name!r}; PUT replaces one")


def apply(db: sa.Connection, caller: Caller, spec: ScheduleSpec, now: datetime) -> None:
    """Make it, or replace its settings and keep its history."""
    _check(db, caller, spec)
    if _insert(db, caller, spec, now):
        return
    row = schedule_row(db, caller, spec.name, lock=True)
    change(db, row, spec=_stored(spec))
    paused = row.next_due_at is None if spec.paused is None else spec.paused
    if paused:
        pause(db, caller, spec.name)
    elif row.next_due_at is None or (row.spec["cron"], row.spec["timezone"]) != (spec.cron, spec.timezone):
        change(db, row, next_due_at=next_due(spec.cron, spec.timezone, now))
    budget.set_limit(db, row, spec.monthly_budget_usd)


def pause(db: sa.Connection, caller: Caller, name: str) -> None:
    change(db, schedule_row(db, caller, name, lock=True), next_due_at=None, runs_owed=0)


def resume(db: sa.Connection, caller: Caller, name: str, now: datetime) -> None:
    """What fell due during the pause is not caught up."""
    row = schedule_row(db, caller, name, lock=True)
    if row.next_due_at is None:
        change(db, row, next_due_at=next_due(row.spec["cron"], row.spec["timezone"], now))


def seed(db: sa.Connection, caller: Caller, name: str, spec: SeedSpec) -> None:
    row = schedule_row(db, caller, name, lock=True)
    owed = max(_SEEDED_NIGHTS - row.history_nights, 0) if spec.nights is None else spec.nights
    change(db, row, runs_owed=owed, owed_for="seed")


def delete(db: sa.Connection, caller: Caller, name: str) -> None:
    """With its history. Its jobs and alerts stay."""
    row = schedule_row(db, caller, name, lock=True)
    for kind in alerts.firing_for(db, row.project, name):
        alerts.resolve_alert(db, row.project, kind, name, f"{caller.name} deleted the schedule.")
    db.execute(sa.delete(schedules).where(schedules.c.id == row.id))


def change(db: sa.Connection, row: Any, **values: object) -> None:
    db.execute(sa.update(schedules).where(schedules.c.id == row.id).values(values))


def schedule_row(db: sa.Connection, caller: Caller, name: str, *, lock: bool = False) -> Any:
    """A lock is for a change, so it takes a runner."""
    caller.require("runner" if lock else "viewer")
    query = SCHEDULES.filter_by(project=caller.project, name=name)
    row = db.execute(query.with_for_update() if lock else query).first()
    if row is None:
        known = db.scalars(sa.select(schedules.c.name).filter_by(project=caller.project))
        raise NotFoundError(f"there is no schedule {name!r}; {choices(name, known)}")
    return row


def get_schedule(db: sa.Connection, caller: Caller, name: str) -> Schedule:
    return _view(db, schedule_row(db, caller, name))


def list_schedules(db: sa.Connection, caller: Caller, window: Window) -> Page[Schedule]:
    caller.require("viewer")
    query = SCHEDULES.filter_by(project=caller.project)
    return read_page(db, query, schedules.c.id, window, lambda row: _view(db, row))


def list_nights(db: sa.Connection, caller: Caller, name: str, window: Window) -> Page[Night]:
    return _nights(db, schedule_row(db, caller, name).id, window)


def _nights(db: sa.Connection, schedule_id: int, window: Window) -> Page[Night]:
    query = _NIGHTS.where(nights.c.schedule_id == schedule_id)
    return read_page(db, query, nights.c.id, window, lambda row: Night(**row._mapping), newest_first=True)


def _check(db: sa.Connection, caller: Caller, spec: ScheduleSpec) -> None:
    try:
        plan = make_plan(db, caller, spec.job).plan
    except BadInputError as error:
        placed = (
            problem.model_copy(update={"field": f"job.{problem.field}" if problem.field else "job"})
            for problem in error.problems
        )
        raise type(error)(*placed) from None
    if spec.monthly_budget_usd is not None and (model := first_unpriced(plan.models.values())):
        refusal = explain(model, "no monthly budget could hold")
        raise BadInputError.at(f"{refusal}Or leave the monthly budget out.", field="monthly_budget_usd")


def _insert(db: sa.Connection, caller: Caller, spec: ScheduleSpec, now: datetime) -> bool:
    row = insert(schedules).values(
        project=caller.project,
        name=spec.name,
        spec=_stored(spec),
        next_due_at=None if spec.paused else next_due(spec.cron, spec.timezone, now),
        created_by=caller.name,
    )
    return db.scalar(row.on_conflict_do_nothing().returning(schedules.c.id)) is not None


def _stored(spec: ScheduleSpec) -> dict[str, Any]:
    job = spec.job.model_dump(mode="json", exclude_unset=True)
    return spec.model_dump(mode="json", exclude={"paused", "job"}) | {"job": job}


def _view(db: sa.Connection, row: Any) -> Schedule:
    return Schedule(
        **row.spec,
        spent_this_month_usd=budget.spent_this_month(db, row),
        unpriced_this_month=budget.unpriced_this_month(db, row),
        paused=row.next_due_at is None,
        next_due_at=row.next_due_at,
        last_success_at=row.last_success_at,
        last_night=next(iter(_nights(db, row.id, Window(limit=1)).items), None),
        warming_up=row.history_nights < WARM_NIGHTS,
        history_nights=row.history_nights,
        runs_owed=row.runs_owed,
        firing=list(alerts.firing_for(db, row.project, row.name)),
        created_at=row.created_at,
    )
