"""Candidate cases, the review queue and its labels."""

from typing import Annotated

import anyio
from fastapi import APIRouter, Path, Request, Response

from api.parameters import Asker, Database, Paging
from orchestrator.reviews import accepting, candidates
from orchestrator.reviews.spec import AcceptSpec, CandidateSpec, CaseSpec, RejectSpec, ResolveSpec
from orchestrator.reviews.views import Candidate, CandidateStatus
from orchestrator.shapes import Name, Page
from orchestrator.versions.views import Version

router = APIRouter(tags=["reviews"])

Id = Annotated[int, Path(ge=1, lt=10**18)]


@router.post("/test-sets/{name}/candidates", status_code=201)
def post_candidate(
    name: Name, spec: CandidateSpec, response: Response, engine: Database, caller: Asker
) -> Candidate:
    """Propose a case. Posting the same again gives the same candidate, with status 200."""
    with engine.begin() as db:
        candidate, created = candidates.post(db, caller, name, spec)
    response.status_code = 201 if created else 200
    return candidate


@router.post("/test-sets/{name}/candidates/accept", status_code=201)
async def accept_candidates(
    name: Name, spec: AcceptSpec, request: Request, response: Response, engine: Database, caller: Asker
) -> Version:
    """Make a new version with these candidates. If all are in one already, it is given with status 200."""
    async with request.app.state.upload_turns:
        pushed = await anyio.to_thread.run_sync(accepting.accept, engine, caller, name, spec)
    response.status_code = 201 if pushed.created else 200
    return pushed.version


@router.get("/candidates")
def list_candidates(
    engine: Database,
    caller: Asker,
    window: Paging,
    test_set: Name | None = None,
    status: CandidateStatus | None = None,
) -> Page[Candidate]:
    """With `status=open` the oldest first, otherwise the newest. Only an admin is shown held-out ones."""
    with engine.connect() as db:
        return candidates.list_candidates(db, caller, window, test_set=test_set, status=status)


@router.get("/candidates/{candidate_id}")
def get_candidate(candidate_id: Id, engine: Database, caller: Asker) -> Candidate:
    with engine.connect() as db:
        return candidates.get(db, caller, candidate_id)


@router.put("/candidates/{candidate_id}/case")
def edit_candidate(candidate_id: Id, case: CaseSpec, engine: Database, caller: Asker) -> Candidate:
    with engine.begin() as db:
        return candidates.edit(db, caller, candidate_id, case)


@router.post("/candidates/{candidate_id}/resolve")
def resolve_candidate(candidate_id: Id, spec: ResolveSpec, engine: Database, caller: Asker) -> Candidate:
    """Make flagged values blank or uncertain, or mark them as derived."""
    with engine.begin() as db:
        return candidates.resolve(db, caller, candidate_id, spec)


@router.post("/candidates/{candidate_id}/reject")
def reject_candidate(
    candidate_id: Id, engine: Database, caller: Asker, spec: RejectSpec | None = None
) -> Candidate:
    with engine.begin() as db:
        return candidates.reject(db, caller, candidate_id, spec.reason if spec else "")


@router.post("/candidates/{candidate_id}/reopen")
def reopen_candidate(candidate_id: Id, engine: Database, caller: Asker) -> Candidate:
    """Take back a rejection."""
    with engine.begin() as db:
        return candidates.reopen(db, caller, candidate_id)
