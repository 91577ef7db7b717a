"""The operator's targets, in `trialyard.toml`. Credentials stay in the environment, and are never fields."""

import os
import re
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, StrictInt, field_validator, model_validator

from orchestrator.errors import BadInputError, choices
from orchestrator.providers.catalogue import TARGET, Offer, TargetOffer
from orchestrator.shapes import Input, Name
from orchestrator.testsets.pointers import keys_of
from workers.hosts.settings import CertificateFile
from workers.targets.shapes import placeholders
from workers.webhooks_settings import Url, Variable

_OF_A_SESSION = ("session", "conversation")
_OF_A_TRIAL = (*_OF_A_SESSION, "job", "case", "trial", "now", "input")
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")
_SETTLE_SECONDS = 30


def _check_pointer(pointer: str) -> str:
    if pointer:
        keys_of(pointer)
    return pointer


def _require_known(template: JsonValue, known: tuple[str, ...]) -> None:
    for written in placeholders(template):
        if (name := written.partition(".")[0]) not in known:
            raise ValueError(f"{{{{ {written} }}}} cannot be used here; {choices(name, known)}")


def _with_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_floats(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_with_floats(part) for part in value]
    return float(value) if isinstance(value, Decimal) else value


def _same_names(*names: str) -> JsonValue:
    return {name: f"{{{{ {name} }}}}" for name in names}


Pointer = Annotated[str, AfterValidator(_check_pointer)]
"""Into a reply. The empty one is all of it."""
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}$")]


class Endpoint(Input):
    names: ClassVar[tuple[str, ...]] = _OF_A_TRIAL

    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "POST"
    path: str = ""
    body: JsonValue = None

    @field_validator("path")
    @classmethod
    def _check_path(cls, path: str) -> str:
        if not re.fullmatch(r"([/?][ -~]*)?", path):
            raise ValueError("must start with / and be ASCII; it is added to the target's url")
        # Nothing that a case or a job can choose has a say in where a request goes.
        _require_known(path, _OF_A_SESSION)
        return path

    @field_validator("body", mode="before")
    @classmethod
    def _check_body(cls, body: Any) -> Any:
        _require_known(body, cls.names)
        return _with_floats(body)

    def uses(self, name: str) -> bool:
        return any(written.partition(".")[0] == name for written in placeholders(self.body))


class Send(Endpoint):
    names = (*_OF_A_TRIAL, "message", "messages", "history", "attachments")

    method: Literal["POST", "PUT", "PATCH"] = "POST"
    body: JsonValue = _same_names("session", "message", "messages", "input", "attachments")


class Reset(Endpoint):
    names = (*_OF_A_TRIAL, "state")

    body: JsonValue = _same_names("session", "state", "now")


class ReadState(Endpoint):
    method: Literal["GET", "POST"] = "GET"
    at: Pointer = ""


class ReplyShape(Input):
    text: Pointer = "/reply"
    output: Pointer | None = None
    cost_usd: Pointer = "/cost_usd"
    tool_calls: Pointer | None = None
    conversation: Pointer | None = None
    ended: Pointer | None = None
    version: Pointer | None = None
    error: Pointer | None = None
    """Where the service reports a fault of its own, if not under one of the usual keys."""
    stream_end: str | None = None
    """Text that only a whole stream holds. The empty text takes every stream for whole."""


class TargetSettings(Input):
    url: Url = Field(repr=False)
    api_key_env: Variable | None = None
    """Sent as a bearer token."""
    headers_env: dict[HeaderName, Variable] = {}
    headers: dict[HeaderName, str] = {}
    ca_file: CertificateFile | None = None
    projects: tuple[Name, ...] | None = Field(default=None, min_length=1)
    max_concurrency: StrictInt = Field(default=4, ge=1, le=10_000)
    timeout_seconds: float = Field(default=120, gt=0, le=86_400)
    max_outage_seconds: float = Field(default=3600, ge=0, le=7 * 86_400)
    """How long a job waits through an outage before it stops. With 0, its trials are errors instead."""
    max_retries: StrictInt = Field(default=5, ge=0, le=100)
    retry_seconds: float = Field(default=0.5, ge=0, le=600)
    failed_statuses: tuple[Annotated[StrictInt, Field(ge=400, le=599)], ...] = ()
    """Those by which the agent says that it could not do the task. Any other is an outage."""
    send: Send = Send()
    reply: ReplyShape = ReplyShape()
    reset: Reset | None = None
    read_state: ReadState | None = None
    state: Literal["per_session", "shared"] | None = None
    settle_seconds: float | None = Field(default=None, ge=0, le=86_400)
    """How long a session's place stays empty after a request that was cut off, and may still be at work."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if re.search(r"^[^/]*//[^/]*@|[?#{]", url):
            raise ValueError("must hold no password, query or placeholder; see api_key_env and send.path")
        return url

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not _HEADER_VALUE.fullmatch(value):
                raise ValueError(f"{name} must be one line of ASCII")
            _require_known(value, _OF_A_SESSION)
        return headers

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.reset or self.read_state) and self.state is None:
            raise ValueError('with a hook, say whose the state is: state = "shared" or "per_session"')
        if self.state == "shared" and self.reset is None:
            raise ValueError(
                "a shared state needs a `reset` hook, or a trial would start from the last one's"
            )
        if self.state == "shared" and "max_concurrency" in self.model_fields_set and self.max_concurrency > 1:
            raise ValueError("trials that share a state run one at a time, so max_concurrency can only be 1")
        if not any(map(self.send.uses, ("message", "messages", "input"))):
            raise ValueError("send.body must use {{ message }}, {{ messages }} or {{ input }}")
        return self

    @property
    def width(self) -> int:
        return 1 if self.state == "shared" else self.max_concurrency

    @property
    def settling(self) -> float:
        if self.settle_seconds is not None:
            return self.settle_seconds
        return _SETTLE_SECONDS if self.state == "shared" else 0

    def read_credentials(self) -> dict[str, str]:
        """As headers."""
        headers = {
            name: _read(variable, f"headers_env.{name}") for name, variable in self.headers_env.items()
        }
        if self.api_key_env:
            headers["Authorization"] = f"Bearer {_read(self.api_key_env, 'api_key_env')}"
        return headers

    def offer(self, name: str) -> Offer:
        abilities = TargetOffer(
            projects=list(self.projects) if self.projects else None,
            reads_state=self.read_state is not None,
            reports_calls=self.reply.tool_calls is not None,
        )
        return Offer(name=f"{TARGET}/{name}", kind=TARGET, target=abilities)


def _read(variable: str, field: str) -> str:
    value = os.environ.get(variable, "").strip()
    if _HEADER_VALUE.fullmatch(value):
        return value
    fault = "holds a character that no header can" if value else "is not set"
    raise BadInputError.at(f"the variable {variable} {fault}", field=field)
