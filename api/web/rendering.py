"""Templates, and what every page is given."""

import hashlib
from collections.abc import Sequence
from functools import cache, partial
from http import HTTPStatus
from pathlib import Path
from typing import Protocol

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse

from api.web import formats
from orchestrator.access.caller import DEFAULT_PROJECT, Caller
from orchestrator.errors import ForbiddenError
from orchestrator.gates.links import address
from orchestrator.text import mend

STATIC = Path(__file__).with_name("static")


class Reader(Protocol):
    """What a page needs of the person who is signed in."""

    @property
    def caller(self) -> Caller: ...
    @property
    def csrf_token(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def projects(self) -> Sequence[str]: ...


def render(
    request: Request, visitor: Reader | None, template: str, /, *, status: int = 200, **values: object
) -> HTMLResponse:
    """A template also gets `visitor`, `may_run`, `link` (an `address` in this project) and `here`."""
    project = visitor.caller.project if visitor else DEFAULT_PROJECT
    segments = request.scope["path"].strip("/").split("/")

    def here(**changes: object) -> str:
        return address(project, *segments, **{**request.query_params, **changes})

    given = {
        "visitor": visitor,
        "may_run": visitor is not None and _may_run(visitor.caller),
        "link": partial(address, project),
        "here": here,
        "section": segments[0],
    }
    return HTMLResponse(fill(template, **given | values), status)


def redirect(visitor: Reader, /, *segments: object, **query: object) -> RedirectResponse:
    """The answer to a form that worked."""
    return RedirectResponse(address(visitor.caller.project, *segments, **query), HTTPStatus.SEE_OTHER)


def error_page(request: Request, status: int, detail: str) -> HTMLResponse:
    visitor = getattr(request.state, "visitor", None)
    return render(
        request, visitor, "error.html", status=status, title=HTTPStatus(status).phrase, detail=detail
    )


def fill(template: str, /, **values: object) -> str:
    return mend(_TEMPLATES.get_template(template).render(values))


def _may_run(caller: Caller) -> bool:
    try:
        caller.require("runner")
    except ForbiddenError:
        return False
    return True


@cache
def _asset(name: str) -> str:
    """The URL changes with the file, so that no browser keeps an old one after an upgrade."""
    return f"/static/{name}?v={hashlib.sha256((STATIC / name).read_bytes()).hexdigest()[:10]}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("api.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters.update(formats.FILTERS)
_TEMPLATES.globals.update(asset=_asset, address=address)
