"""The pages of test sets: their versions, their cases, and what changed."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from api.parameters import Database
from api.web.rendering import redirect, render
from api.web.sessions import Visitor
from orchestrator.database.engine import snapshot
from orchestrator.database.pages import Window
from orchestrator.scenarios.levels import levels_of
from orchestrator.shapes import Name
from orchestrator.testsets import browsing, changes
from orchestrator.testsets.pointers import pointer_to
from orchestrator.versions import store

router = APIRouter(prefix="/test-sets")

Number = Annotated[int, Path(ge=1, le=999_999_999)]
Picked = Annotated[int, Query(ge=1, le=999_999_999)]

_ROWS = 50


@router.get("")
def latest_versions_page(
    request: Request, engine: Database, visitor: Visitor, cursor: str | None = None
) -> Response:
    with snapshot(engine) as db:
        latest = store.list_latest(db, visitor.caller, "test_set", Window(cursor, _ROWS))
    return render(request, visitor, "test_sets.html", latest=latest)


@router.get("/{name}")
def versions_page(
    name: Name, request: Request, engine: Database, visitor: Visitor, cursor: str | None = None
) -> Response:
    with snapshot(engine) as db:
        latest = store.find(db, visitor.caller, "test_set", name).view
        versions = store.list_versions(db, visitor.caller, "test_set", name, Window(cursor, _ROWS))
    return render(request, visitor, "test_set.html", latest=latest, versions=versions)


@router.get("/{name}/compare")
def pick_versions(name: Name, before: Picked, after: Picked, visitor: Visitor) -> Response:
    return redirect(visitor, "test-sets", name, "versions", after, "compare", before)


@router.get("/{name}/versions/{version}")
def version_page(
    name: Name,
    version: Number,
    request: Request,
    engine: Database,
    visitor: Visitor,
    case: str = "",
    tag: str = "",
    search: str = "",
    cursor: str | None = None,
) -> Response:
    """One case is named in the query, since a browser would resolve an id such as `..` in a path."""
    caller, reference = visitor.caller, f"{name}@{version}"
    with snapshot(engine) as db:
        stored = store.find(db, caller, "test_set", reference)
        if case:
            listed = browsing.get_case(db, caller, reference, case)
            levels = levels_of(db, caller, stored.id, [case])
            return render(
                request, visitor, "test_case.html", version=stored.view, listed=listed, levels=levels
            )
        cases = browsing.list_cases(db, caller, reference, Window(cursor, _ROWS), tag=tag, id_has=search)
        return render(
            request,
            visitor,
            "version.html",
            version=stored.view,
            cases=cases,
            levels=levels_of(db, caller, stored.id, [listed.case.id for listed in cases.items]),
            broken=browsing.count_broken(db, caller, reference),
            tags=browsing.list_tags(db, caller, reference),
            tag=tag,
            search=search,
        )


@router.get("/{name}/versions/{version}/compare/{other_version}")
def version_changes_page(
    name: Name,
    version: Number,
    other_version: Number,
    request: Request,
    engine: Database,
    visitor: Visitor,
    cursor: str | None = None,
) -> Response:
    earlier, later = f"{name}@{other_version}", f"{name}@{version}"
    with snapshot(engine) as db:
        found = changes.between(db, visitor.caller, earlier, later, Window(cursor, _ROWS))
    return render(
        request,
        visitor,
        "version_changes.html",
        name=name,
        before=other_version,
        after=version,
        changes=found,
        pointer_to=pointer_to,
    )
