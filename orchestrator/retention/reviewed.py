"""Erasing a case from the review loop. A label's verdict stays, so a judge's record does too."""

from collections.abc import Collection

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.access.tables import audit_log
from orchestrator.errors import ConflictError
from orchestrator.retention.mentions import has_any
from orchestrator.retention.subject import Subject
from orchestrator.retention.views import ERASED
from orchestrator.reviews.candidates import row_of
from orchestrator.reviews.tables import candidates, judgements, labels, reviews


def erase_reviewed(db: sa.Connection, subject: Subject) -> tuple[int, int]:
    """Gives the numbers of candidates and of live replies that went."""
    ids = sa.any_(sa.literal(subject.trial_ids, sa.ARRAY(sa.BigInteger)))
    its = (reviews.c.trial_id == ids) | has_any(reviews.c.reply, subject.phrases)
    found = db.execute(
        sa.select(reviews.c.id, reviews.c.candidate_id).where(reviews.c.project == subject.project, its)
    )
    candidate_by_review = {row.id: row.candidate_id for row in found}
    made = {one for one in candidate_by_review.values() if one}
    is_alike = has_any(candidates.c.body, subject.phrases)
    query = sa.select(
        candidates.c.id, candidates.c.status, candidates.c.replaces, candidates.c.body, is_alike
    )
    query = query.filter_by(project=subject.project, test_set=subject.test_set)
    doomed = [
        number
        for number, status, replaces, body, alike in db.execute(query, execution_options={"yield_per": 200})
        # One that was accepted under another id is that case's.
        if body["id"] == subject.case_id
        or (status != "accepted" and (replaces == subject.case_id or alike or number in made))
    ]
    replies = _erase(db, subject.project, doomed, candidate_by_review, subject.trial_ids)
    # By the case's id, since a label outlives its trial.
    of_case = {"project": subject.project, "test_set": subject.test_set, "case_id": subject.case_id}
    db.execute(sa.update(labels).filter_by(**of_case).values(note=None))
    judged = judgements.c.label_id.in_(sa.select(labels.c.id).filter_by(**of_case))
    db.execute(sa.update(judgements).where(judged).values(condition=ERASED))
    return len(doomed), replies


def erase_candidate(db: sa.Connection, caller: Caller, candidate_id: int) -> None:
    """For one that never became a case."""
    caller.require("admin")
    row = row_of(db, caller, candidate_id, lock=True)
    if row.status == "accepted":
        raise ConflictError(
            f"candidate {row.id} is the case {row.body['id']!r} of {row.test_set}; erase that"
        )
    _erase(db, caller.project, [row.id], (), ())


def _erase(
    db: sa.Connection,
    project: str,
    candidate_ids: Collection[int],
    review_ids: Collection[int],
    trial_ids: Collection[int],
) -> int:
    """Gives the number of live replies that went."""
    sources = sa.select(reviews.c.id).where(reviews.c.candidate_id.in_(candidate_ids))
    review_ids = {*review_ids, *db.scalars(sources)}
    db.execute(sa.update(labels).where(labels.c.review_id.in_(review_ids)).values(note=None))
    live = sa.delete(reviews).where(reviews.c.id.in_(review_ids), reviews.c.source == "live")
    replies = db.execute(live).rowcount
    db.execute(sa.delete(candidates).where(candidates.c.id.in_(candidate_ids)))
    # A review is at /reviews/ID in the API, and at /review/ID in the web app.
    named = {"candidates": candidate_ids, "reviews": review_ids, "review": review_ids, "trials": trial_ids}
    about = sa.func.substring(audit_log.c.path, f"/(?:{'|'.join(named)})/[0-9]+")
    addresses = [f"/{kind}/{number}" for kind, numbers in named.items() for number in numbers]
    posted = (audit_log.c.action == "post_candidate") & audit_log.c.result.in_([*map(str, candidate_ids)])
    db.execute(
        sa.update(audit_log)
        .where(audit_log.c.project == project, audit_log.c.request.is_not(None))
        .where(posted | (about == sa.any_(sa.literal(addresses, sa.ARRAY(sa.Text)))))
        .values(request=ERASED)
    )
    return replies
