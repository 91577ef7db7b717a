"""Puts each change, and each read that shows held-out cases, in the audit log, whichever route serves it."""

from contextlib import suppress

import sqlalchemy as sa
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.access import audit
from orchestrator.access.caller import Caller
from orchestrator.database.engine import OUTAGES, statement
from orchestrator.text import load_json

_CHANGE_NOTHING = ("dry_run",)
_SHOW_NO_CASE = ("get_job", "get_test_set_version")
_LONGEST_RESULT = 1_000_000


async def begin_entry(request: Request) -> None:
    """A dependency of every route."""
    caller: Caller | None = getattr(request.state, "caller", None)
    action: str = request.scope["route"].name
    if caller is None or action.startswith(_CHANGE_NOTHING):
        return
    kind: audit.Kind = "held_out_read" if request.method == "GET" else "change"
    if kind == "held_out_read" and (not caller.sees_held_out or action in _SHOW_NO_CASE):
        return
    is_json = request.headers.get("content-type", "").startswith("application/json")
    body = (await request.body()).decode(errors="replace") if is_json else None

    def write() -> int | None:
        with statement(request.app.state.engine) as db:
            if kind == "change" or _shows_held_out(db, caller, action, request.path_params):
                path = request.scope["path"] + (f"?{request.url.query}" if request.url.query else "")
                return audit.begin(db, caller, kind, action, path, body)
        return None

    request.state.audit_entry = await run_in_threadpool(write)


def _shows_held_out(db: sa.Connection, caller: Caller, action: str, named: dict[str, str]) -> bool:
    if action in ("list_alerts", "get_alert"):
        return audit.alerts_name_held_out(db, caller)

    def number(name: str, digits: int) -> int | None:
        # As leniently as the route itself will read it.
        with suppress(ValueError, KeyError):
            return found if abs(found := int(named[name].partition(".")[0])) < 10**digits else None
        return None

    job_ids = [named[name] for name in ("job_id", "baseline_id") if name in named]
    version = number("version", 9)
    return audit.has_held_out(
        db, caller, job_ids, number("trial_id", 18), (named["name"], version) if version else None
    )


class Concluding:
    """Middleware that adds the outcome to the entry, before the caller hears of it."""

    def __init__(self, app: ASGIApp, engine: sa.Engine) -> None:
        self._app = app
        self._engine = engine

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status = 0

        async def sending(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            if "body" in message and (entry := scope.get("state", {}).pop("audit_entry", None)):
                made = _identity(message["body"]) if status < 400 and scope["method"] != "GET" else None
                await run_in_threadpool(self._conclude, entry, status, made)
            await send(message)

        await self._app(scope, receive, sending)

    def _conclude(self, entry: int, status: int, result: str | None) -> None:
        with suppress(*OUTAGES), statement(self._engine) as db:
            audit.conclude(db, entry, status, result)


def _identity(body: bytes) -> str | None:
    with suppress(ValueError):
        match load_json(body[:_LONGEST_RESULT]):
            case {"id": made}:
                return str(made)
            case {"name": name, "version": version}:
                return f"{name}@{version}"
            case {"name": name}:
                return str(name)
    return None
