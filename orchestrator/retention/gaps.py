"""What the rest of the service asks before it relies on a case or a transcript that may be gone."""

from collections.abc import Iterable

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.errors import BadInputError, ConflictError, Problem
from orchestrator.jobs.tables import jobs
from orchestrator.retention.tables import dropped_jobs, erased_cases
from orchestrator.retention.views import Removal
from orchestrator.testsets.cases import Case
from orchestrator.testsets.tables import cases
from orchestrator.text import digest
from orchestrator.trials.tables import OF_JOB, trials
from orchestrator.versions.store import hold
from orchestrator.versions.tables import versions

NOT_ERASED = ~sa.exists().where(
    erased_cases.c.version_id == cases.c.version_id, erased_cases.c.case_id == cases.c.case_id
)
"""Of a row of `cases`."""

TRIAL_ERASED = sa.exists().where(
    erased_cases.c.version_id.in_([jobs.c.test_set_id, jobs.c.graded_against_id]),
    erased_cases.c.case_id == trials.c.case_id,
)
"""Of a row of `trials`, joined to its job."""

REMOVAL: sa.ColumnElement[Removal | None] = sa.case(
    (TRIAL_ERASED, "erasure"), (sa.exists().where(dropped_jobs.c.job_id == jobs.c.id), "retention")
)
"""Why a row of `trials`, joined to its job, has no transcript."""


def runnable_cases(db: sa.Connection, version_id: int) -> tuple[sa.ColumnElement[bool], list[str]]:
    """Which rows of `cases` a new job may run, and its notes. No erasure changes them in this transaction."""
    this = sa.select(versions.c.id).where(versions.c.id == version_id)
    db.execute(this.with_for_update(read=True, key_share=True))
    selection = cases.c.version_id == version_id
    if count := db.scalar(sa.select(sa.func.count()).where(erased_cases.c.version_id == version_id)):
        return selection & NOT_ERASED, [f"Cases of this version that were erased, and are left out: {count}."]
    return selection, []


def require_transcripts(db: sa.Connection, job_id: str, purpose: str) -> None:
    """`purpose` follows "it cannot". Nothing of the job is dropped until this transaction ends."""
    db.execute(sa.select(jobs.c.id).where(jobs.c.id == job_id).with_for_update(read=True))
    if when := db.scalar(sa.select(dropped_jobs.c.dropped_at).where(dropped_jobs.c.job_id == job_id)):
        raise ConflictError(
            f"retention dropped the transcripts of job {job_id} on {when:%Y-%m-%d}, so it cannot {purpose}; "
            "run a new job"
        )


def require_whole(db: sa.Connection, job_id: str, purpose: str) -> None:
    """As `require_transcripts`, for a figure that would be wrong with even one case's missing."""
    require_transcripts(db, job_id, purpose)
    if _has_erased_case(db, job_id):
        raise ConflictError(f"a case of job {job_id} was erased, so it cannot {purpose}; run a new job")


def is_whole(db: sa.Connection, job_id: str) -> bool:
    """Whether `require_whole` would pass. It takes no lock, so a page can ask."""
    dropped = db.scalar(sa.select(sa.exists().where(dropped_jobs.c.job_id == job_id)))
    return not dropped and not _has_erased_case(db, job_id)


def _has_erased_case(db: sa.Connection, job_id: str) -> bool:
    erased = (
        sa.select(trials.c.id)
        .join(jobs, OF_JOB)
        .join(erased_cases, erased_cases.c.case_id == trials.c.case_id)
        .where(jobs.c.id == job_id)
        .where(erased_cases.c.version_id.in_([jobs.c.test_set_id, jobs.c.graded_against_id]))
    )
    return db.execute(erased.limit(1)).first() is not None


def input_digest(case: Case) -> str:
    """Unlike a case's input hash, it stays the same when the environment changes."""
    return digest([case.input, case.customer, case.attachments])


def refuse_erased(
    db: sa.Connection, caller: Caller, name: str, file: str, pushed: Iterable[tuple[Case, int]]
) -> None:
    """Given each case of a push with its line. A nightly push of an old file must not undo an erasure.

    The answer holds until this transaction ends, so each one that stores something of the push has to ask.
    """
    hold(db, caller, "test_set", name)
    named = (versions.c.project == caller.project) & (versions.c.name == name)
    query = sa.select(erased_cases.c.case_id, erased_cases.c.input_digest).join(versions).where(named)
    erased = {(row.case_id, row.input_digest) for row in db.execute(query)}
    ids = {case_id for case_id, _ in erased}
    problems = [
        Problem(message="an admin has erased this case; take it out of the file", file=file, line=line)
        for case, line in (pushed if erased else ())
        if case.id in ids and (case.id, input_digest(case)) in erased
    ]
    if problems:
        raise BadInputError(*problems)
