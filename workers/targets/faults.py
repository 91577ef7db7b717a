"""Finding a fault that a service reports within a 200, as a stream must once it has begun."""

import re

from pydantic import JsonValue

from orchestrator.testsets.pointers import find, keys_of
from workers.targets.shapes import as_text, found_at
from workers.targets.streams import Event

_ERROR_KEYS = ("error", "errors", "error_message", "errorMessage", "is_error")
_ERROR_NAMES = ("error", "response.failed", "RUN_ERROR")
_BROKEN_FINISH = re.compile(r"error|timeout|timed_out|cancel|abort|insufficient_system")


def closing_error(events: list[Event], answers: list[str], error_at: str | None = None) -> JsonValue:
    """Gives an error that no part of the answer comes after. `answers` point at the answer."""
    for event in reversed(events):
        if _is_error(event, answers, error_at):
            return event.data or event.name
        if event.has_data and any(as_text(value) for at in answers for value in found_at(at, [event.data])):
            return None
    return None


def _is_error(event: Event, answers: list[str], error_at: str | None) -> bool:
    kinds = (event.name, event.fields.get("type"), event.fields.get("event"))
    if any(kind in _ERROR_NAMES for kind in kinds):
        return True
    if error_at is not None:
        return any(map(_is_set, found_at(error_at, [event.data])))
    if "" in answers:
        # The whole reply is the answer, and a form or a state may well have a field of that name.
        return list(event.fields) == ["error"] and _is_set(event.fields["error"])
    paths = [keys_of(pointer) for pointer in answers]

    def beside(key: str) -> list[JsonValue]:
        places = {(*path[:depth], key) for path in paths for depth in range(len(path))} or {(key,)}
        outside = (at for at in places if not any(at[: len(path)] == path[: len(at)] for path in paths))
        return [value for at in outside for _, value in find(event.data, at)]

    return (
        any(_is_set(value) for key in _ERROR_KEYS for value in beside(key))
        or "error" in beside("status")
        or any(map(_BROKEN_FINISH.search, event.finish_reasons))
    )


def _is_set(error: JsonValue) -> bool:
    """Some services always send the key, with a value such as `{"code": 0, "message": ""}`."""
    return any(map(_is_set, error.values())) if isinstance(error, dict) else bool(error)
