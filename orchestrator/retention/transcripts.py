"""Emptying trials of all that was said in them. What they scored, cost and took stays."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from orchestrator.calls.tables import calls
from orchestrator.database.columns import Json
from orchestrator.reviews.tables import labels, reviews
from orchestrator.trials.tables import grades, trials

# Lists of what stays, so that a field added to a grade later goes unless someone decides otherwise.
_OF_A_GRADE = ("status", "category", "handoff", "failed_step", "steps", "actions")
_OF_ITS_MARKS = {
    "fields": ("field", "step", "verdict", "quote_found", "labels"),
    "graders": ("type", "step", "passed", "score"),
}

_REWRITE_GRADE = (
    sa.update(grades)
    .where(grades.c.trial_id == sa.bindparam("trial"), grades.c.revision == sa.bindparam("of_revision"))
    .values(body=sa.bindparam("scores", type_=Json))
)


def empty(db: sa.Connection, trial_ids: Sequence[int], *, faults_too: bool) -> None:
    """A fault's text tells of an outage, and a report repeats it. But it may quote a request."""
    ids = sa.any_(sa.literal(list(trial_ids), sa.ARRAY(sa.BigInteger)))
    cause = None if faults_too else sa.case((trials.c.status == "error", trials.c.cause))
    db.execute(sa.update(trials).where(trials.c.id == ids).values(record=None, cause=cause))
    journal = sa.update(calls).where(calls.c.trial_id == ids)
    journal = journal.values(base_id=None, kept=0, added=[], head=None, reply=None)
    db.execute(journal.values(fault=None) if faults_too else journal)
    unread = ~sa.exists().where(labels.c.review_id == reviews.c.id)
    db.execute(sa.delete(reviews).where(reviews.c.trial_id == ids, unread))
    rewritten = [
        {"trial": row.trial_id, "of_revision": row.revision, "scores": scores}
        for row in db.execute(sa.select(grades).where(grades.c.trial_id == ids))
        if (scores := _scores(row.body)) != row.body
    ]
    if rewritten:
        db.execute(_REWRITE_GRADE, rewritten)


def _scores(grade: dict[str, Any]) -> dict[str, Any]:
    marks = {
        kind: [_only(mark, kept) for mark in grade[kind]]
        for kind, kept in _OF_ITS_MARKS.items()
        if kind in grade
    }
    return _only(grade, _OF_A_GRADE) | marks


def _only(stored: dict[str, Any], kept: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in stored.items() if name in kept}
