"""Which models a project's jobs have used."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.jobs.views import Plan
from orchestrator.lifecycle.tables import model_uses


def note_use(db: sa.Connection, job: Any, plan: Plan, *, scheduled: bool, complete: bool) -> None:
    models = sorted({model.settings.model for model in plan.models.values() if not model.recording})
    if not models:
        return
    # Running held-out cases again is for an admin to choose, so such a job is never the baseline.
    is_baseline = complete and plan.holdout == "exclude"
    use = {
        "job_number": job.number if is_baseline else None,
        "asked_at": None if scheduled else job.created_at,
    }
    rows = insert(model_uses).values([{"project": job.project, "model": model} | use for model in models])
    latest = {name: sa.func.greatest(model_uses.c[name], rows.excluded[name]) for name in use}
    db.execute(rows.on_conflict_do_update(model_uses.primary_key, set_=latest))
