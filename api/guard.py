"""What a request must pass before its body is read: a token, a role, a sane address and a bounded size."""

from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import unquote_to_bytes

import sqlalchemy as sa
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api.problems import outage, refusal
from api.roles import as_http_errors, require_role
from orchestrator.access.caller import Caller
from orchestrator.access.tokens import authenticate
from orchestrator.database.engine import OUTAGES
from orchestrator.errors import BadInputError, RefusalError, UnauthorizedError
from orchestrator.versions.uploads import MAX_FILES, MAX_UPLOAD_BYTES

MAX_JSON_BYTES = 1024 * 1024
READS = ("GET", "HEAD")
_PART_HEADER_BYTES = 1024
_UPLOAD_ROUTES = ("push_test_set", "push_pipeline", "push_recording")


class Guard:
    """Middleware rather than a dependency, because FastAPI reads a whole body before it runs those."""

    def __init__(self, app: ASGIApp, engine: sa.Engine) -> None:
        self._app = app
        self._engine = engine

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not takes_token(scope):
            return await self._app(scope, receive, send)
        try:
            caller = await self._caller(Headers(scope=scope))
            check_address(scope)
        except RefusalError as error:
            return await refusal(error)(scope, receive, send)
        except OUTAGES:
            return await outage()(scope, receive, send)
        scope.setdefault("state", {})["caller"] = caller
        admit = partial(require_role, Request(scope), caller)
        return await self._app(scope, guarded(scope, receive, admit), send)

    async def _caller(self, headers: Headers) -> Caller:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise UnauthorizedError("send a token, as `Authorization: Bearer <token>`")
        project = headers.get("x-trialyard-project") or None
        return await run_in_threadpool(authenticate, self._engine, secret.strip(), project)


def takes_token(scope: Scope) -> bool:
    path: str = scope["path"]
    return path.startswith("/v1/") or path == "/metrics"


def check_address(scope: Scope) -> None:
    if "\0" in scope["path"] or b"\0" in unquote_to_bytes(scope["query_string"]):
        raise BadInputError.at("the address has a NUL character")


def guarded(scope: Scope, receive: Receive, admit: Callable[[], Awaitable[None]]) -> Receive:
    """Runs `admit` and checks the size when the body is first asked for, by which time the route is known."""
    headers = Headers(scope=scope)
    declared = int(headers.get("content-length", 0))
    admitted, seen = False, 0

    async def receiving() -> Message:
        nonlocal admitted, seen
        # No route reads the body of a GET. A streamed answer reads on only to hear of a disconnection.
        if not admitted and scope["method"] not in READS:
            admitted = True
            with as_http_errors():
                await admit()
        is_form = headers.get("content-type", "").lower().startswith("multipart/form-data")
        is_upload = is_form and getattr(scope.get("route"), "name", None) in _UPLOAD_ROUTES
        limit = MAX_UPLOAD_BYTES if is_upload else MAX_JSON_BYTES
        allowed = limit + is_upload * MAX_FILES * _PART_HEADER_BYTES
        if declared <= allowed:
            message = await receive()
            seen += len(message.get("body", b""))
            if seen <= allowed:
                return message
        raise HTTPException(413, f"the body of this request is limited to {limit >> 20} MB")

    return receiving
