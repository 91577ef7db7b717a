"""A program's call in our terms, and the answer in its own."""

import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from orchestrator.calls.messages import Reply, Request
from orchestrator.text import dump_json

Document = dict[str, Any]


class UntranslatableError(ValueError):
    """The call is malformed, or asks for something that the gateway cannot carry. The text names it."""


class MalformedError(UntranslatableError):
    """The program's own mistake, which a vendor would refuse too. Any other refusal is a limit of ours."""


class UnservedPathError(UntranslatableError):
    """The gateway has nothing at this path, or not for this method."""


@dataclass(frozen=True)
class Served:
    status: int
    content_type: str
    body: bytes


@dataclass(frozen=True)
class Incoming:
    model: str
    """The name that the program asked for."""
    request: Request
    settings: dict[str, Any]
    """The keys of `ModelSettings` that the program gave."""
    render: Callable[[Reply], Served]
    """In the format that was asked for. A stream is replayed from the whole reply."""


def whole(document: Mapping[str, Any], status: int = 200) -> Served:
    return Served(status, "application/json", dump_json(document).encode())


def stream(events: Iterable[Document], *, end: str = "") -> Served:
    """An event that has a type is named by it."""
    text = "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {dump_json(event)}\n\n"
        for event in events
    )
    return Served(200, "text/event-stream; charset=utf-8", (text + end).encode())


def new_id(prefix: str) -> str:
    """Never the same twice, since frameworks merge messages that share an id."""
    return prefix + uuid.uuid4().hex


def openai_error(status: int, message: str, code: str | None = None) -> Served:
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": code}
    return whole({"error": error}, status)


def openai_overflow() -> Served:
    return openai_error(400, "The input exceeds the context window of this model.", "context_length_exceeded")


def anthropic_error(status: int, message: str) -> Served:
    kinds = {401: "authentication", 402: "billing", 403: "permission", 404: "not_found"}
    error = {"type": f"{kinds.get(status, 'invalid_request')}_error", "message": message}
    return whole({"type": "error", "error": error}, status)


def overflowed(reply: Reply) -> bool:
    """The provider refused the prompt for its length, which a program expects to meet as an error."""
    return reply.stop == "context" and not reply.message.content
