"""JSON Pointers (RFC 6901), which name the places in a state."""

import re
from collections.abc import Iterator

from pydantic import JsonValue

Keys = tuple[str, ...]

ANY = "*"

_INDEX = re.compile(r"0|[1-9][0-9]{0,17}")


def keys_of(pointer: str) -> Keys:
    """Raises ValueError if this does not point inside a state."""
    if not pointer.startswith("/"):
        raise ValueError("a path is a JSON Pointer, which starts with /, as in /orders/W1/status")
    if re.search("~(?![01])", pointer):
        raise ValueError("in a JSON Pointer, ~ is written ~0, and / inside a key ~1")
    return tuple(key.replace("~1", "/").replace("~0", "~") for key in pointer[1:].split("/"))


def pointer_to(keys: Keys) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)


def index_of(key: str) -> int | None:
    return int(key) if _INDEX.fullmatch(key) else None


def members(value: JsonValue, key: str = ANY) -> dict[str, JsonValue]:
    """The members of an object or the items of a list that one segment of a pattern picks."""
    if isinstance(value, dict):
        return value if key == ANY else {key: value[key]} if key in value else {}
    if isinstance(value, list):
        if key == ANY:
            return {str(index): item for index, item in enumerate(value)}
        if (index := index_of(key)) is not None and index < len(value):
            return {key: value[index]}
    return {}


def find(value: JsonValue, pattern: Keys, at: Keys = ()) -> Iterator[tuple[Keys, JsonValue]]:
    """Every place that a pattern matches, with what is there."""
    if not pattern:
        yield at, value
        return
    for key, member in members(value, pattern[0]).items():
        yield from find(member, pattern[1:], (*at, key))
