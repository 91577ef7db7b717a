"""One scrape: all that a caller may see, at one moment."""

from dataclasses import dataclass

import sqlalchemy as sa
from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric

from orchestrator.access.caller import Caller
from orchestrator.access.tables import projects
from orchestrator.database.engine import snapshot
from orchestrator.errors import ForbiddenError
from orchestrator.metrics import eval_metrics, schedule_metrics, service_metrics
from orchestrator.metrics.counting import count_a_little


@dataclass(frozen=True)
class _Collected:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def scrape(engine: sa.Engine, caller: Caller) -> bytes:
    """In Prometheus's text format."""
    if caller.role not in ("scraper", "admin"):
        raise ForbiddenError(
            f"this needs the role scraper or admin, and the token has the role {caller.role}"
        )
    count_a_little(engine)
    with snapshot(engine) as db:
        # With a long queue Postgres would compile these queries, which takes longer than running them.
        db.execute(sa.text("SET LOCAL jit = off"))
        every = sa.select(projects.c.name).order_by(projects.c.name)
        names = list(db.scalars(every)) if caller.all_projects else [caller.project]
        families = [
            *eval_metrics.results(db, names),
            *eval_metrics.spending(db, names),
            *service_metrics.queue(db, names),
            *service_metrics.waiting(db, names),
            *service_metrics.fleet(db),
            *schedule_metrics.collect(db, names),
        ]
    return generate_latest(_Collected(families))
