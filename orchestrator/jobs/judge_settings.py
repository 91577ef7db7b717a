"""Working out the settings of the grading calls that were stored without them."""

import sqlalchemy as sa

from orchestrator.calls.journal import settings_hash
from orchestrator.calls.tables import calls
from orchestrator.jobs.views import Plan
from orchestrator.pipelines.steps import GRADING_STEPS
from orchestrator.reports.tables import reports
from orchestrator.trials.tables import trials

_AMBIGUOUS = "ambiguous"


def record_judge_settings(db: sa.Connection, job_id: str) -> None:
    """Take them from the plan of each revision, before a regrade changes it. Each must have its report kept.

    A call whose model had several settings could have been made with any of them, and answers for none.
    """
    unrecorded = sa.and_(
        calls.c.trial_id.in_(sa.select(trials.c.id).filter_by(job_id=job_id)),
        calls.c.step.in_(GRADING_STEPS),
        calls.c.settings_hash.is_(None),
    )
    found = db.execute(sa.select(calls.c.step, calls.c.model).where(unrecorded).distinct()).all()
    if not found:
        return
    bodies = db.scalars(sa.select(reports.c.body).filter_by(job_id=job_id))
    plans = [Plan.model_validate(body["plan"]) for body in bodies]
    for step, model in found:
        used = (plan.models[step] for plan in plans if step in plan.models)
        hashes = {settings_hash(each) for each in used if each.settings.model == model}
        known = hashes.pop() if len(hashes) == 1 else _AMBIGUOUS
        db.execute(
            sa.update(calls).where(unrecorded).filter_by(step=step, model=model).values(settings_hash=known)
        )
