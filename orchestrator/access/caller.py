"""Who is asking. Every query takes one."""

from dataclasses import dataclass
from typing import Literal, get_args

from orchestrator.errors import ForbiddenError

DEFAULT_PROJECT = "default"

Role = Literal["scraper", "viewer", "runner", "admin"]
"""Each may do all that the one before it may."""


@dataclass(frozen=True)
class Caller:
    project: str
    role: Role
    name: str
    all_projects: bool = False
    """The token is the service's own, and may act in any project."""

    def require(self, role: Role, *, all_projects: bool = False) -> None:
        ranks = get_args(Role)
        if ranks.index(self.role) < ranks.index(role):
            raise ForbiddenError(f"this needs the role {role}, and the token has the role {self.role}")
        if all_projects and not self.all_projects:
            raise ForbiddenError("this needs a token for all projects")

    @property
    def sees_held_out(self) -> bool:
        return self.role == "admin"
