"""The pages on which a person settles candidates and accepts them into a new version."""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Annotated, Any
from urllib.parse import unquote

import anyio
import sqlalchemy as sa
from fastapi import APIRouter, Depends, Form, Path, Query, Request, Response

from api.parameters import Database
from api.problems import status_of
from api.web.rendering import redirect, render
from api.web.sessions import SignedIn, Visitor
from orchestrator.database.pages import Window
from orchestrator.documents import parse_json
from orchestrator.errors import BadInputError, ConflictError, validated
from orchestrator.reviews import accepting, candidates
from orchestrator.reviews.spec import AcceptSpec, CaseSpec, RejectSpec, ResolveSpec
from orchestrator.reviews.views import CandidateStatus
from orchestrator.shapes import Name
from orchestrator.versions import store as versions

router = APIRouter(prefix="/candidates")

Id = Annotated[int, Path(ge=1, lt=10**18)]
Text = Annotated[str, Form()]

_ROWS = 50
_WAY = "way:"


async def _ways(request: Request) -> dict[str, Any]:
    """A field's name is quoted, since a form would change its line ends."""
    chosen = (await request.form()).items()
    return {unquote(name.removeprefix(_WAY)): way for name, way in chosen if name.startswith(_WAY)}


@router.get("")
def candidates_page(
    request: Request,
    visitor: Visitor,
    engine: Database,
    test_set: str = "",
    status: CandidateStatus = "open",
    cursor: str | None = None,
    made: Annotated[int | None, Query(ge=1, le=999_999_999)] = None,
) -> Response:
    caller, by_name = visitor.caller, attrgetter("test_set")
    with engine.connect() as db:
        page = candidates.list_candidates(db, caller, Window(cursor, _ROWS), test_set=test_set, status=status)
        counts = candidates.count_open(db, caller)
        version = versions.find(db, caller, "test_set", f"{test_set}@{made}").view if made else None
    groups = {name: list(group) for name, group in groupby(sorted(page.items, key=by_name), by_name)}
    return render(
        request,
        visitor,
        "review/candidates.html",
        page=page,
        groups=groups,
        counts=counts,
        names=sorted({*counts, *groups, test_set} - {""}),
        test_set=test_set,
        shown=status,
        made=version,
    )


@router.post("/accept")
async def accept_candidates_form(
    request: Request,
    visitor: Visitor,
    engine: Database,
    test_set: Annotated[Name, Form()],
    chosen: Annotated[list[int] | None, Form()] = None,
    holdout: Annotated[bool, Form()] = False,
) -> Response:
    visitor.caller.require("runner")
    if not chosen:
        raise BadInputError.at("no candidate was ticked, so nothing was accepted")
    spec = validated(AcceptSpec, {"candidates": chosen, "holdout": holdout})
    async with request.app.state.upload_turns:
        try:
            pushed = await anyio.to_thread.run_sync(accepting.accept, engine, visitor.caller, test_set, spec)
        except (BadInputError, ConflictError) as error:
            if len(chosen) > 1:
                raise
            return await anyio.to_thread.run_sync(_show, request, visitor, chosen[0], error)
    return redirect(visitor, "candidates", test_set=test_set, made=pushed.version.version)


@router.get("/{candidate_id}")
def candidate_page(request: Request, visitor: Visitor, candidate_id: Id) -> Response:
    return _show(request, visitor, candidate_id)


@router.post("/{candidate_id}/resolve")
def resolve_candidate_form(
    request: Request, visitor: Visitor, candidate_id: Id, ways: Annotated[dict[str, Any], Depends(_ways)]
) -> Response:
    def resolve(db: sa.Connection) -> None:
        if not ways:
            raise BadInputError.at("choose blank, uncertain or derived for at least one value")
        candidates.resolve(db, visitor.caller, candidate_id, validated(ResolveSpec, {"fields": ways}))

    return _change(request, visitor, candidate_id, resolve)


@router.post("/{candidate_id}/edit")
def edit_candidate_form(request: Request, visitor: Visitor, candidate_id: Id, case: Text = "") -> Response:
    def edit(db: sa.Connection) -> None:
        candidates.edit(db, visitor.caller, candidate_id, validated(CaseSpec, parse_json("the case", case)))

    return _change(request, visitor, candidate_id, edit, typed=case)


@router.post("/{candidate_id}/reject")
def reject_candidate_form(
    request: Request, visitor: Visitor, candidate_id: Id, reason: Text = ""
) -> Response:
    def reject(db: sa.Connection) -> None:
        candidates.reject(db, visitor.caller, candidate_id, validated(RejectSpec, {"reason": reason}).reason)

    return _change(request, visitor, candidate_id, reject)


@router.post("/{candidate_id}/reopen")
def reopen_candidate_form(request: Request, visitor: Visitor, candidate_id: Id) -> Response:
    reopen = partial(candidates.reopen, caller=visitor.caller, candidate_id=candidate_id)
    return _change(request, visitor, candidate_id, reopen)


def _change(
    request: Request,
    visitor: SignedIn,
    candidate_id: int,
    change: Callable[[sa.Connection], object],
    typed: str | None = None,
) -> Response:
    """A refusal is shown on the candidate's page, with what was typed still there."""
    visitor.caller.require("runner")
    try:
        with request.app.state.engine.begin() as db:
            change(db)
    except (BadInputError, ConflictError) as error:
        return _show(request, visitor, candidate_id, error, typed)
    return redirect(visitor, "candidates", candidate_id)


def _show(
    request: Request,
    visitor: SignedIn,
    candidate_id: int,
    refusal: BadInputError | ConflictError | None = None,
    typed: str | None = None,
) -> Response:
    with request.app.state.engine.connect() as db:
        candidate = candidates.get(db, visitor.caller, candidate_id)
        following = candidates.next_open(db, visitor.caller, candidate.test_set, candidate_id)
    return render(
        request,
        visitor,
        "review/candidate.html",
        status=status_of(refusal) if refusal else 200,
        candidate=candidate,
        following=following,
        refusal=refusal,
        typed=typed,
    )
