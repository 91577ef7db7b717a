"""The audit log. An entry is committed before its request is served, so a crash cannot lose it."""

from collections.abc import Collection
from typing import Literal

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.access.tables import audit_log
from orchestrator.access.views import AuditEntry
from orchestrator.alerts.tables import alerts
from orchestrator.database.pages import Window, read_page
from orchestrator.jobs.tables import IS_EVAL, jobs
from orchestrator.shapes import Page
from orchestrator.testsets.tables import cases
from orchestrator.text import storable
from orchestrator.trials.tables import OF_JOB, trials
from orchestrator.versions.tables import versions

Kind = Literal["change", "held_out_read"]

_REQUEST_LENGTH = 4000


def begin(db: sa.Connection, caller: Caller, kind: Kind, action: str, path: str, request: str | None) -> int:
    row = sa.insert(audit_log).values(
        project=caller.project,
        actor=caller.name,
        kind=kind,
        action=action,
        path=storable(path),
        request=request and storable(request, _REQUEST_LENGTH),
    )
    return int(db.execute(row.returning(audit_log.c.id)).scalar_one())


def conclude(db: sa.Connection, entry_id: int, status: int, result: str | None) -> None:
    values = {"status": status, "result": result and storable(result, 200)}
    db.execute(sa.update(audit_log).where(audit_log.c.id == entry_id).values(values))


def has_held_out(
    db: sa.Connection,
    caller: Caller,
    job_ids: Collection[str],
    trial_id: int | None,
    version: tuple[str, int] | None,
) -> bool:
    """Whether any of these jobs, this trial or this test-set version involves a held-out case."""
    mine = jobs.c.project == caller.project
    ran = sa.select(jobs.c.plan).where(mine, IS_EVAL, jobs.c.id.in_(job_ids))
    if job_ids and any(plan["holdout"] != "exclude" for plan in db.scalars(ran)):
        return True
    if trial_id is not None:
        return bool(
            db.scalar(sa.select(trials.c.holdout).join(jobs, OF_JOB).where(mine, trials.c.id == trial_id))
        )
    if version is None:
        return False
    name, number = version
    named = sa.select(versions.c.id).filter_by(project=caller.project, name=name, number=number)
    return bool(db.scalar(sa.select(sa.exists().where(cases.c.version_id.in_(named), cases.c.holdout))))


def alerts_name_held_out(db: sa.Connection, caller: Caller) -> bool:
    named = sa.cast(alerts.c.explanation, sa.Text).contains('"holdout":true')
    return bool(db.scalar(sa.select(sa.exists().where(alerts.c.project == caller.project, named))))


def list_entries(
    db: sa.Connection, caller: Caller, window: Window, *, kind: Kind | None, actor: str | None
) -> Page[AuditEntry]:
    caller.require("admin")
    wanted = {name: value for name, value in (("kind", kind), ("actor", actor)) if value}
    query = sa.select(audit_log).filter_by(project=caller.project, **wanted)
    return read_page(
        db, query, audit_log.c.id, window, lambda row: AuditEntry(**row._asdict()), newest_first=True
    )
