"""Reports by revision. A running job's is built for each reader, and an ended job's is kept."""

from typing import Any

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.database.engine import snapshot
from orchestrator.errors import NotFoundError
from orchestrator.jobs.queries import job_row
from orchestrator.reports.build import build_report
from orchestrator.reports.tables import reports
from orchestrator.reports.views import Report
from orchestrator.results.store import keep_results
from orchestrator.reviews import judges
from orchestrator.scenarios.levels import with_reviews


def get_report(engine: sa.Engine, caller: Caller, job_id: str, revision: int | None = None) -> Report:
    report = whole_report(engine, caller, job_id, revision)
    with engine.connect() as db:
        checks = judges.for_report(db, caller, report.plan, report.graded_against)
        levels = with_reviews(db, caller, job_id, str(report.graded_against), report.levels)
    report = report.model_copy(update={"judges": checks, "levels": levels})
    if report.plan.holdout == "exclude" or caller.sees_held_out:
        return report
    note = "This job ran held-out cases, so only an admin sees more than its totals."
    # A field's name and its choices come from the cases, and a pipeline can make an input an unasked field.
    nameless: dict[str, object] = {"by_field": {}, "unasked": {}}
    steps = {name: step.model_copy(update=nameless) for name, step in report.steps.items()}
    hidden = {"tags": {}, "origins": {}, "broken_cases": [], "steps": steps, "notes": [*report.notes, note]}
    return report.model_copy(update=nameless | hidden)


def keep_report(db: sa.Connection, job: Any) -> Report:
    """The report of an ended job's current revision, stored if it was not. The job must be locked."""
    keep_results(db, job)
    if kept := _kept(db, job.id, job.revision):
        return kept
    report = build_report(db, job)
    db.execute(
        sa.insert(reports).values(job_id=job.id, revision=job.revision, body=report.model_dump(mode="json"))
    )
    return report


def whole_report(engine: sa.Engine, caller: Caller, job_id: str, revision: int | None) -> Report:
    """With all that it says of held-out cases, so it is never shown as it is."""
    while True:
        with snapshot(engine) as db:
            job = job_row(db, caller, job_id)
            revision = revision or job.revision
            if revision > job.revision:
                raise NotFoundError(f"job {job_id} has no revision {revision}; its latest is {job.revision}")
            if kept := _kept(db, job_id, revision):
                return kept
            if job.finished_at is None:
                return build_report(db, job)
        with engine.begin() as db:
            job = job_row(db, caller, job_id, lock=True)
            # If it has just been opened again, that kept the revision's report for the next turn to find.
            if job.revision == revision:
                return keep_report(db, job)


def _kept(db: sa.Connection, job_id: str, revision: int) -> Report | None:
    body = db.scalar(
        sa.select(reports.c.body).where(reports.c.job_id == job_id, reports.c.revision == revision)
    )
    return None if body is None else Report.model_validate(body)
