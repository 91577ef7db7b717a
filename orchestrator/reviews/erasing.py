"""Taking an erased case out of candidates, live replies and the notes of labels. The verdicts stay."""

import sqlalchemy as sa

from orchestrator.retention.subject import Subject
from orchestrator.retention.views import ERASED
from orchestrator.reviews.tables import candidates, judgements, labels, reviews
from orchestrator.text import dump_json


def erase_from_reviews(db: sa.Connection, subject: Subject) -> None:
    named = {"project": subject.project, "test_set": subject.test_set}
    written = [dump_json(phrase)[1:-1] for phrase in subject.phrases]

    def quotes_it(column: sa.Column[object]) -> sa.ColumnElement[bool]:
        return sa.or_(sa.false(), *(sa.func.strpos(sa.cast(column, sa.Text), one) > 0 for one in written))

    # A case's id is the first key of its body, and no JSON operator can read one that holds a NUL.
    opening = dump_json({"id": subject.case_id})[:-1] + ","
    became_it = (candidates.c.status == "accepted") & sa.func.starts_with(
        sa.cast(candidates.c.body, sa.Text), opening
    )
    its = became_it | (candidates.c.replaces == subject.case_id)
    copies = (candidates.c.status != "accepted") & quotes_it(candidates.c.body)
    gone = sa.select(candidates.c.id).filter_by(**named).where(its | copies)
    replies = sa.select(reviews.c.id).filter_by(**named, source="live")
    replies = replies.where(reviews.c.candidate_id.in_(gone) | quotes_it(reviews.c.reply))
    noted = (labels.c.case_id == subject.case_id) | labels.c.review_id.in_(replies)
    blanked = labels.update().filter_by(**named).where(noted).values(note=None).returning(labels.c.id)
    db.execute(
        judgements.update()
        .where(judgements.c.label_id.in_(db.scalars(blanked).all()))
        .values(condition=ERASED)
    )
    db.execute(reviews.delete().where(reviews.c.id.in_(replies)))
    db.execute(candidates.delete().where(candidates.c.id.in_(gone)))
