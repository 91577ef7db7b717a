"""The role that a request needs before its body is read. The orchestrator checks again when it acts."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import Request
from starlette.exceptions import HTTPException

from api import auditing
from api.problems import OUTAGE_DETAIL, status_of
from orchestrator.access.caller import Caller, Role
from orchestrator.database.engine import OUTAGES
from orchestrator.errors import ForbiddenError, RefusalError

ROLE_OF_ROUTE: dict[str, Role] = {
    "create_sign_in_link": "viewer",
    "sign_out": "viewer",
    "put_project": "admin",
    "create_token": "admin",
    "revoke_token": "admin",
    "set_retention": "admin",
    "erase_case": "admin",
    "dry_run_erasure": "admin",
    "erase_candidate": "admin",
}
"""Any other route that reads a body needs a runner."""


async def require_role(request: Request, caller: Caller) -> None:
    action = request.scope["route"].name
    try:
        caller.require(ROLE_OF_ROUTE.get(action, "runner"), all_projects=action == "put_project")
    except ForbiddenError:
        if not hasattr(request.state, "audit_entry"):
            await auditing.record(request, caller, None)
        raise


@contextmanager
def as_http_errors() -> Iterator[None]:
    """FastAPI answers 400 to any other exception that the reading of a body raises."""
    try:
        yield
    except RefusalError as error:
        raise HTTPException(status_of(error), str(error)) from None
    except OUTAGES:
        raise HTTPException(503, OUTAGE_DETAIL, {"Retry-After": "1"}) from None
