"""Drafting cases, and auditing a test set."""

from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Request

from api.parameters import Asker, Database
from api.routes.versions import Number
from orchestrator.curation import auditing
from orchestrator.curation.views import Check, TestSetAudit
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
