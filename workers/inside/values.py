"""Python values that are JSON and nothing more.

ValueError
    NotJsonError    says what was found, and where
"""

from __future__ import annotations

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Both are well within what the worker's parsers accept.
MAX_DEPTH = 100
_MAX_INTEGER_BITS = 10_000

_INFINITY = float("inf")


class NotJsonError(ValueError):
    def __init__(self, what: str, path: tuple[str, ...]) -> None:
        super().__init__(f"{what} at /{'/'.join(path[:10])}" if path else what)


def parse(text: str) -> Any:
    """Raises ValueError, also for what Python's own parser lets through, such as NaN."""
    try:
        return plain(json.loads(text))
    except RecursionError:
        raise NotJsonError("too deep a nesting", ()) from None


def plain(value: object, path: tuple[str, ...] = ()) -> Any:
    """A copy that shares nothing with the original, as if saved and loaded."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        if value.bit_length() > _MAX_INTEGER_BITS:
            raise NotJsonError("too large a number", path)
        return int(value)
    if isinstance(value, float):
        if not -_INFINITY < value < _INFINITY:
            raise NotJsonError(f"the number {value}", path)
        return float(value)
    if len(path) >= MAX_DEPTH:
        raise NotJsonError("too deep a nesting, or a value that contains itself,", path)
    if isinstance(value, (list, tuple)):
        return [plain(item, (*path, str(index))) for index, item in enumerate(value)]
    if isinstance(value, dict):
        return {plain_key(key, path): plain(item, (*path, key)) for key, item in value.items()}
    raise NotJsonError(f"a value of type {type(value).__name__}", path)


def plain_key(key: object, path: tuple[str, ...]) -> str:
    if not isinstance(key, str):
        raise NotJsonError(f"the key {key!r}, which is not text,", path)
    return str.__str__(key)
