"""Projects, tokens and the audit log."""

from fastapi import APIRouter, Request

from api.parameters import Asker, BearerToken, Database, Paging
from orchestrator.access import audit, projects, sessions, tokens
from orchestrator.access.views import (
    AuditEntry,
    Identity,
    LinkSpec,
    NewToken,
    Project,
    ProjectSpec,
    SignInLink,
    Token,
    TokenSpec,
)
from orchestrator.gates.links import address
from orchestrator.shapes import Name, Page

router = APIRouter(tags=["teams"])


@router.get("/whoami")
async def who_am_i(request: Request, caller: Asker) -> Identity:
    return Identity(**vars(caller), public_url=request.app.state.sign_in.public_url)


@router.get("/projects")
def list_projects(engine: Database, caller: Asker) -> Page[Project]:
    """The token's own or, for a token of all projects, every one."""
    with engine.connect() as db:
        return projects.list_projects(db, caller)


@router.put("/projects/{name}")
def put_project(name: Name, engine: Database, caller: Asker, spec: ProjectSpec | None = None) -> Project:
    """Make a project, or change its budget. A budget of null removes it."""
    with engine.begin() as db:
        return projects.put(db, caller, name, spec or ProjectSpec())


@router.post("/tokens", status_code=201)
def create_token(spec: TokenSpec, engine: Database, caller: Asker) -> NewToken:
    with engine.begin() as db:
        return tokens.create(db, caller, spec)


@router.get("/tokens")
def list_tokens(engine: Database, caller: Asker, window: Paging) -> Page[Token]:
    with engine.connect() as db:
        return tokens.list_tokens(db, caller, window)


@router.delete("/tokens/{name}")
def revoke_token(name: Name, engine: Database, caller: Asker) -> Token:
    with engine.begin() as db:
        return tokens.revoke(db, caller, name)


@router.post("/sign-in-links", status_code=201)
def create_sign_in_link(
    engine: Database, caller: Asker, token: BearerToken, spec: LinkSpec | None = None
) -> SignInLink:
    """A link that signs a browser in as this token. It works once, within five minutes."""
    with engine.begin() as db:
        return sessions.make_link(db, token, (spec and spec.next) or address(caller.project))


@router.get("/audit")
def list_audit_entries(
    engine: Database, caller: Asker, window: Paging, kind: audit.Kind | None = None, actor: str | None = None
) -> Page[AuditEntry]:
    """Newest first."""
    with engine.connect() as db:
        return audit.list_entries(db, caller, window, kind=kind, actor=actor)
