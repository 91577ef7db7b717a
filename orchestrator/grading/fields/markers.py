"""The markers that an expected value may be wrapped in, at any depth."""

from collections.abc import Iterator

from pydantic import JsonValue

MARKERS = ("uncertain", "any_of", "derived")
MAX_DEPTH = 20


def marker_of(expected: JsonValue) -> tuple[str | None, list[JsonValue]]:
    """The outermost marker, if there is one, and the values inside it."""
    if isinstance(expected, dict) and len(expected) == 1:
        [(name, inner)] = expected.items()
        if name in MARKERS:
            return name, inner if name != "derived" and isinstance(inner, list) else [inner]
    return None, []


def unmarked(expected: JsonValue) -> Iterator[JsonValue]:
    """Every value that it names, whether accepted, derived or only a candidate."""
    marker, inner = marker_of(expected)
    if marker is None:
        yield expected
    for value in inner:
        yield from unmarked(value)
