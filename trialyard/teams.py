"""The client's methods for projects, tokens and the audit log."""

from collections.abc import Iterator

from orchestrator.access.views import (
    AuditEntry,
    Identity,
    NewToken,
    Project,
    ProjectSpec,
    SignInLink,
    Token,
    TokenSpec,
)
from orchestrator.shapes import Page
from trialyard.section import Section, body_of, path_of


class Teams(Section):
    def whoami(self) -> Identity:
        return self._fetch(Identity, "GET", path_of("whoami"))

    def projects(self) -> Iterator[Project]:
        return self._items(Page[Project], path_of("projects"))

    def put_project(self, name: str, spec: ProjectSpec | None = None) -> Project:
        return self._fetch(Project, "PUT", path_of("projects", name), json=body_of(spec or ProjectSpec()))

    def create_token(self, spec: TokenSpec) -> NewToken:
        return self._fetch(NewToken, "POST", path_of("tokens"), json=body_of(spec), repeatable=False)

    def tokens(self) -> Iterator[Token]:
        return self._items(Page[Token], path_of("tokens"))

    def revoke_token(self, name: str) -> Token:
        return self._fetch(Token, "DELETE", path_of("tokens", name), repeatable=False)

    def sign_in_link(self, page: str | None = None) -> str:
        """A URL that signs one browser in as this token, within five minutes, and leads to `page`."""
        link = self._fetch(SignInLink, "POST", path_of("sign-in-links"), json={"next": page})
        return self._client.url + link.path

    def audit(self, *, kind: str | None = None, actor: str | None = None) -> Iterator[AuditEntry]:
        """Newest first."""
        return self._items(Page[AuditEntry], path_of("audit"), kind=kind, actor=actor)
