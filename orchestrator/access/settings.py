"""How people sign in, as the operator sets it in `trialyard.toml`. The client's secret is never a field."""

import ipaddress
import os
import re
from collections.abc import Iterable
from typing import Annotated, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StrictInt, field_validator, model_validator

from orchestrator.access.caller import Role
from orchestrator.errors import BadInputError
from orchestrator.shapes import NAME_PATTERN, Input

EVERY_PROJECT = "*"
LONGEST_SESSION_HOURS = 720


def _check_private(url: str) -> str:
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
        usable = re.fullmatch(r"[!-~]+", url) and host and parts.port != 0 and "@" not in parts.netloc
        if usable and (parts.scheme == "https" or (parts.scheme == "http" and _is_loopback(host))):
            return url
    except ValueError:
        pass
    raise ValueError("must be an https URL, or an http one on this machine")


def _is_loopback(host: str) -> bool:
    return host == "localhost" or ipaddress.ip_address(host).is_loopback


def _check_project(name: str) -> str:
    if name != EVERY_PROJECT and not re.fullmatch(NAME_PATTERN, name):
        raise ValueError(f'must be the name of a project, or "{EVERY_PROJECT}" for all')
    return name


PrivateUrl = Annotated[str, AfterValidator(_check_private)]
"""One to which a secret may be sent."""
Roles = dict[Annotated[str, AfterValidator(_check_project)], Literal["viewer", "runner", "admin"]]


class OidcSettings(Input):
    issuer: PrivateUrl
    client_id: str = Field(min_length=1)
    client_secret_env: str | None = None
    """Left out, the client is a public one."""
    label: str = Field(default="single sign-on", min_length=1, max_length=40)
    scopes: tuple[str, ...] = ("email", "profile")
    groups_claim: str = Field(default="groups", min_length=1)
    groups: dict[str, Roles] = Field(min_length=1)
    session_hours: StrictInt = Field(default=12, ge=1, le=LONGEST_SESSION_HOURS)

    @field_validator("client_secret_env")
    @classmethod
    def _check_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("must be the name of an environment variable, in capitals")
        return name

    def read_secret(self, file: str | None = None) -> str | None:
        if self.client_secret_env is None:
            return None
        if secret := os.environ.get(self.client_secret_env, "").strip():
            return secret
        message = f"the variable {self.client_secret_env} is not set"
        raise BadInputError.at(message, file=file, field="oidc.client_secret_env")

    def role(self, groups: Iterable[str], project: str) -> Role | None:
        """The highest that any of the groups has there."""
        mapped = [self.groups.get(group, {}) for group in groups]
        held: list[Role] = [each[key] for each in mapped for key in (project, EVERY_PROJECT) if key in each]
        return max(held, key=get_args(Role).index, default=None)


class SignIn(Input):
    """The part of the settings that the API reads."""

    public_url: str | None = None
    oidc: OidcSettings | None = None

    @model_validator(mode="after")
    def _check_way_back(self) -> Self:
        if self.oidc:
            try:
                _check_private(self.public_url or "")
            except ValueError as error:
                raise ValueError(f"[oidc] needs public_url, which {error}") from None
        return self
