"""More trials for the cases that vary, once the planned ones are done. They never enter a rate."""

import sqlalchemy as sa

from orchestrator.jobs.spec import MAX_TRIALS_PER_JOB
from orchestrator.jobs.tables import IS_EVAL, jobs
from orchestrator.jobs.views import Plan
from orchestrator.trials.tables import trials
from orchestrator.work import queue


def add(db: sa.Connection, job_id: str) -> bool:
    """Queue them, unless the job has had them or wants none. The job must be locked."""
    job = db.execute(sa.select(jobs.c.plan, jobs.c.revision).where(jobs.c.id == job_id, IS_EVAL)).first()
    if job is None:
        return False
    plan = Plan.model_validate(job.plan)
    mine = trials.c.job_id == job_id
    # Only in the first revision: grading again must not call the pipeline's models.
    if (
        not plan.follow_up
        or job.revision > 1
        or db.scalar(sa.select(sa.exists().where(mine, trials.c.follow_up)))
    ):
        return False
    passed, failed = (sa.func.count().filter(trials.c.status == status) for status in ("passed", "failed"))
    varying = (
        sa.select(trials.c.case_id, sa.func.least(passed, failed).label("doubt"))
        .where(mine, ~trials.c.holdout)
        .group_by(trials.c.case_id)
        .having(passed > 0, failed > 0)
        .subquery()
    )
    indexes = sa.func.generate_series(plan.trials, plan.trials + plan.follow_up - 1).table_valued("n")
    numbers = indexes.render_derived()
    rows = (
        sa.select(sa.literal(job_id), varying.c.case_id, numbers.c.n, sa.true())
        .join_from(varying, numbers, sa.true())
        .order_by(numbers.c.n, varying.c.doubt.desc(), varying.c.case_id)
        .limit(MAX_TRIALS_PER_JOB - plan.cases * plan.trials)
    )
    added = sa.insert(trials).from_select(["job_id", "case_id", "index", "follow_up"], rows)
    if not db.execute(added.returning(trials.c.id)).first():
        return False
    queue.enqueue_trials(db, job_id)
    return True
