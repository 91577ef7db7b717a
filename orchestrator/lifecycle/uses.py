"""Which models a project's jobs have used."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.jobs.views import Plan
from orchestrator.lifecycle.tables import model_uses


def note_use(db: sa.Connection, job: Any, plan: Plan, *, scheduled: bool, as_baseline: bool) -> None:
    models = sorted({model.settings.model for model in plan.models.values() if not model.recording})
    if not models:
        return
    use = {
        "job_number": job.number if as_baseline else None,
        "asked_at": None if scheduled else job.created_at,
    }
    rows = insert(model_uses).values([{"project": job.project, "model": model} | use for model in models])
    latest = {name: sa.func.greatest(model_uses.c[name], rows.excluded[name]) for name in use}
    db.execute(rows.on_conflict_do_update(model_uses.primary_key, set_=latest))
