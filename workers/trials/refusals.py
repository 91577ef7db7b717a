"""The requests of a program's that met a limit of ours, until the program gets over each."""

from collections.abc import Iterator
from contextlib import suppress

from orchestrator.text import load_json

Conversation = tuple[int, ...]
"""The hash of each text in a request's turns, in any wire format."""

ANY_CALL: Conversation = ()

_NOT_SAID = ("role", "type", "cache_control")
_INSTRUCTING = ("system", "developer")


class Refusals:
    def __init__(self) -> None:
        self._causes: dict[Conversation | None, str] = {}

    @property
    def first(self) -> str | None:
        return next(iter(self._causes.values()), None)

    def add(self, cause: str, until: Conversation | None) -> None:
        """It stands until that conversation is answered, and with None for good."""
        self._causes.setdefault(until, cause)

    def repeated_by(self, body: bytes) -> list[Conversation]:
        """A program that was refused a stored response sends the earlier turns too, so the end counts."""
        asked = (conversation_of(body) or ()) if any(self._causes) else ()
        waiting = (each for each in self._causes if each is not None)
        return [each for each in waiting if each == ANY_CALL or asked[-len(each) :] == each]

    def settle(self, answered: list[Conversation]) -> None:
        for conversation in answered:
            self._causes.pop(conversation, None)


def conversation_of(body: bytes) -> Conversation | None:
    """The system prompt is left out, since a program may say there what it could not have as a setting."""
    with suppress(ValueError, RecursionError):
        if isinstance(document := load_json(body), dict):
            return tuple(map(hash, _texts(document.get("messages") or document.get("input")))) or None
    return None


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict) and value.get("role") not in _INSTRUCTING:
        yield from _texts([value[name] for name in sorted(value) if name not in _NOT_SAID])
