"""Dropping old transcripts, and erasing a case."""

from typing import Annotated

from fastapi import APIRouter, Path

from api.parameters import Asker, Database, Paging
from orchestrator.retention import dropping, erasing, reviewed
from orchestrator.retention.views import Erasure, ErasureSpec, Extent, RetentionPolicy, RetentionSpec
from orchestrator.shapes import Name, Page

router = APIRouter(tags=["retention"])


@router.get("/retention")
def get_retention(engine: Database, caller: Asker) -> RetentionPolicy:
    with engine.connect() as db:
        return dropping.get_policy(db, caller)


@router.put("/retention")
def set_retention(spec: RetentionSpec, engine: Database, caller: Asker) -> RetentionPolicy:
    """How long the project keeps transcripts. Those that are already older go within minutes."""
    with engine.begin() as db:
        return dropping.set_policy(db, caller, spec)


@router.post("/test-sets/{name}/erasures", status_code=201)
def erase_case(name: Name, spec: ErasureSpec, engine: Database, caller: Asker) -> Erasure:
    """Erase a case's content from every version and every trial, for good. Its scores stay."""
    with engine.begin() as db:
        return erasing.erase(db, caller, name, spec)


@router.post("/test-sets/{name}/erasures/dry-run")
def dry_run_erasure(name: Name, spec: ErasureSpec, engine: Database, caller: Asker) -> Extent:
    return erasing.dry_run(engine, caller, name, spec)


@router.get("/test-sets/{name}/erasures")
def list_erasures(name: Name, engine: Database, caller: Asker, window: Paging) -> Page[Erasure]:
    """Newest first."""
    with engine.connect() as db:
        return erasing.list_erasures(db, caller, name, window)


@router.delete("/candidates/{candidate_id}", status_code=204)
def erase_candidate(
    candidate_id: Annotated[int, Path(ge=0, lt=2**62)], engine: Database, caller: Asker
) -> None:
    """Erase a candidate that never became a case, with the live reply that it was made from."""
    with engine.begin() as db:
        reviewed.erase_candidate(db, caller, candidate_id)
