"""The case that is being erased, and all that leads to it."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.choosing.tables import comparison_jobs, comparisons
from orchestrator.errors import ConflictError, NotFoundError
from orchestrator.jobs.tables import jobs
from orchestrator.retention.gaps import NOT_ERASED
from orchestrator.retention.phrases import own_phrases
from orchestrator.testsets.tables import cases
from orchestrator.trials.tables import OF_JOB, grades, trials
from orchestrator.versions import store
from orchestrator.versions.store import hold
from orchestrator.versions.tables import versions


@dataclass(frozen=True)
class Subject:
    project: str
    test_set: str
    case_id: str
    version_ids: list[int]
    """Every version of the test set, with the case or without."""
    rows: list[Any]
    """Its rows of `cases`, each with the `number` of its version."""
    phrases: list[str]
    """Those that tell it from the test set's other cases."""
    job_ids: list[str]
    """The jobs that ran it."""
    trial_ids: list[int]


def find(db: sa.Connection, caller: Caller, name: str, case_id: str) -> Subject:
    """Until this transaction ends, no version of the test set is added, and no job on it starts."""
    store.find(db, caller, "test_set", name)
    hold(db, caller, "test_set", name)
    named = sa.select(versions.c.id).filter_by(project=caller.project, kind="test_set", name=name)
    version_ids = list(db.scalars(named.order_by(versions.c.id).with_for_update()))
    its = sa.select(cases, versions.c.number).join(versions).where(cases.c.case_id == case_id)
    its = its.where(cases.c.version_id.in_(version_ids))
    rows = list(db.execute(its.where(NOT_ERASED).order_by(versions.c.number)))
    if not rows and db.execute(its).first():
        raise ConflictError(f"the case {case_id!r} of {name} has already been erased")
    if not rows:
        raise NotFoundError(f"no version of the test set {name!r} has a case {case_id!r}")
    ran = _trials(db, caller.project, [row.version_id for row in rows], case_id)
    return Subject(
        project=caller.project,
        test_set=name,
        case_id=case_id,
        version_ids=version_ids,
        rows=rows,
        phrases=own_phrases(db, rows),
        job_ids=sorted({trial.job_id for trial in ran}),
        trial_ids=[trial.id for trial in ran],
    )


def require_idle(db: sa.Connection, subject: Subject) -> None:
    """A trial that is still to run would write the content again. Locks the jobs, so none is opened again."""
    these = sa.select(jobs.c.id, jobs.c.finished_at).where(jobs.c.id.in_(subject.job_ids))
    for job in db.execute(these.order_by(jobs.c.number).with_for_update(key_share=True)).all():
        if job.finished_at is None:
            raise ConflictError(f"job {job.id} is running this case; wait for it or cancel it first")
    using = (
        sa.select(comparisons.c.id)
        .join(comparison_jobs)
        .where(comparison_jobs.c.job_id.in_(subject.job_ids), comparisons.c.finished_at.is_(None))
    )
    if busy := db.scalar(using.limit(1)):
        raise ConflictError(f"comparison {busy} is running this case; wait for it or cancel it first")


def _trials(db: sa.Connection, project: str, version_ids: list[int], case_id: str) -> list[Any]:
    # A job of another test set may have been graded again against this one.
    graded = sa.exists().where(grades.c.trial_id == trials.c.id, grades.c.graded_against_id.in_(version_ids))
    query = (
        sa.select(trials.c.id, trials.c.job_id)
        .join(jobs, OF_JOB)
        .where(jobs.c.project == project, trials.c.case_id == case_id)
        .where(jobs.c.test_set_id.in_(version_ids) | jobs.c.graded_against_id.in_(version_ids) | graded)
    )
    return list(db.execute(query.order_by(trials.c.id)))
