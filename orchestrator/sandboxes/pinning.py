"""A job's image: checked when it is submitted, and resolved to a digest once."""

import sqlalchemy as sa

from orchestrator.errors import BadInputError
from orchestrator.jobs.tables import jobs
from orchestrator.work import processes


def require_allowed(db: sa.Connection, image: str | None, *, field: str, file: str | None = None) -> None:
    """Any worker may take the work, so each must allow the image."""
    for offer in processes.sandbox_offers(db) if image else ():
        if refusal := offer.refusal(image or ""):
            raise BadInputError.at(refusal, field=field, file=file)


def pinned(db: sa.Connection, job_id: str) -> str | None:
    digest: str | None = db.scalar(sa.select(jobs.c.image_digest).where(jobs.c.id == job_id))
    return digest


def pin(db: sa.Connection, job_id: str, digest: str) -> str:
    """The job's digest, which is this one unless another worker came first."""
    first = sa.func.coalesce(jobs.c.image_digest, digest)
    update = sa.update(jobs).where(jobs.c.id == job_id).values(image_digest=first)
    return str(db.execute(update.returning(jobs.c.image_digest)).scalar_one())


def pin_like(db: sa.Connection, job_id: str, earlier_id: str) -> None:
    """Give a job the image that an earlier one ran in, wherever its tag has moved since."""
    if digest := pinned(db, earlier_id):
        pin(db, job_id, digest)
