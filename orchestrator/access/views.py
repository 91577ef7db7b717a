"""Projects, tokens and the audit log, as the API takes and shows them."""

import re
from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime, StrictBool, field_validator

from orchestrator.access.caller import Role
from orchestrator.shapes import Input, Limit, Name, Usd, Value

PAGE_PATTERN = r"/(?![/\\])[!-~]{0,1200}"
"""A path on this site. To a browser, one that starts with two slashes of either kind is on another."""


class ProjectSpec(Input):
    monthly_budget_usd: Limit | None = None


class Project(Value):
    name: str
    monthly_budget_usd: Usd | None
    spent_this_month_usd: Usd
    unpriced_this_month: int
    """The jobs that made a call of unknown price. What was spent leaves such calls out."""
    created_at: datetime


class TokenSpec(Input):
    name: Name
    role: Role
    expires_at: AwareDatetime | None = None
    all_projects: StrictBool = False


class Token(Value):
    name: str
    project: str
    role: Role
    all_projects: bool
    state: Literal["active", "expired", "revoked"]
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class NewToken(Token):
    secret: str
    """Shown this once."""


class Identity(Value):
    name: str
    project: str
    role: Role
    all_projects: bool
    public_url: str | None = None
    """Where people reach the web app, if the service's settings say."""


class LinkSpec(Input):
    next: str | None = None
    """The page to open, as a path. Default: the project's overview."""

    @field_validator("next")
    @classmethod
    def _check(cls, path: str | None) -> str | None:
        if path is not None and not re.fullmatch(PAGE_PATTERN, path):
            raise ValueError("must be the path of a page, such as /jobs")
        return path


class SignInLink(Value):
    path: str
    """Under the service's URL. It signs one browser in as the token that asked for it."""
    expires_at: datetime


class AuditEntry(Value):
    id: int
    at: datetime
    actor: str
    kind: Literal["change", "held_out_read"]
    action: str
    path: str
    request: str | None
    """The start of its JSON body."""
    status: int | None
    """None if the API died before it answered, so that the change may or may not have been made."""
    result: str | None
    """The id or name of what was made."""
