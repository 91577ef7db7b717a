"""Jobs, trials and calls written straight into a database, for when there must be very many."""

import secrets

import sqlalchemy as sa

from orchestrator.calls.tables import budgets
from orchestrator.jobs.tables import jobs
from orchestrator.jobs.views import Plan, StepModel, TrialCaps
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.schedules.tables import nights
from orchestrator.versions.views import VersionRef

_VERSION = sa.text("""
    INSERT INTO versions (project, kind, name, number, hash, content, summary)
    VALUES ('default', 'test_set', :name, 1, 'h', '{}', '{}')
    ON CONFLICT (project, kind, name, number) DO UPDATE SET hash = 'h' RETURNING id
""")

_SCHEDULE = sa.text("""
    INSERT INTO schedules (project, name, spec, next_due_at, last_success_at, created_by)
    VALUES ('default', :name, '{"job": {"models": {}}, "monthly_budget_usd": "500"}',
            now() + '1 day', now(), 'x')
    ON CONFLICT (project, name) DO UPDATE SET skipped = 0 RETURNING id
""")

_TRIALS = sa.text("""
    INSERT INTO trials (job_id, case_id, index, status, category, steps, fields)
    SELECT :job, 'c' || c, n, CASE WHEN passed THEN 'passed' ELSE 'failed' END,
           CASE WHEN NOT passed THEN 'wrong_answer' END,
           json_build_object('answer', json_build_array(passed, 1)), '[[null, "name", "right", true]]'
    FROM generate_series(0, :trials - 1) n, generate_series(0, :cases - 1) c,
         LATERAL (SELECT c < :passing AS passed) outcome
""")

_CALLS = sa.text("""
    INSERT INTO calls (trial_id, attempt, step, model, request_hash, occurrence, kept, added, max_tokens,
                       reserved_usd, state, cost_usd, input_tokens, output_tokens, latency_ms)
    SELECT id, 1, 'answer', :model, 'h', 0, 0, '[]', 100, 0.05, :state,
           CASE :state WHEN 'answered' THEN 0.01 END, 10, 2, id % 9000
    FROM trials WHERE job_id = :job ORDER BY id
""")


def plant_job(db, test_set="planted", *, cases=1, trials=1, passing=None, schedule=None, model="local/m"):
    """The id of a job that is still running, though its trials are graded. The first `passing` cases pass."""
    job_id = secrets.token_hex(8)
    db.execute(sa.text("INSERT INTO projects (name) VALUES ('default') ON CONFLICT DO NOTHING"))
    version_id = db.scalar(_VERSION, {"name": test_set})
    plan = Plan(
        test_set=VersionRef(name=test_set, version=1, hash="h"),
        pipeline=None,
        models={"answer": StepModel(settings=ModelSettings(model=model), price=None)},
        cases=cases,
        trials=trials,
        caps=TrialCaps(steps=30, seconds=600, usd=2),
        budget_usd=100,
        min_graded=0.95,
        holdout="exclude",
        labels={},
        notes=[],
    )
    row = {"id": job_id, "project": "default", "plan": plan.model_dump(mode="json"), "providers": ["local"]}
    versions = {"test_set_id": version_id, "graded_against_id": version_id}
    db.execute(sa.insert(jobs).values(spec_hash="h", created_by="x", **row, **versions))
    db.execute(sa.insert(budgets).values(job_id=job_id, limit_usd=100, reserved_usd=100))
    if schedule:
        schedule_id = db.scalar(_SCHEDULE, {"name": schedule})
        db.execute(
            sa.insert(nights).values(
                schedule_id=schedule_id, job_id=job_id, trigger="manual", verdict="steady"
            )
        )
    db.execute(
        _TRIALS,
        {"job": job_id, "cases": cases, "trials": trials, "passing": cases if passing is None else passing},
    )
    return job_id


def plant_calls(db, job_id, state="answered", model="local/m"):
    """One for each trial. It reserves 5 cents and, if answered, costs 1."""
    db.execute(_CALLS, {"job": job_id, "state": state, "model": model})


def end_job(db, job_id):
    db.execute(
        sa.update(jobs).where(jobs.c.id == job_id).values(status="finished", finished_at=sa.func.now())
    )
