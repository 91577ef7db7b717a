"""A project's models, each with its standing."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import timedelta

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.jobs.tables import jobs
from orchestrator.lifecycle.standing import standings
from orchestrator.lifecycle.tables import model_uses
from orchestrator.lifecycle.views import ModelView, Standing
from orchestrator.providers.catalogue import REPLAY
from orchestrator.providers.queries import published
from orchestrator.schedules.tables import schedules

RECENT = timedelta(days=14)


def list_models(db: sa.Connection, caller: Caller) -> list[ModelView]:
    caller.require("viewer")
    return _views(db, caller.project, standings(db, published(db).values()), unannounced_too=True)


def ending_in_use(db: sa.Connection, projects: Collection[str]) -> list[tuple[str, ModelView]]:
    """Each project's models that are retired, or close to it."""
    ending = {model: each for model, each in standings(db, published(db).values()).items() if each.ending}
    if not ending:
        return []
    return [
        (project, view)
        for project in projects
        for view in _views(db, project, ending, unannounced_too=False)
        if view.in_use
    ]


def _views(
    db: sa.Connection, project: str, known: Mapping[str, Standing], *, unannounced_too: bool
) -> list[ModelView]:
    recent = model_uses.c.asked_at > sa.func.now() - RECENT
    query = (
        sa.select(model_uses.c.model, recent.label("recent"), jobs.c.id)
        .outerjoin(jobs, (jobs.c.project == project) & (jobs.c.number == model_uses.c.job_number))
        .where(
            model_uses.c.project == project, sa.true() if unannounced_too else model_uses.c.model.in_(known)
        )
    )
    uses = {row.model: row for row in db.execute(query)}
    scheduled = _scheduled(db, project)
    models = {model for model, standing in known.items() if standing.state != "active" or standing.retires_on}
    if unannounced_too:
        models |= {*uses, *scheduled}
    return [
        ModelView(
            **dict(known.get(model) or Standing(model=model)),
            in_use=model in scheduled or bool(model in uses and uses[model].recent),
            schedules=sorted(scheduled.get(model, ())),
            last_job_id=uses[model].id if model in uses else None,
        )
        for model in sorted(models)
    ]


def _scheduled(db: sa.Connection, project: str) -> dict[str, set[str]]:
    """The schedules that are not paused, by the models that they name."""
    query = sa.select(schedules).where(schedules.c.project == project, schedules.c.next_due_at.is_not(None))
    names = defaultdict(set)
    for schedule in db.execute(query.with_only_columns(schedules.c.name, schedules.c.spec)):
        for settings in schedule.spec["job"]["models"].values():
            if not settings["model"].startswith(f"{REPLAY}/"):
                names[settings["model"]].add(schedule.name)
    return names
