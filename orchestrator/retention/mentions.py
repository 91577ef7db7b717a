"""Erasing a case from the messages that quote it: in reports, alerts and the audit log."""

import json
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from orchestrator.access.tables import audit_log
from orchestrator.alerts.tables import alert_events, alerts
from orchestrator.calls.tables import calls
from orchestrator.choosing.tables import comparisons
from orchestrator.jobs.tables import jobs
from orchestrator.reports.tables import reports
from orchestrator.retention import traces
from orchestrator.retention.files import blank_broken
from orchestrator.retention.subject import Subject
from orchestrator.retention.views import ERASED
from orchestrator.text import dump_json, storable
from orchestrator.trials.tables import grades, trials


def erase_mentions(db: sa.Connection, subject: Subject) -> None:
    """Before its trials are emptied, since their causes are what was quoted."""
    causes = _causes(db, subject)
    _erase_from_reports(db, subject, causes)
    quoted = {cause.rstrip(".") for cause in causes} | set(subject.phrases)
    texts = sorted((text for text in quoted if len(text) >= traces.SHORTEST), key=len, reverse=True)
    ran = jobs.c.id.in_(subject.job_ids)
    its_alerts = sa.select(alerts.c.id).where(alerts.c.project == subject.project)
    for column, which in (
        (jobs.c.stop_cause, ran),
        (reports.c.body, reports.c.job_id.in_(subject.job_ids)),
        (comparisons.c.stop_cause, comparisons.c.project == subject.project),
        (comparisons.c.findings, comparisons.c.project == subject.project),
        (alerts.c.summary, alerts.c.project == subject.project),
        (alert_events.c.body, alert_events.c.alert_id.in_(its_alerts)),
    ):
        _blank_out(db, column, which, texts)
    # A request is cut short when it is logged, so there is no telling where the case's part of it ends.
    spelled = [*subject.phrases, *(json.dumps(phrase)[1:-1] for phrase in subject.phrases)]
    db.execute(
        sa.update(audit_log)
        .where(audit_log.c.project == subject.project, has_any(audit_log.c.request, spelled))
        .values(request=ERASED)
    )


def _causes(db: sa.Connection, subject: Subject) -> set[str]:
    ids = sa.any_(sa.literal(subject.trial_ids, sa.ARRAY(sa.BigInteger)))
    errors = sa.select(grades.c.body).where(grades.c.trial_id == ids, grades.c.status == "error")
    found = [
        *(row.broken for row in subject.rows),
        *(grade.get("cause") for grade in db.scalars(errors)),
        *db.scalars(sa.select(trials.c.cause).where(trials.c.id == ids, trials.c.status == "error")),
        *db.scalars(sa.select(calls.c.fault).where(calls.c.trial_id == ids).distinct()),
    ]
    return {storable(cause) for cause in found if cause}


def _erase_from_reports(db: sa.Connection, subject: Subject, causes: set[str]) -> None:
    for job_id in subject.job_ids:
        for row in db.execute(sa.select(reports).filter_by(job_id=job_id)).all():
            errors = row.body.get("error_causes", {})
            body = row.body | {
                "broken_cases": blank_broken(row.body["broken_cases"], subject.case_id),
                "error_causes": {kind: ERASED if one in causes else one for kind, one in errors.items()},
            }
            if body != row.body:
                db.execute(
                    sa.update(reports).filter_by(job_id=job_id, revision=row.revision).values(body=body)
                )


def _blank_out(
    db: sa.Connection, column: sa.Column[Any], which: sa.ColumnElement[bool], texts: list[str]
) -> None:
    key = list(column.table.primary_key)
    for value, *identity in db.execute(sa.select(column, *key).where(which, has_any(column, texts))).all():
        this = (part == found for part, found in zip(key, identity, strict=True))
        db.execute(sa.update(column.table).where(*this).values({column: traces.without(value, texts)}))


def has_any(column: sa.Column[Any], texts: Iterable[str]) -> sa.ColumnElement[bool]:
    written = [dump_json(text)[1:-1] if isinstance(column.type, sa.JSON) else text for text in texts]
    wanted = sa.func.unnest(sa.literal(written, sa.ARRAY(sa.Text))).column_valued("wanted")
    return sa.exists().where(sa.func.strpos(sa.cast(column, sa.Text), wanted) > 0)
