"""The sessions of people in a browser. Only the hashes of their secrets are stored."""

import secrets
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from orchestrator.access import tokens
from orchestrator.access.caller import Caller
from orchestrator.access.tables import projects, sessions
from orchestrator.access.tables import tokens as token_rows
from orchestrator.errors import UnauthorizedError

_LIFETIME = timedelta(hours=12)


@dataclass(frozen=True)
class Standing:
    name: str
    caller: Caller
    projects: tuple[str, ...]
    """All that the session may enter."""


def open_with_token(db: sa.Connection, token: str) -> str:
    """The new session's secret."""
    token_id, caller = tokens.holder(db, token_rows.c.secret_hash == tokens.hash_of(token))
    caller.require("viewer")
    secret = secrets.token_urlsafe(32)
    db.execute(sa.delete(sessions).where(sessions.c.expires_at <= sa.func.now()))
    row = {"secret_hash": tokens.hash_of(secret), "token_id": token_id}
    db.execute(sa.insert(sessions).values(**row, expires_at=sa.func.now() + _LIFETIME))
    return secret


def resume(db: sa.Connection, secret: str, project: str | None) -> Standing:
    """In `project`, if the address names one, and otherwise in the session's own."""
    row = db.execute(sa.select(sessions).where(_is(secret), sessions.c.expires_at > sa.func.now())).first()
    if row is None:
        raise UnauthorizedError("the session has ended")
    _, home = tokens.holder(db, token_rows.c.id == row.token_id)
    everywhere = sa.select(projects.c.name).order_by(projects.c.name)
    reach = tuple(db.scalars(everywhere)) if home.all_projects else (home.project,)
    return Standing(home.name, tokens.in_project(db, home, project), reach)


def close(db: sa.Connection, secret: str) -> None:
    db.execute(sa.delete(sessions).where(_is(secret)))


def _is(secret: str) -> sa.ColumnElement[bool]:
    return sessions.c.secret_hash == tokens.hash_of(secret)
