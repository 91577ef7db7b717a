"""What an ended job adds: its caps hit to the totals and, if it is complete, its figures to the gauges."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.curation.spec import is_drafting
from orchestrator.jobs.doctor import DOCTOR
from orchestrator.jobs.tables import jobs
from orchestrator.jobs.views import Plan
from orchestrator.lifecycle.uses import note_use
from orchestrator.metrics import totals
from orchestrator.metrics.figures import Figures, read_caps, read_figures
from orchestrator.metrics.origins import Origin, origins
from orchestrator.metrics.tables import counted_caps, latest_results, uncounted_jobs
from orchestrator.metrics.totals import Amounts, Labels
from orchestrator.pipelines.steps import RESERVED_NAMES
from orchestrator.text import storable

MAX_SCHEDULED_RESULTS = 100
MAX_OTHER_RESULTS = 25


@dataclass(frozen=True)
class EndedJob:
    entry_id: int
    row: Any
    origin: Origin
    plan: Plan
    caps: dict[tuple[str, str], int]
    """Trials, by step and cap."""
    figures: Figures | None
    """None unless it is complete."""


def read_uncounted(db: sa.Connection, most: int, most_trials: int | None) -> list[EndedJob]:
    """Oldest first. With `most_trials`, only as many as have that many trials between them."""
    query = sa.select(uncounted_jobs.c.id.label("entry_id"), jobs).join_from(
        uncounted_jobs, jobs, jobs.c.id == uncounted_jobs.c.job_id
    )
    ended = []
    for row in db.execute(query.order_by(uncounted_jobs.c.id).limit(most)).all():
        plan = Plan.model_validate(row.plan)
        if most_trials is not None:
            if plan.cases * plan.trials > most_trials:
                continue
            most_trials -= plan.cases * plan.trials
        origin = origins(db, [row.id])[row.id]
        ended.append(
            EndedJob(row.entry_id, row, origin, plan, read_caps(db, row.id), read_figures(db, row, plan))
        )
    return ended


def count_job(db: sa.Connection, job: EndedJob) -> None:
    """The caller holds the cursor's lock. Does nothing if someone else has counted it meanwhile."""
    if not db.execute(sa.delete(uncounted_jobs).where(uncounted_jobs.c.id == job.entry_id)).rowcount:
        return
    if is_drafting(job.plan) or job.origin.test_set == DOCTOR:
        return
    _add_caps(db, job)
    scheduled = bool(job.origin.schedule)
    # Any other job would take the place of a run of the whole test set, under the same labels.
    whole = job.plan.holdout == "exclude" and not job.plan.only_cases
    whole &= job.plan.labels.get("comparison_stage") not in ("candidates", "confirmation")
    note_use(db, job.row, job.plan, scheduled=scheduled, as_baseline=whole and job.figures is not None)
    if job.figures is not None and (scheduled or whole):
        _keep_result(db, job, job.figures)


def _add_caps(db: sa.Connection, job: EndedJob) -> None:
    rows = db.execute(sa.select(counted_caps).where(counted_caps.c.job_id == job.row.id))
    before = {(row.step, row.cap): row.trials for row in rows}
    growth: defaultdict[Labels, Amounts] = defaultdict(Amounts)
    for (step, cap), count in job.caps.items():
        if (more := count - before.get((step, cap), 0)) > 0:
            model = job.plan.models.get(step)
            growth[job.origin.labels(model.settings.model if model else "", step)].caps[cap] += more
            row = insert(counted_caps).values(job_id=job.row.id, step=step, cap=cap, trials=count)
            db.execute(row.on_conflict_do_update(counted_caps.primary_key, set_={"trials": count}))
    totals.add(db, growth)


def _keep_result(db: sa.Connection, job: EndedJob, figures: Figures) -> None:
    models = [model.settings.model for step, model in job.plan.models.items() if step not in RESERVED_NAMES]
    labels = job.origin._asdict() | {
        "pipeline": job.plan.pipeline.name if job.plan.pipeline else "",
        "model": storable("+".join(models if len(set(models)) > 1 else models[:1]), 300),
    }
    # A schedule has one result, whatever it has been changed to run.
    same = {name: labels[name] for name in ("project", "schedule")} if job.origin.schedule else labels
    kept = latest_results.c
    if db.execute(
        sa.select(kept.job_number)
        .filter_by(**same)
        .where(sa.tuple_(kept.job_number, kept.revision) > (job.row.number, job.row.revision))
    ).first():
        return
    db.execute(sa.delete(latest_results).filter_by(**same))
    values = {
        "job_number": job.row.number,
        "revision": job.row.revision,
        "figures": figures.model_dump(mode="json"),
    }
    db.execute(sa.insert(latest_results).values(labels | values))
    group = (kept.project == job.origin.project) & ((kept.schedule != "") == bool(job.origin.schedule))
    room = MAX_SCHEDULED_RESULTS if job.origin.schedule else MAX_OTHER_RESULTS
    surplus = sa.select(kept.job_number).where(group).order_by(kept.job_number.desc()).offset(room)
    db.execute(sa.delete(latest_results).where(group, kept.job_number.in_(surplus.correlate(None))))
