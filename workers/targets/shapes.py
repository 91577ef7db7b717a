"""Fitting a service as it is: filling in a request's template, and picking a reply apart."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal

from pydantic import JsonValue, TypeAdapter

from orchestrator.shapes import Limit
from orchestrator.testsets.pointers import find, keys_of
from orchestrator.text import dump_json, load_json
from orchestrator.trials.record import ToolUse
from workers.inside.values import plain

PLACEHOLDER = re.compile(r"\{\{\s*(.*?)\s*\}\}")
_COST: TypeAdapter[Decimal] = TypeAdapter(Limit)
_ARGUMENT_KEYS = ("arguments", "args", "input")

Names = Mapping[str, JsonValue]


def placeholders(template: JsonValue) -> Iterator[str]:
    """Each as it is written, such as `input.order`."""
    if isinstance(template, str):
        yield from PLACEHOLDER.findall(template)
    elif isinstance(template, dict | list):
        for part in template.values() if isinstance(template, dict) else template:
            yield from placeholders(part)


def filled(template: JsonValue, names: Names) -> JsonValue:
    """A text that is one placeholder becomes the value itself. A key left with no value is left out."""
    if isinstance(template, dict):
        members = {key: filled(part, names) for key, part in template.items()}
        return {key: value for key, value in members.items() if value is not None}
    if isinstance(template, list):
        return [filled(part, names) for part in template]
    if not isinstance(template, str):
        return template
    whole = PLACEHOLDER.match(template)
    return _value(whole[1], names) if whole and whole[0] == template else filled_text(template, names)


def filled_text(template: str, names: Names, escape: Callable[[str], str] = str) -> str:
    return PLACEHOLDER.sub(lambda found: escape(as_text(_value(found[1], names))), template)


def as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else "" if value is None else dump_json(value)


def _value(path: str, names: Names) -> JsonValue:
    return next((value for _, value in find(dict(names), tuple(path.split(".")))), None)


def documents_in(body: bytes, content_type: str) -> list[JsonValue]:
    """One, or one for each event or line of a stream. Raises ValueError if JSON is due and is not there."""
    kind = content_type.partition(";")[0].strip().lower()
    text = body.decode("utf-8-sig", errors="replace")
    if kind == "text/event-stream":
        return list(_events(re.sub(r"\r\n?", "\n", text)))
    if kind in ("application/x-ndjson", "application/jsonl"):
        return [plain(load_json(line)) for line in text.split("\n") if line.strip()]
    return [_json_or_text(text) if kind == "text/plain" else plain(load_json(text))]


def _events(stream: str) -> Iterator[JsonValue]:
    events = stream.split("\n\n")
    for at, event in enumerate(events, start=1):
        lines = re.findall(r"^data: ?(.*)$", event, re.MULTILINE)
        data = "\n".join(lines)
        if re.search(r"^event: ?error$", event, re.MULTILINE):
            yield {"type": "error", "error": _json_or_text(data)}
        elif at == len(events) and data.startswith("{"):
            # With no blank line after it, it may have been cut off.
            yield plain(load_json(data))
        elif lines and data != "[DONE]":
            yield _json_or_text(data)


def closing_error(documents: list[JsonValue], *pointers: str | None) -> JsonValue:
    """An error that nothing at these pointers comes with or after. By then a stream has said 200."""
    for document in reversed(documents):
        fields = document if isinstance(document, dict) else {}
        if fields.get("type") == "error":
            return document
        if any(as_text(value) for pointer in pointers for value in found_at(pointer, [document])):
            return None
        if fields.get("error"):
            return document
    return None


def found_at(pointer: str | None, documents: list[JsonValue]) -> list[JsonValue]:
    if pointer is None:
        return []
    keys = keys_of(pointer) if pointer else ()
    return [value for document in documents for _, value in find(document, keys)]


def last_at(pointer: str | None, documents: list[JsonValue]) -> JsonValue:
    return next((value for value in reversed(found_at(pointer, documents)) if value is not None), None)


def cost_in(value: JsonValue) -> Decimal | None:
    """Whatever is not an amount of money leaves the cost unknown."""
    with suppress(ValueError):
        return _COST.validate_python(as_text(value))
    return None


def tool_uses(found: list[JsonValue]) -> list[ToolUse]:
    """Raises ValueError for one with no name."""
    listed = (call for value in found if value for call in (value if isinstance(value, list) else [value]))
    return [_tool_use(call) for call in listed]


def _tool_use(call: JsonValue) -> ToolUse:
    fields: dict[str, JsonValue] = call if isinstance(call, dict) else {"name": call}
    if isinstance(function := fields.get("function"), dict):
        fields = fields | function
    if not isinstance(name := fields.get("name"), str):
        raise ValueError("one of its tool calls has no name")
    arguments = next((fields[key] for key in _ARGUMENT_KEYS if fields.get(key)), {})
    return ToolUse(
        name=name,
        arguments=_json_or_text(arguments) if isinstance(arguments, str) else arguments,
        result=as_text(fields.get("result")),
        refused=bool(fields.get("refused") or fields.get("is_error")),
    )


def _json_or_text(text: str) -> JsonValue:
    """Only an object or a list is parsed, so that the words "4.50" stay as they were written."""
    with suppress(ValueError):
        if isinstance(value := plain(load_json(text)), dict | list):
            return value
    return text
