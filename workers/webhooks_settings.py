"""The operator's webhooks, in `trialyard.toml`. Secrets stay in the environment, and are never fields."""

import base64
import os
import re
from typing import Annotated, Literal, Self

import httpx2
from pydantic import AfterValidator, Field, model_validator

from orchestrator.alerts.views import Alert, AlertKind
from orchestrator.errors import BadInputError
from orchestrator.shapes import Input, Name

_SECRET_PREFIX = "whsec_"


def _check_url(url: str) -> str:
    try:
        parsed = httpx2.URL(url)
        usable = parsed.scheme in ("http", "https") and parsed.host and 0 < (parsed.port or 1) < 2**16
    except httpx2.InvalidURL:
        usable = False
    if not usable or not re.fullmatch(r"[!-~]+", url):
        raise ValueError("must be an http or https URL")
    return url


def _check_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("must be the name of an environment variable, in capitals")
    return name


Url = Annotated[str, AfterValidator(_check_url)]
Variable = Annotated[str, AfterValidator(_check_variable)]


class Webhook(Input):
    url: Url | None = Field(default=None, repr=False)
    url_env: Variable | None = None
    secret_env: Variable | None = None
    format: Literal["json", "slack"] = "json"
    projects: tuple[Name, ...] | None = Field(default=None, min_length=1)
    kinds: tuple[AlertKind, ...] | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("needs either url or url_env")
        if self.format == "json" and self.secret_env is None:
            raise ValueError("needs secret_env, the variable that holds the secret to sign with")
        return self

    def wants(self, alert: Alert) -> bool:
        return alert.project in (self.projects or [alert.project]) and alert.kind in (
            self.kinds or [alert.kind]
        )

    def read_url(self) -> str:
        try:
            return self.url or _check_url(_read(self.url_env or "", "url_env"))
        except ValueError as error:
            raise BadInputError.at(f"the variable {self.url_env} {error}", field="url_env") from None

    def read_secret(self) -> bytes | None:
        if self.secret_env is None:
            return None
        secret = _read(self.secret_env, "secret_env")
        if not secret.startswith(_SECRET_PREFIX):
            return os.fsencode(secret)
        try:
            key = base64.b64decode(secret.removeprefix(_SECRET_PREFIX), validate=True)
        except ValueError:
            key = b""
        if not key:
            message = (
                f"the variable {self.secret_env} starts with {_SECRET_PREFIX}, so the rest must be base64"
            )
            raise BadInputError.at(message, field="secret_env")
        return key


class Alerting(Input):
    """The part of the settings that the scheduler reads."""

    public_url: Url | None = None
    """Where people reach the service, for the links in alerts."""
    webhooks: dict[Name, Webhook] = {}

    @property
    def variables(self) -> set[str]:
        return {name for hook in self.webhooks.values() for name in (hook.url_env, hook.secret_env) if name}

    def require_variables(self, file: str | None) -> None:
        for name, hook in self.webhooks.items():
            try:
                hook.read_url()
                hook.read_secret()
            except BadInputError as error:
                (problem,) = error.problems
                field = f"webhooks.{name}.{problem.field}"
                raise BadInputError.at(problem.message, file=file, field=field) from None


def _read(variable: str, field: str) -> str:
    if value := os.environ.get(variable, "").strip():
        return value
    raise BadInputError.at(f"the variable {variable} is not set", field=field)
