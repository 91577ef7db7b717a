"""An alert for each model that a project uses and is about to lose, or has lost."""

import shlex

import sqlalchemy as sa

from orchestrator.access.tables import projects
from orchestrator.alerts.store import raise_alert, resolve_alert
from orchestrator.alerts.tables import alerts
from orchestrator.alerts.views import AlertKind
from orchestrator.database.engine import brief
from orchestrator.lifecycle.queries import ending_in_use
from orchestrator.lifecycle.views import ModelView
from orchestrator.providers.queries import published
from orchestrator.text import storable

_KINDS: tuple[AlertKind, ...] = ("model_retiring", "model_retired")
_LOCK = 0x7472_6C63


def review_models(engine: sa.Engine) -> None:
    with brief(engine) as db:
        # With every worker long gone nothing is known, which must not read as good news.
        if not db.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(_LOCK))) or not published(db):
            return
        query = sa.select(alerts).where(alerts.c.state == "firing", alerts.c.kind.in_(_KINDS))
        firing = {(row.project, row.kind, row.subject): row.summary for row in db.execute(query)}
        retired = set()
        for project, model in ending_in_use(db, db.scalars(sa.select(projects.c.name)).all()):
            kind: AlertKind = "model_retired" if model.state == "retired" else "model_retiring"
            if model.state == "retired":
                retired.add((project, model.model))
            if firing.pop((project, kind, model.model), None) != (summary := _summary(model)):
                raise_alert(db, project, kind, model.model, summary)
        for project, kind, name in firing:
            if (project, name) in retired:
                resolve_alert(db, project, kind, name, "It is now retired.", quietly=True)
            else:
                resolve_alert(
                    db, project, kind, name, "It is no longer in use, or its retirement was put off."
                )


def _summary(model: ModelView) -> str:
    users = f"It is named by {', '.join(model.schedules)}" if model.schedules else "A recent job used it"
    command = shlex.join(("trialyard", *model.compare_words()))
    return storable(f"{model.describe()}. {users}. To try a replacement: {command}")
