"""What a request must pass before its body is read: a token, a sane address and a bounded size."""

from urllib.parse import unquote_to_bytes

import sqlalchemy as sa
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api.problems import outage, refusal
from orchestrator.access.caller import Caller
from orchestrator.access.tokens import authenticate
from orchestrator.database.engine import OUTAGES
from orchestrator.errors import BadInputError, RefusalError, UnauthorizedError
from orchestrator.versions.uploads import MAX_FILES, MAX_UPLOAD_BYTES

MAX_JSON_BYTES = 1024 * 1024
_PART_HEADER_BYTES = 1024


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
        return await self._app(
            scope, bounded(scope, receive, is_upload=scope["path"].endswith("/versions")), send
        )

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


def bounded(scope: Scope, receive: Receive, *, is_upload: bool = False) -> Receive:
    limit = MAX_UPLOAD_BYTES if is_upload else MAX_JSON_BYTES
    allowed = limit + is_upload * MAX_FILES * _PART_HEADER_BYTES
    declared = int(Headers(scope=scope).get("content-length", 0))
    seen = 0

    async def receiving() -> Message:
        nonlocal seen
        if declared <= allowed:
            message = await receive()
            seen += len(message.get("body", b""))
            if seen <= allowed:
                return message
        raise HTTPException(413, f"the body of this request is limited to {limit >> 20} MB")

    return receiving
