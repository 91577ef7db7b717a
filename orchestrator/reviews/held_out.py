"""Whether a read of candidates or reviews shows a held-out case, and so belongs in the audit log."""

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.reviews.tables import candidates, reviews
from orchestrator.testsets.tables import cases
from orchestrator.versions.tables import versions


def among_candidates(db: sa.Connection, caller: Caller) -> bool:
    """An open one lists the held-out cases that it nearly repeats."""
    mine = candidates.c.project == caller.project
    waiting = sa.select(candidates.c.test_set).where(mine, candidates.c.status == "open")
    named = sa.select(versions.c.id).where(versions.c.project == caller.project, versions.c.name.in_(waiting))
    near = sa.exists().where(cases.c.version_id.in_(named), cases.c.holdout)
    return bool(db.scalar(sa.select(sa.exists().where(mine, candidates.c.holdout) | near)))


def among_reviews(db: sa.Connection, caller: Caller, review_id: int | None) -> bool:
    shown = sa.exists().where(reviews.c.project == caller.project, reviews.c.holdout)
    return bool(db.scalar(sa.select(shown.where(reviews.c.id == review_id) if review_id else shown)))
