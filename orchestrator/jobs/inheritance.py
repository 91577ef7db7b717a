"""Letting a job take its leading steps from another job's trials, so that those are paid for once."""

from dataclasses import dataclass

import sqlalchemy as sa

from orchestrator.jobs.tables import jobs
from orchestrator.trials.record import Record, StepRun
from orchestrator.trials.tables import trials


@dataclass(frozen=True)
class Inheritance:
    baseline_id: str
    steps: int


@dataclass(frozen=True)
class Upstream:
    """What one trial takes over."""

    runs: tuple[StepRun, ...] = ()
    calls: tuple[int, ...] = ()
    ended: Record | None = None
    """The whole record, if the baseline's trial failed before the steps that differ."""


def inherit(db: sa.Connection, job_id: str, baseline_id: str, steps: int) -> None:
    """In the transaction that submits the job. The two must have the same test set and pipeline."""
    if steps:
        values = {"inherits_from": baseline_id, "inherited_steps": steps}
        db.execute(sa.update(jobs).where(jobs.c.id == job_id).values(values))


def upstream(db: sa.Connection, inheritance: Inheritance, case_id: str, index: int) -> Upstream | None:
    """None if the baseline's trial never got a record."""
    query = sa.select(trials.c.record).filter_by(job_id=inheritance.baseline_id, case_id=case_id, index=index)
    if (stored := db.scalar(query)) is None:
        return None
    record = Record.model_validate(stored)
    runs = tuple(run.model_copy(update={"inherited": True}) for run in record.runs)
    if len(record.completed_runs()) < inheritance.steps:
        return Upstream(ended=record.model_copy(update={"runs": runs}))
    runs = runs[: inheritance.steps]
    return Upstream(runs, record.calls[: sum(run.calls for run in runs)])
