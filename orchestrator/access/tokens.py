"""Bearer tokens. Only their hashes are stored."""

import hashlib
import secrets
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.caller import DEFAULT_PROJECT, Caller, Role
from orchestrator.access.tables import projects, tokens
from orchestrator.access.views import NewToken, Token, TokenSpec
from orchestrator.database.pages import Window, read_page
from orchestrator.errors import BadInputError, ConflictError, ForbiddenError, NotFoundError, UnauthorizedError
from orchestrator.shapes import Page

_OPERATOR = (DEFAULT_PROJECT, "admin")
_LIVE = tokens.c.revoked_at.is_(None)
_STATE = sa.case((~_LIVE, "revoked"), (tokens.c.expires_at <= sa.func.now(), "expired"), else_="active")
_TOKENS = sa.select(tokens, _STATE.label("state"))


def new_secret() -> str:
    return "ty_" + secrets.token_urlsafe(32)


def install(
    engine: sa.Engine,
    name: str,
    secret: str,
    *,
    project: str = DEFAULT_PROJECT,
    role: Role = "admin",
    all_projects: bool = False,
) -> None:
    """Make `secret` the token of this name. One that it replaces stops working; a revoked one stays so."""
    if not (secret and secret.isascii() and secret.isprintable() and " " not in secret):
        raise BadInputError.at("a token is printable ASCII with no spaces", field="TRIALYARD_TOKEN")
    all_projects = all_projects or (project, role) == _OPERATOR
    values = {"role": role, "secret_hash": hash_of(secret), "all_projects": all_projects}
    with engine.begin() as db:
        db.execute(insert(projects).values(name=project).on_conflict_do_nothing())
        db.execute(sa.select(projects).where(projects.c.name == project).with_for_update(key_share=True))
        same = tokens.c.secret_hash == hash_of(secret)
        # A process that restarts with a revoked secret must not take the name from its successor.
        if not db.execute(sa.select(tokens).where(same, ~_LIVE)).first():
            db.execute(sa.delete(tokens).where(_LIVE, same != _named(project, name)))
            db.execute(insert(tokens).values(project=project, name=name, **values).on_conflict_do_nothing())


def authenticate(engine: sa.Engine, secret: str, project: str | None = None) -> Caller:
    """In `project`, if the request names one, and otherwise in the token's own."""
    with engine.connect() as db:
        return in_project(db, holder(db, tokens.c.secret_hash == hash_of(secret))[1], project)


def holder(db: sa.Connection, which: sa.ColumnElement[bool]) -> tuple[int, Caller]:
    """The id of a token that works now, and who holds it."""
    row = db.execute(_TOKENS.where(which)).first()
    if row is None or row.state != "active":
        raise UnauthorizedError(f"the token is {'not valid' if row is None else row.state}")
    return row.id, Caller(project=row.project, role=row.role, name=row.name, all_projects=row.all_projects)


def in_project(db: sa.Connection, caller: Caller, project: str | None) -> Caller:
    if project in (None, caller.project):
        return caller
    if not caller.all_projects:
        raise ForbiddenError(f"the token belongs to the project {caller.project!r}")
    if not db.execute(sa.select(projects).where(projects.c.name == project)).first():
        raise NotFoundError(f"there is no project {project!r}")
    # The project may have a token of the same name.
    return replace(caller, project=project, name=f"{caller.project}/{caller.name}")


def create(db: sa.Connection, caller: Caller, spec: TokenSpec) -> NewToken:
    caller.require("admin", all_projects=spec.all_projects)
    if spec.expires_at and spec.expires_at <= datetime.now(UTC):
        raise BadInputError.at("is in the past", field="expires_at")
    if spec.expires_at and spec.expires_at.year >= 9000:
        raise BadInputError.at("is too far off; leave it out for a token that lasts", field="expires_at")
    secret = new_secret()
    row = insert(tokens).values(project=caller.project, secret_hash=hash_of(secret), **dict(spec))
    made = db.execute(row.on_conflict_do_nothing().returning(tokens)).first()
    if made is None:
        raise ConflictError(f"there is a token named {spec.name!r}; revoke it first, or take another name")
    return NewToken(**made._asdict(), state="active", secret=secret)


def list_tokens(db: sa.Connection, caller: Caller, window: Window) -> Page[Token]:
    caller.require("admin")
    query = _TOKENS.where(tokens.c.project == caller.project)
    return read_page(db, query, tokens.c.id, window, _view, newest_first=True)


def revoke(db: sa.Connection, caller: Caller, name: str) -> Token:
    caller.require("admin")
    row = db.execute(_TOKENS.where(_named(caller.project, name), _LIVE).with_for_update()).first()
    if row is None:
        raise NotFoundError(f"there is no token {name!r} to revoke")
    caller.require("admin", all_projects=row.all_projects)
    db.execute(sa.update(tokens).where(tokens.c.id == row.id).values(revoked_at=sa.func.now()))
    return _view(db.execute(_TOKENS.where(tokens.c.id == row.id)).one())


def _named(project: str, name: str) -> sa.ColumnElement[bool]:
    return (tokens.c.project == project) & (tokens.c.name == name)


def _view(row: Any) -> Token:
    return Token.model_validate(row._asdict())


def hash_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
