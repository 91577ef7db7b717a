"""How each model has done on a test set's cases, in the jobs that are stored."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.curation.verdicts import Found, Undecided, Verdict
from orchestrator.jobs.tables import jobs
from orchestrator.jobs.views import Plan
from orchestrator.pipelines.steps import RESERVED_NAMES
from orchestrator.testsets.tables import cases
from orchestrator.trials.tables import OF_JOB, trials
from orchestrator.versions.tables import versions

MAX_JOBS = 2000
MAX_JOBS_OF_A_MODEL = 20

Hashes = tuple[str, str]
"""A case's input hash and grading hash."""


@dataclass
class History:
    passed: set[Hashes] = field(default_factory=set)
    failures: defaultdict[Hashes, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """Trials, by model."""

    def every_model_fails(self, hashes: Hashes) -> Verdict:
        if hashes in self.passed:
            return None
        if not (failures := self.failures.get(hashes)):
            return Undecided("no stored job has graded the case as it now stands")
        if len(failures) == 1:
            return Undecided("it has never passed, but only one model has been graded on it")
        tried = ", ".join(f"{model} ({count:,})" for model, count in sorted(failures.items()))
        return Found(f"all {failures.total():,} graded trials failed: {tried}")


def read_history(db: sa.Connection, caller: Caller, test_set: str) -> History:
    history = History()
    for model, job_ids in _jobs_by_model(db, caller, test_set).items():
        same_case = (cases.c.version_id == jobs.c.graded_against_id) & (cases.c.case_id == trials.c.case_id)
        columns = (cases.c.input_hash, cases.c.grading_hash, trials.c.status)
        query = (
            sa.select(*columns, sa.func.count())
            .join_from(trials, jobs, OF_JOB)
            .join(cases, same_case)
            .where(jobs.c.id.in_(job_ids), trials.c.status.in_(("passed", "failed")))
            .group_by(*columns)
        )
        rows = db.execute(query if caller.sees_held_out else query.where(~trials.c.holdout))
        for input_hash, grading_hash, status, count in rows:
            if status == "passed":
                history.passed.add((input_hash, grading_hash))
            else:
                history.failures[input_hash, grading_hash][model] += count
    return history


def _jobs_by_model(db: sa.Connection, caller: Caller, test_set: str) -> dict[str, list[str]]:
    """The newest of each, so that a nightly job does not crowd out a model that was tried once."""
    query = (
        sa.select(jobs.c.id, jobs.c.plan)
        .join(versions, versions.c.id == jobs.c.graded_against_id)
        .where(jobs.c.project == caller.project, versions.c.name == test_set, jobs.c.finished_at.is_not(None))
    )
    found: defaultdict[str, list[str]] = defaultdict(list)
    for job_id, plan in db.execute(query.order_by(jobs.c.number.desc()).limit(MAX_JOBS)):
        steps = Plan.model_validate(plan).models
        models = {model.settings.model for step, model in steps.items() if step not in RESERVED_NAMES}
        found[" + ".join(sorted(models)) or "no model"].append(job_id)
    return {model: job_ids[:MAX_JOBS_OF_A_MODEL] for model, job_ids in found.items()}
