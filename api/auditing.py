"""Puts each change, and each read that shows held-out cases, in the audit log, whichever route serves it."""

import re
from contextlib import suppress

import sqlalchemy as sa
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.access import audit
from orchestrator.access.caller import Caller
from orchestrator.database.engine import OUTAGES, statement
from orchestrator.reviews import held_out
from orchestrator.text import load_json

_CHANGE_NOTHING = ("dry_run",)
_SHOW_NO_CASE = re.compile(r"get_job|get_test_set_version|\w+_progress")
_LONGEST_RESULT = 1_000_000


async def begin_entry(request: Request) -> None:
    """A dependency of every route. A page's caller is known only later, from the session."""
    if caller := getattr(request.state, "caller", None):
        is_json = request.headers.get("content-type", "").startswith("application/json")
        body = await request.body() if is_json and request.method not in ("GET", "HEAD") else None
        await record(request, caller, None if body is None else body.decode(errors="replace"))


async def record(request: Request, caller: Caller, body: str | None) -> None:
    action: str = request.scope["route"].name
    if action.startswith(_CHANGE_NOTHING):
        return
    kind: audit.Kind = "held_out_read" if request.method in ("GET", "HEAD") else "change"
    if kind == "held_out_read" and (not caller.sees_held_out or _SHOW_NO_CASE.fullmatch(action)):
        return

    def write() -> int | None:
        with statement(request.app.state.engine) as db:
            if kind == "change" or _shows_held_out(db, caller, action, request.path_params):
                path = request.scope["path"] + (f"?{request.url.query}" if request.url.query else "")
                return audit.begin(db, caller, kind, action, path, body)
        return None

    request.state.audit_entry = await run_in_threadpool(write)


def _shows_held_out(db: sa.Connection, caller: Caller, action: str, named: dict[str, str]) -> bool:
    if "alert" in action:
        return audit.alerts_name_held_out(db, caller)

    def number(name: str, digits: int) -> int | None:
        # As leniently as the route itself will read it.
        with suppress(ValueError, KeyError):
            return found if abs(found := int(named[name].partition(".")[0])) < 10**digits else None
        return None

    if "candidate" in action:
        return held_out.among_candidates(db, caller)
    if "review" in action or "judges" in action:
        return held_out.among_reviews(db, caller, number("review_id", 18))
    job_ids = [named[name] for name in ("job_id", "baseline_id") if name in named]
    version = number("version", 9)
    if (other := number("other_version", 9)) and audit.has_held_out(
        db, caller, (), None, (named["name"], other)
    ):
        return True
    return audit.has_held_out(
        db, caller, job_ids, number("trial_id", 18), (named["name"], version) if version else None
    )


class Concluding:
    """Middleware that adds the outcome to the entry, before the caller hears of it."""

    def __init__(self, app: ASGIApp, engine: sa.Engine) -> None:
        self._app = app
        self._engine = engine

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, location = 0, None

        async def sending(message: Message) -> None:
            nonlocal status, location
            if "status" in message:
                status, location = message["status"], Headers(raw=message["headers"]).get("location")
            if "body" in message and (entry := scope.get("state", {}).pop("audit_entry", None)):
                changed = status < 400 and scope["method"] != "GET"
                made = (_identity(message["body"]) or location) if changed else None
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
