"""Splitting a service's reply into its events, and telling a whole stream from one that was cut off."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import JsonValue

from orchestrator.text import load_json
from workers.inside.values import plain
from workers.targets.shapes import found_at, json_or_text

_SSE = "text/event-stream"
_NDJSON = ("application/x-ndjson", "application/jsonl")
_DONE = "[DONE]"
_FINISH_REASONS = (
    *("/choices/*/finish_reason", "/candidates/*/finishReason", "/delta/stop_reason"),
    *("/finish_reason", "/finishReason", "/stop_reason", "/done_reason"),
)
_LAST_FLAGS = ("done", "final", "finished", "is_final", "is_finished")
_LAST_NAME = re.compile(
    r"((message|response|run|stream|turn|workflow)[._-]?)?"
    r"(close|complete|completed|done|end|final|finish|finished|incomplete|result|stop)",
    re.IGNORECASE,
)
# Anthropic's Messages, OpenAI's Responses, AG-UI and the AI SDK each close what these events open.
_OPENING_NAMES = ("message_start", "response.created", "RUN_STARTED", "text-start")


@dataclass(frozen=True)
class Event:
    data: JsonValue
    name: str = ""
    has_data: bool = True

    @property
    def fields(self) -> dict[str, JsonValue]:
        return self.data if isinstance(self.data, dict) else {}

    @property
    def names(self) -> list[str]:
        """A stream names an event either in its `event` line or in its data."""
        given = (self.name, *map(self.fields.get, ("type", "event", "status")))
        return [name for name in given if isinstance(name, str)]

    @property
    def finish_reasons(self) -> list[str]:
        found = (value for pointer in _FINISH_REASONS for value in found_at(pointer, [self.data]))
        return [value.lower() for value in found if value and isinstance(value, str)]

    @property
    def marks_end(self) -> bool:
        flagged = any(self.fields.get(flag) is True for flag in _LAST_FLAGS)
        return flagged or bool(self.finish_reasons) or any(map(_LAST_NAME.fullmatch, self.names))

    def promises_more(self, ended_at: str | None) -> bool:
        """Says whether a later event must mark the end. The flag at `ended_at` is about the conversation."""
        return (
            any(self.fields.get(flag) is False for flag in _LAST_FLAGS if f"/{flag}" != ended_at)
            or any(name in _OPENING_NAMES for name in self.names)
            or any(found_at("/choices/*/delta/*", [self.data]))
            or any(found_at("/candidates/*/content/parts", [self.data]))
        )


def is_stream(content_type: str) -> bool:
    return _media_type(content_type) in (_SSE, *_NDJSON)


def events_in(body: bytes, content_type: str) -> list[Event]:
    """A reply that is no stream is one event. Raises ValueError if JSON is due and is not there."""
    kind = _media_type(content_type)
    text = body.decode("utf-8-sig", errors="replace")
    if kind == _SSE:
        return list(_server_sent(re.sub(r"\r\n?", "\n", text)))
    if kind in _NDJSON:
        return [Event(plain(load_json(line))) for line in text.split("\n") if line.strip()]
    return [Event(json_or_text(text) if kind == "text/plain" else plain(load_json(text)))]


def documents_of(events: list[Event]) -> list[JsonValue]:
    return [event.data for event in events if event.has_data]


def after_last_end(events: list[Event]) -> list[Event]:
    """Gives the events that no mark of an end follows. An agent's stream may hold several model turns."""
    ends = (at for at in range(len(events), 0, -1) if events[at - 1].marks_end)
    return events[next(ends, 0) :]


def _media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def _server_sent(stream: str) -> Iterator[Event]:
    blocks = stream.split("\n\n")
    for at, block in enumerate(blocks, start=1):
        lines = re.findall(r"^data: ?(.*)$", block, re.MULTILINE)
        name = next(iter(re.findall(r"^event: ?(.*)$", block, re.MULTILINE)), "")
        data = "\n".join(lines)
        if name == "error":
            yield Event({"type": "error", "error": json_or_text(data)})
        elif data == _DONE:
            yield Event(None, "done", has_data=False)
        elif at == len(blocks) and data.startswith("{"):
            # With no blank line after it, it may have been cut off.
            yield Event(plain(load_json(data)), name)
        elif lines or name:
            yield Event(json_or_text(data), name, has_data=bool(lines))
