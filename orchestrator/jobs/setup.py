"""The parts of a job that a worker needs for each of its trials. They last a revision."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.jobs.inheritance import Inheritance
from orchestrator.jobs.tables import jobs
from orchestrator.jobs.views import Plan
from orchestrator.pipelines.steps import CUSTOMER, Pipeline
from orchestrator.pipelines.store import files_for_code, pipeline_for
from orchestrator.testsets.store import StoredTestSet
from orchestrator.versions import store as versions


@dataclass(frozen=True)
class JobSetup:
    project: str
    plan: Plan
    pipeline: Pipeline
    recording_ids: Mapping[str, int]
    """By step."""
    pipeline_files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """What the pipeline's own code may read."""
    inheritance: Inheritance | None = None


def load_setup(db: sa.Connection, job_id: str) -> JobSetup:
    job = db.execute(sa.select(jobs).where(jobs.c.id == job_id)).one()
    plan = Plan.model_validate(job.plan)
    test_set = StoredTestSet.model_validate(versions.load(db, job.test_set_id).content)
    version = None if job.pipeline_id is None else versions.load(db, job.pipeline_id)
    owner = Caller(job.project, "viewer", job.created_by)
    recording_ids = {
        step: versions.find(db, owner, "recording", str(model.recording)).id
        for step, model in plan.models.items()
        if model.recording
    }
    pipeline = pipeline_for(version, test_set, has_customer=CUSTOMER in plan.models)
    files = files_for_code(db, job.pipeline_id, job.test_set_id) if pipeline.has_code else {}
    inheritance = Inheritance(job.inherits_from, job.inherited_steps) if job.inherits_from else None
    return JobSetup(job.project, plan, pipeline, recording_ids, files, inheritance)
