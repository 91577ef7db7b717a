"""Signing in, with a token, a link or OpenID Connect, and signing out."""

import hmac
import re
import secrets
from typing import Annotated
from urllib.parse import quote, unquote, urlsplit

from fastapi import APIRouter, Form, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse, Response

from api.parameters import Database
from api.problems import status_of
from api.web.oidc import Flow
from api.web.rendering import render
from api.web.sessions import SESSION_COOKIE, Visitor, read_cookie, write_cookie
from orchestrator.access import sessions
from orchestrator.access.settings import SignIn
from orchestrator.access.views import PAGE_PATTERN
from orchestrator.errors import ForbiddenError, NotFoundError, RefusalError, UnauthorizedError

router = APIRouter()

Onward = Annotated[str, Query(alias="next")]

_FLOW_SECONDS = 900


@router.get("/sign-in")
def sign_in_page(request: Request, onward: Onward = "/") -> Response:
    return _page(request, onward)


@router.post("/sign-in")
def sign_in(
    request: Request,
    engine: Database,
    token: Annotated[str, Form()] = "",
    onward: Annotated[str, Form(alias="next")] = "/",
) -> Response:
    try:
        if _is_from_elsewhere(request):
            raise ForbiddenError("that form was on another site; sign in here")
        with engine.begin() as db:
            secret = sessions.open_with_token(db, token.strip())
    except RefusalError as error:
        return _page(request, onward, error)
    return _enter(request, secret, onward)


@router.get("/sign-in/link/{code}")
def sign_in_with_link(request: Request, engine: Database, code: str) -> Response:
    try:
        if _is_from_elsewhere(request):
            raise ForbiddenError("a sign-in link cannot be followed from a page; paste it in the address bar")
        with engine.begin() as db:
            secret, onward = sessions.open_with_link(db, code)
    except RefusalError as error:
        return _page(request, "/", error)
    return _enter(request, secret, onward)


@router.get("/sign-in/oidc")
async def begin_oidc(request: Request, onward: Onward = "/") -> Response:
    flow = _flow(request, secrets.token_urlsafe(32))
    try:
        response = RedirectResponse(await flow.begin(), 303)
    except RefusalError as error:
        return _page(request, onward, error)
    kept = f"{flow.secret}:{quote(_ours(onward), safe='')}"
    write_cookie(request, response, _flow_cookie(flow.state), kept, _FLOW_SECONDS)
    return response


@router.get("/sign-in/callback")
async def finish_oidc(
    request: Request, engine: Database, state: str = "", code: str = "", error: str = "", iss: str = ""
) -> Response:
    secret, _, onward = read_cookie(request, _flow_cookie(state)).partition(":")
    flow, onward = _flow(request, secret), unquote(onward)
    if not (secret and hmac.compare_digest(state.encode(), flow.state.encode())):
        return _page(request, "/", UnauthorizedError("that sign-in took too long, or began elsewhere"))

    def enter(person: sessions.Person) -> Response:
        with engine.begin() as db:
            session = sessions.open_for_person(db, person, flow.settings)
        return _enter(request, session, onward)

    try:
        if error or not code:
            raise UnauthorizedError(f"the identity provider refused: {error[:40] or 'it sent no code'}")
        if iss not in ("", flow.settings.issuer):
            raise UnauthorizedError("the answer is from another identity provider")
        response = await run_in_threadpool(enter, await flow.finish(code))
    except RefusalError as refusal:
        response = _page(request, onward, refusal)
    write_cookie(request, response, _flow_cookie(state), "", 0)
    return response


@router.post("/sign-out")
def sign_out(request: Request, _: Visitor) -> Response:
    _end_session(request)
    response = RedirectResponse("/sign-in", 303)
    write_cookie(request, response, SESSION_COOKIE, "", 0)
    return response


def _page(request: Request, onward: str, refusal: RefusalError | None = None) -> Response:
    settings: SignIn = request.app.state.sign_in
    return render(
        request,
        None,
        "sign_in.html",
        status=status_of(refusal) if refusal else 200,
        refusal=str(refusal or ""),
        onward=_ours(onward),
        oidc=settings.oidc,
        # The flow's cookie must be set on the host to which the provider sends people back.
        public_url=(settings.public_url or "").rstrip("/"),
    )


def _enter(request: Request, secret: str, onward: str) -> Response:
    _end_session(request)
    response = RedirectResponse(_ours(onward), 303)
    write_cookie(request, response, SESSION_COOKIE, secret, sessions.LONGEST_SECONDS)
    return response


def _end_session(request: Request) -> None:
    if secret := read_cookie(request, SESSION_COOKIE):
        with request.app.state.engine.begin() as db:
            sessions.close(db, secret)


def _flow(request: Request, secret: str) -> Flow:
    settings: SignIn = request.app.state.sign_in
    if not (settings.oidc and settings.public_url):
        raise NotFoundError("no identity provider is set up; sign in with a token")
    return Flow(settings.oidc, settings.public_url.rstrip("/") + "/sign-in/callback", secret)


def _flow_cookie(state: str) -> str:
    """One for each attempt, since several tabs may be signing in."""
    return f"trialyard_flow_{state[:8]}"


def _ours(onward: str) -> str:
    return onward if re.fullmatch(PAGE_PATTERN, onward) else "/"


def _is_from_elsewhere(request: Request) -> bool:
    """With no session there is no CSRF token, and another site could sign a browser in as its own user."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    try:
        return (
            "origin" in request.headers and urlsplit(request.headers["origin"]).netloc != request.url.netloc
        )
    except ValueError:
        return True
