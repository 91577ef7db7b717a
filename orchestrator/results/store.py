"""Results by revision. An ended job's are kept, so a pinned revision always reads the same."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.caller import Caller
from orchestrator.errors import ConflictError, NotFoundError
from orchestrator.jobs.queries import job_row
from orchestrator.results.build import Packed, pack, unpack
from orchestrator.results.cases import Results
from orchestrator.results.tables import results


def get_results(db: sa.Connection, caller: Caller, job_id: str, revision: int | None = None) -> Results:
    """Of a revision that has ended, by default the latest. It may write, so it needs `engine.begin()`."""
    job = job_row(db, caller, job_id)
    revision = revision or job.revision
    if revision > job.revision:
        raise NotFoundError(f"job {job_id} has no revision {revision}; its latest is {job.revision}")
    if packed := _kept(db, job_id, revision):
        return unpack(packed)
    if revision == job.revision and job.finished_at is None:
        raise ConflictError(f"job {job_id} is still {job.status}; wait for it to end")
    # The job is not locked. Opening it again keeps its results first, so if that happens while these
    # are read, those are found below and these are dropped.
    packed = pack(db, job) if revision == job.revision else None
    if packed and job_row(db, caller, job_id).revision == revision:
        _store(db, job, packed)
    elif not (packed := _kept(db, job_id, revision)):
        raise NotFoundError(f"the results by case of revision {revision} of job {job_id} were not kept")
    return unpack(packed)


def read_results(engine: sa.Engine, caller: Caller, job_id: str, revision: int | None = None) -> Results:
    """In a transaction of its own, so that two readers of the same two jobs cannot wait on each other."""
    with engine.begin() as db:
        return get_results(db, caller, job_id, revision)


def keep_results(db: sa.Connection, job: Any) -> None:
    """Store those of an ended job's current revision, if they were not. The job must be locked."""
    if not db.scalar(
        sa.select(sa.exists().where(results.c.job_id == job.id, results.c.revision == job.revision))
    ):
        _store(db, job, pack(db, job))


def _store(db: sa.Connection, job: Any, packed: Packed) -> None:
    row = insert(results).values(job_id=job.id, revision=job.revision, body=packed)
    db.execute(row.on_conflict_do_nothing())


def _kept(db: sa.Connection, job_id: str, revision: int) -> Packed | None:
    query = sa.select(results.c.body).where(results.c.job_id == job_id, results.c.revision == revision)
    packed: Packed | None = db.scalar(query)
    return packed
