"""Bearer tokens. Only their hashes are stored."""

import hashlib
import secrets

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.caller import DEFAULT_PROJECT, Caller, Role
from orchestrator.access.tables import projects, tokens
from orchestrator.errors import BadInputError, UnauthorizedError

_OPERATOR = (DEFAULT_PROJECT, "admin")


def new_secret() -> str:
    return "ty_" + secrets.token_urlsafe(32)


def install(
    engine: sa.Engine, name: str, secret: str, *, project: str = DEFAULT_PROJECT, role: Role = "admin"
) -> None:
    """Make `secret` the token of this name. One that it replaces stops working; a revoked one stays so."""
    if not (secret and secret.isascii() and secret.isprintable() and " " not in secret):
        raise BadInputError.at("a token is printable ASCII with no spaces", field="TRIALYARD_TOKEN")
    values = {"role": role, "secret_hash": _hash(secret), "all_projects": (project, role) == _OPERATOR}
    with engine.begin() as db:
        db.execute(insert(projects).values(name=project).on_conflict_do_nothing())
        db.execute(sa.select(projects).where(projects.c.name == project).with_for_update(key_share=True))
        live, same = tokens.c.revoked_at.is_(None), tokens.c.secret_hash == _hash(secret)
        named = (tokens.c.project == project) & (tokens.c.name == name)
        db.execute(sa.delete(tokens).where(live, same != named))
        db.execute(insert(tokens).values(project=project, name=name, **values).on_conflict_do_nothing())


def authenticate(engine: sa.Engine, secret: str) -> Caller:
    with engine.connect() as db:
        row = db.execute(sa.select(tokens).where(tokens.c.secret_hash == _hash(secret))).first()
    if row is None:
        raise UnauthorizedError("the token is not valid")
    return Caller(project=row.project, role=row.role, name=row.name, all_projects=row.all_projects)


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
