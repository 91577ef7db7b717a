"""Submitting a job."""

import secrets
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.caller import Caller
from orchestrator.calls import funds
from orchestrator.calls.tables import budgets
from orchestrator.errors import BadInputError
from orchestrator.jobs.planning import Planned, make_plan
from orchestrator.jobs.spec import JobSpec
from orchestrator.jobs.tables import jobs
from orchestrator.testsets.tables import cases
from orchestrator.text import digest
from orchestrator.trials.tables import trials
from orchestrator.work import queue


def submit(
    db: sa.Connection,
    caller: Caller,
    spec: JobSpec,
    idempotency_key: str | None = None,
    *,
    fund_ids: Sequence[int] = (),
) -> str:
    """Store the job and its trials, and return its id. A key that was used before returns that job's."""
    caller.require("runner")
    spec_hash = digest(spec.model_dump(mode="json", exclude_defaults=True))
    if earlier := submitted_before(db, caller, idempotency_key, spec_hash):
        return earlier
    planned = make_plan(db, caller, spec)
    job_id = secrets.token_hex(8)
    row = insert(jobs).values(
        id=job_id,
        project=caller.project,
        plan=planned.plan.model_dump(mode="json"),
        test_set_id=planned.test_set_id,
        graded_against_id=planned.test_set_id,
        pipeline_id=planned.pipeline_id,
        providers=planned.plan.providers,
        idempotency_key=idempotency_key,
        spec_hash=spec_hash,
        created_by=caller.name,
    )
    db.execute(row.on_conflict_do_nothing(index_elements=["project", "idempotency_key"]))
    # Two requests with one key can both get this far. The second waits on the insert, and finds the first.
    if (winner := submitted_before(db, caller, idempotency_key, spec_hash)) and winner != job_id:
        return winner
    shared = funds.for_job(db, caller.project, planned.plan.models, fund_ids)
    db.execute(insert(budgets).values(job_id=job_id, limit_usd=planned.plan.budget_usd, fund_ids=shared))
    _add_trials(db, job_id, planned)
    queue.enqueue_trials(db, job_id)
    return job_id


def submitted_before(db: sa.Connection, caller: Caller, key: str | None, spec_hash: str) -> str | None:
    if key is None:
        return None
    row = db.execute(
        sa.select(jobs.c.id, jobs.c.spec_hash).where(
            jobs.c.project == caller.project, jobs.c.idempotency_key == key
        )
    ).first()
    if row is not None and row.spec_hash != spec_hash:
        raise BadInputError.at(f"was already used for a different job, {row.id}", field="Idempotency-Key")
    return None if row is None else str(row.id)


def _add_trials(db: sa.Connection, job_id: str, planned: Planned) -> None:
    """In the order that they will run: every case's first trial before any case's second."""
    indexes = sa.func.generate_series(0, planned.plan.trials - 1).table_valued("n").render_derived()
    rows = (
        sa.select(sa.literal(job_id), cases.c.case_id, indexes.c.n, cases.c.holdout)
        .join_from(cases, indexes, sa.true())
        .where(planned.selection)
        .order_by(indexes.c.n, cases.c.position)
    )
    db.execute(insert(trials).from_select(["job_id", "case_id", "index", "holdout"], rows))
