"""Drafting cases, and auditing a test set."""

from typing import Annotated

import anyio
from fastapi import APIRouter, Header, Query, Request

from api.parameters import Asker, Database
from api.routes.versions import Number
from orchestrator.curation import auditing, collecting, drafting
from orchestrator.curation.spec import DraftSpec
from orchestrator.curation.views import Check, Drafts, TestSetAudit
from orchestrator.jobs.views import Job
from orchestrator.shapes import Name

router = APIRouter(tags=["curation"])


@router.get("/test-sets/{name}/versions/{version}/audit")
async def audit_test_set(
    name: Name,
    version: Number,
    request: Request,
    engine: Database,
    caller: Asker,
    skip: Annotated[tuple[Check, ...], Query()] = (),
) -> TestSetAudit:
    """Check the cases themselves. No model is called. Only an admin's audit covers held-out cases."""
    # It holds all of a version's cases in memory, as an upload does.
    async with request.app.state.upload_turns:
        return await anyio.to_thread.run_sync(auditing.audit, engine, caller, f"{name}@{version}", skip)


@router.post("/drafts", status_code=201)
def start_drafting(
    spec: DraftSpec,
    engine: Database,
    caller: Asker,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> Job:
    """Start a job in which a model drafts a case from each example. Collect its drafts once it has ended."""
    return drafting.start(engine, caller, spec, idempotency_key)


@router.post("/jobs/{job_id}/drafts")
def collect_drafts(job_id: str, engine: Database, caller: Asker) -> Drafts:
    """Make model-labelled candidates of what the job has drafted so far. It is safe to repeat."""
    with engine.begin() as db:
        return collecting.collect(db, caller, job_id)
