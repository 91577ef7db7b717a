"""The sessions of people in a browser, and the links that open one. Only hashes of secrets are stored."""

import secrets
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from orchestrator.access import audit, tokens
from orchestrator.access.caller import DEFAULT_PROJECT, Caller
from orchestrator.access.settings import EVERY_PROJECT, LONGEST_SESSION_HOURS, OidcSettings
from orchestrator.access.tables import projects, sessions, sign_in_links
from orchestrator.access.tables import tokens as token_rows
from orchestrator.access.views import SignInLink
from orchestrator.errors import ForbiddenError, UnauthorizedError
from orchestrator.shapes import Value
from orchestrator.text import dump_json

LONGEST_SECONDS = LONGEST_SESSION_HOURS * 3600

_TOKEN_SESSION = timedelta(hours=12)
_LINK_LIFETIME = timedelta(minutes=5)
_PROJECTS = sa.select(projects.c.name).order_by(projects.c.name)


class Person(Value):
    """Someone for whom the identity provider has vouched."""

    issuer: str
    subject: str
    name: str
    groups: tuple[str, ...]


@dataclass(frozen=True)
class Standing:
    name: str
    caller: Caller
    projects: tuple[str, ...]
    """All that the session may enter."""


def open_with_token(db: sa.Connection, token: str) -> str:
    """The new session's secret."""
    return _open_for_token(db, token_rows.c.secret_hash == tokens.hash_of(token), "/sign-in")


def open_for_person(db: sa.Connection, person: Person, oidc: OidcSettings) -> str:
    _log(db, _of_person(db, person, oidc, None).caller, "/sign-in/oidc", dump_json(person.model_dump()))
    return _open(db, timedelta(hours=oidc.session_hours), person=person.model_dump())


def make_link(db: sa.Connection, token: str, onward: str) -> SignInLink:
    token_id, caller = tokens.holder(db, token_rows.c.secret_hash == tokens.hash_of(token))
    caller.require("viewer")
    code = secrets.token_urlsafe(24)
    db.execute(sa.delete(sign_in_links).where(sign_in_links.c.expires_at <= sa.func.now()))
    row = sa.insert(sign_in_links).values(
        secret_hash=tokens.hash_of(code),
        token_id=token_id,
        next=onward,
        expires_at=sa.func.now() + _LINK_LIFETIME,
    )
    expires_at = db.execute(row.returning(sign_in_links.c.expires_at)).scalar_one()
    return SignInLink(path=f"/sign-in/link/{code}", expires_at=expires_at)


def open_with_link(db: sa.Connection, code: str) -> tuple[str, str]:
    """The new session's secret, and the page that the link leads to."""
    usable = (sign_in_links.c.secret_hash == tokens.hash_of(code), sign_in_links.c.expires_at > sa.func.now())
    link = db.execute(sa.delete(sign_in_links).where(*usable).returning(sign_in_links)).first()
    if link is None:
        raise UnauthorizedError("this link has been used or has expired; `trialyard open` makes another")
    return _open_for_token(db, token_rows.c.id == link.token_id, "/sign-in/link"), link.next


def resume(db: sa.Connection, secret: str, project: str | None, oidc: OidcSettings | None) -> Standing:
    """In `project`, if the address names one. Roles are worked out anew, so a change applies at once."""
    row = db.execute(sa.select(sessions).where(_is(secret), sessions.c.expires_at > sa.func.now())).first()
    if row is not None and row.token_id is not None:
        _, home = tokens.holder(db, token_rows.c.id == row.token_id)
        reach = tuple(db.scalars(_PROJECTS)) if home.all_projects else (home.project,)
        return Standing(home.name, tokens.in_project(db, home, project or _first(reach)), reach)
    if row is None or oidc is None or row.person["issuer"] != oidc.issuer:
        raise UnauthorizedError("the session has ended")
    return _of_person(db, Person.model_validate(row.person), oidc, project)


def close(db: sa.Connection, secret: str) -> None:
    db.execute(sa.delete(sessions).where(_is(secret)))


def _of_person(db: sa.Connection, person: Person, oidc: OidcSettings, project: str | None) -> Standing:
    roles = {name: role for name in db.scalars(_PROJECTS) if (role := oidc.role(person.groups, name))}
    if not roles:
        raise UnauthorizedError(f"{person.name} is in no group that has a role in a project here")
    project = project or _first(tuple(roles))
    if project not in roles:
        raise ForbiddenError(f"{person.name} has no role in a project named {project!r}")
    # One project's admin who can also view the others is not an admin of them all.
    everywhere = oidc.role(person.groups, EVERY_PROJECT) == roles[project]
    return Standing(person.name, Caller(project, roles[project], person.name, everywhere), tuple(roles))


def _first(reach: tuple[str, ...]) -> str:
    """An address that names no project means the same one to everyone who can enter it."""
    return DEFAULT_PROJECT if DEFAULT_PROJECT in reach else reach[0]


def _open_for_token(db: sa.Connection, which: sa.ColumnElement[bool], path: str) -> str:
    token_id, caller = tokens.holder(db, which)
    caller.require("viewer")
    _log(db, caller, path, None)
    return _open(db, _TOKEN_SESSION, token_id=token_id)


def _open(db: sa.Connection, lifetime: timedelta, **holder: object) -> str:
    secret = secrets.token_urlsafe(32)
    db.execute(sa.delete(sessions).where(sessions.c.expires_at <= sa.func.now()))
    row = {"secret_hash": tokens.hash_of(secret), "expires_at": sa.func.now() + lifetime}
    db.execute(sa.insert(sessions).values(row | holder))
    return secret


def _log(db: sa.Connection, caller: Caller, path: str, request: str | None) -> None:
    audit.conclude(db, audit.begin(db, caller, "change", "sign_in", path, request), 303, None)


def _is(secret: str) -> sa.ColumnElement[bool]:
    return sessions.c.secret_hash == tokens.hash_of(secret)
