"""A project's retention policy, and dropping the transcripts of the jobs that have outlived it."""

from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.caller import Caller
from orchestrator.choosing.tables import comparison_jobs, comparisons
from orchestrator.database.engine import brief
from orchestrator.jobs.tables import jobs
from orchestrator.retention import transcripts
from orchestrator.retention.tables import dropped_jobs, retention_policies
from orchestrator.retention.views import RetentionPolicy, RetentionSpec
from orchestrator.reviews.tables import reviews
from orchestrator.schedules.tables import nights
from orchestrator.trials.tables import trials

TRIALS_AT_ONCE = 200
_JOBS_A_TURN = 200

_DAYS = sa.select(retention_policies.c.transcript_days).where(retention_policies.c.project == jobs.c.project)
_DAY = sa.literal(timedelta(days=1))
# A job with no test set is a build, whose journal is what lets it resume.
_OLD = jobs.c.test_set_id.is_not(None) & (jobs.c.finished_at < sa.func.now() - _DAYS.scalar_subquery() * _DAY)
_DROPPED = sa.exists().where(dropped_jobs.c.job_id == jobs.c.id)
_HALF_DROPPED = sa.select(dropped_jobs.c.job_id).where(dropped_jobs.c.after_trial_id.is_not(None))

_heirs = jobs.alias("heirs")
_NEEDED = (
    sa.exists().where(nights.c.job_id == jobs.c.id, nights.c.verdict.is_(None))
    | sa.exists().where(
        comparison_jobs.c.job_id == jobs.c.id,
        comparison_jobs.c.comparison_id == comparisons.c.id,
        comparisons.c.finished_at.is_(None),
    )
    # A job that took its first steps from another has their replies only in that one's journal.
    | sa.exists().where(
        _heirs.c.inherits_from == jobs.c.id, ~sa.exists().where(dropped_jobs.c.job_id == _heirs.c.id)
    )
)
_DUE = sa.select(jobs.c.id).where(
    jobs.c.project.in_(sa.select(retention_policies.c.project)), _OLD, ~_DROPPED, ~_NEEDED
)


def get_policy(db: sa.Connection, caller: Caller) -> RetentionPolicy:
    caller.require("viewer")
    days = db.scalar(sa.select(retention_policies.c.transcript_days).filter_by(project=caller.project))
    count = sa.select(sa.func.count()).select_from(jobs).where(jobs.c.project == caller.project)
    return RetentionPolicy(
        transcript_days=days,
        jobs_dropped=db.execute(count.where(_DROPPED)).scalar_one(),
        jobs_due=db.execute(count.where(_OLD, ~_DROPPED)).scalar_one(),
    )


def set_policy(db: sa.Connection, caller: Caller, spec: RetentionSpec) -> RetentionPolicy:
    caller.require("admin")
    if spec.transcript_days is None:
        db.execute(sa.delete(retention_policies).filter_by(project=caller.project))
    else:
        row = insert(retention_policies).values(project=caller.project, **dict(spec))
        db.execute(row.on_conflict_do_update(index_elements=["project"], set_=dict(spec)))
    return get_policy(db, caller)


def drop_due(engine: sa.Engine) -> None:
    """The scheduler's duty. Each batch is a transaction, so another scheduler can take up where this dies."""
    with engine.connect() as db:
        begun = db.scalars(_HALF_DROPPED).all()
        due = db.scalars(_DUE.order_by(jobs.c.number).limit(_JOBS_A_TURN)).all()
    for job_id in (*begun, *due):
        while drop_batch(engine, job_id):
            pass
    while _drop_replies(engine):
        pass


def drop_batch(engine: sa.Engine, job_id: str) -> bool:
    """False when there is no more to do here: the job is done, in use, or no longer due."""
    this = jobs.c.id == job_id
    progress = dropped_jobs.c.job_id == job_id
    with brief(engine) as db:
        lock = sa.select(jobs.c.id).where(this).with_for_update(key_share=True, skip_locked=True)
        if db.scalar(lock) is None:
            return False
        if db.scalar(_DUE.where(this)):
            db.execute(insert(dropped_jobs).values(job_id=job_id, after_trial_id=0))
        if (after := db.scalar(sa.select(dropped_jobs.c.after_trial_id).where(progress))) is None:
            return False
        following = sa.select(trials.c.id).where(trials.c.job_id == job_id, trials.c.id > after)
        batch = db.scalars(following.order_by(trials.c.id).limit(TRIALS_AT_ONCE)).all()
        transcripts.empty(db, batch, faults_too=False)
        more = len(batch) == TRIALS_AT_ONCE
        db.execute(sa.update(dropped_jobs).where(progress).values(after_trial_id=batch[-1] if more else None))
        return more


def _drop_replies(engine: sa.Engine) -> bool:
    """Live replies that were sampled for review. Their labels stay."""
    old = (
        sa.select(reviews.c.id)
        .join(retention_policies, retention_policies.c.project == reviews.c.project)
        .where(reviews.c.trial_id.is_(None))
        .where(reviews.c.created_at < sa.func.now() - retention_policies.c.transcript_days * _DAY)
    )
    with brief(engine) as db:
        batch = old.limit(TRIALS_AT_ONCE).with_for_update(of=reviews, skip_locked=True)
        return db.execute(sa.delete(reviews).where(reviews.c.id.in_(batch))).rowcount == TRIALS_AT_ONCE
