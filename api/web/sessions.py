"""What stands before every page: a session, proof that a form is ours, and the browser's own defences."""

import hmac
from dataclasses import dataclass
from functools import partial
from typing import Annotated
from urllib.parse import quote, urlencode, urlsplit

from fastapi import Depends, FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse, Response
from starlette.datastructures import FormData, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api import auditing
from api.guard import READS, check_address, guarded, takes_token
from api.problems import refusal
from api.roles import require_role
from orchestrator.access import sessions
from orchestrator.access.caller import Caller
from orchestrator.access.settings import SignIn
from orchestrator.errors import BadInputError, ForbiddenError, UnauthorizedError
from orchestrator.text import dump_json

SESSION_COOKIE = "trialyard_session"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@dataclass(frozen=True)
class SignedIn:
    caller: Caller
    csrf_token: str
    """Every form that posts sends this back, in the field `csrf`."""
    name: str
    projects: tuple[str, ...]


class _NoSessionError(Exception):
    pass


async def _signed_in(request: Request) -> SignedIn:
    known: SignedIn | None = getattr(request.state, "visitor", None)
    if known:
        return known
    secret = read_cookie(request, SESSION_COOKIE)
    if not secret:
        raise _NoSessionError

    def resume() -> sessions.Standing:
        with request.app.state.engine.connect() as db:
            project = request.query_params.get("project") or None
            return sessions.resume(db, secret, project, request.app.state.sign_in.oidc)

    try:
        standing = await run_in_threadpool(resume)
    except UnauthorizedError:
        raise _NoSessionError from None
    csrf_token = hmac.new(secret.encode(), b"csrf", "sha256").hexdigest()
    visitor = SignedIn(standing.caller, csrf_token, standing.name, standing.projects)
    request.state.visitor = visitor
    return visitor


async def _admit_form(request: Request) -> None:
    """FastAPI reads a route's form before it runs the route's dependencies, so this comes first."""
    action = getattr(request.scope.get("route"), "name", None)
    if action in (None, "sign_in"):
        return
    try:
        await require_role(request, (await _signed_in(request)).caller)
    except _NoSessionError as error:
        raise HTTPException(
            303, headers={"Location": _to_sign_in(request, error).headers["location"]}
        ) from None


async def _visitor(request: Request) -> SignedIn:
    visitor, posted = await _signed_in(request), None
    if request.method not in READS:
        form = await request.form()
        if not hmac.compare_digest(
            str(form.get("csrf")).encode(errors="replace"), visitor.csrf_token.encode()
        ):
            raise ForbiddenError("this form is from another site or an earlier session; load its page again")
        posted = _fields(form)
    await auditing.record(request, visitor.caller, posted)
    return visitor


Visitor = Annotated[SignedIn, Depends(_visitor)]
"""Also left in `request.state.visitor`, for the page that explains a refusal."""


def _fields(form: FormData) -> str:
    texts = {name: [text for text in form.getlist(name) if isinstance(text, str)] for name in form}
    del texts["csrf"]
    return dump_json({name: each[0] if len(each) == 1 else each for name, each in texts.items()})


def read_cookie(request: Request, name: str) -> str:
    return request.cookies.get(_cookie_name(request, name), "")


def write_cookie(request: Request, response: Response, name: str, value: str, seconds: int) -> None:
    # Lax, so that a link from a chat or a pull request arrives signed in.
    name, secure = _cookie_name(request, name), _is_https(request)
    response.set_cookie(name, value, seconds, secure=secure, httponly=True, samesite="lax")


def _cookie_name(request: Request, name: str) -> str:
    """A browser lets no other host of the domain set a cookie that has this prefix."""
    return f"__Host-{name}" if _is_https(request) else name


def _is_https(request: Request) -> bool:
    """As the browser sees it, perhaps through a proxy."""
    scheme = request.headers.get("x-forwarded-proto", request.scope["scheme"]).partition(",")[0]
    public_url = (request.app.state.sign_in.public_url or "").rstrip("/").lower()
    return scheme == "https" or public_url == f"https://{request.headers.get('host')}"


def protect(app: FastAPI) -> None:
    app.state.sign_in = SignIn()
    app.add_middleware(_Protection)
    app.add_exception_handler(_NoSessionError, _to_sign_in)


def _to_sign_in(request: Request, _: Exception) -> Response:
    if request.method in READS:
        path = quote(request.scope["raw_path"].partition(b"?")[0], safe="/%@")
        query = request.scope["query_string"].decode("latin-1")
    else:
        # A form's address cannot be opened, so the way back leads to the page that held the form.
        try:
            path, query = urlsplit(request.headers.get("referer", "/"))[2:4]
        except ValueError:
            path, query = "/", ""
    return RedirectResponse("/sign-in?" + urlencode({"next": f"{path}?{query}" if query else path}), 303)


class _Protection:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or takes_token(scope):
            return await self._app(scope, receive, send)

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                headers.setdefault("Cache-Control", "no-cache" if "etag" in headers else "no-store")
            await send(message)

        try:
            check_address(scope)
        except BadInputError as error:
            return await refusal(error)(scope, receive, sending)
        return await self._app(scope, guarded(scope, receive, partial(_admit_form, Request(scope))), sending)
