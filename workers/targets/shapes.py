"""Fitting a service as it is: filling in a request's template, and picking a reply apart."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal

from pydantic import JsonValue, TypeAdapter

from orchestrator.shapes import Limit
from orchestrator.testsets.pointers import find, keys_of
from orchestrator.text import dump_json, load_json
from workers.inside.values import plain

PLACEHOLDER = re.compile(r"\{\{\s*(.*?)\s*\}\}")
_COST: TypeAdapter[Decimal] = TypeAdapter(Limit)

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


def json_or_text(text: str) -> JsonValue:
    """Only an object or a list is parsed, so that the words "4.50" stay as they were written."""
    with suppress(ValueError):
        if isinstance(value := plain(load_json(text)), dict | list):
            return value
    return text
