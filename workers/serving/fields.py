"""Reading a JSON object so that a key which nobody reads is refused, not lost."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any, NoReturn, TypeVar

from workers.serving.exchange import MalformedError, UntranslatableError

T = TypeVar("T")

_NOUNS: dict[type, str] = {
    str: "text",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
# Real keys can be nearly as alike: `top_k` and `top_p` score 0.8.
_MISSPELT_FROM = 0.85


class Fields:
    """A null counts as absent. Leaving a `with` block refuses whatever was not taken."""

    def __init__(self, value: object, place: str = "") -> None:
        if not isinstance(value, dict):
            raise MalformedError(f"{place or 'the body'}: must be an object")
        self._left = {name: part for name, part in value.items() if part is not None}
        self._place = place
        self._known: set[str] = set()

    def __enter__(self) -> "Fields":
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if raised is None and self._left:
            name = next(iter(self._left))[:100]
            self._check_spelling(name, name, self._known)
            self.refuse(name, "cannot be carried by the gateway")

    def refuse(self, name: str, why: str) -> NoReturn:
        raise UntranslatableError(f"{self._at(name)}: {why}")

    def malformed(self, name: str, why: str) -> NoReturn:
        raise MalformedError(f"{self._at(name)}: {why}")

    def unknown(self, name: str, value: object) -> NoReturn:
        self.refuse(name, f"{repr(value)[:100]} cannot be carried by the gateway")

    def holds(self, name: str, kind: type) -> bool:
        return type(self._left.get(name)) is kind

    def raw(self, name: str) -> Any:
        self._known.add(name)
        return self._left.pop(name, None)

    def get(self, name: str, kind: type[T]) -> T | None:
        if name in self._left and not self.holds(name, kind):
            self.malformed(name, f"must be {_NOUNS[kind]}")
        value: T | None = self.raw(name)
        return value

    def need(self, name: str, kind: type[T]) -> T:
        value = self.get(name, kind)
        if value is None:
            self.malformed(name, "is required")
        return value

    def only(self, name: str, *allowed: object) -> Any:
        """Take a key that can be carried only with one of these values."""
        value = self.raw(name)
        if value is not None and value not in allowed:
            self._check_spelling(name, str(value)[:100], (each for each in allowed if isinstance(each, str)))
            self.unknown(name, value)
        return value

    def skip(self, *names: str) -> None:
        """For keys that change nothing of what a model reads or writes. The docs list them."""
        for name in names:
            self.raw(name)

    def within(self, name: str) -> "Fields":
        return Fields(self.get(name, dict) or {}, self._at(name))

    def each(self, name: str) -> Iterator["Fields"]:
        for index, item in enumerate(self.get(name, list) or ()):
            with Fields(item, f"{self._at(name)}[{index}]") as fields:
                yield fields

    def _check_spelling(self, name: str, word: str, known: Iterable[str]) -> None:
        """A word that is unlike any we know may be one that a vendor has added."""
        if meant := get_close_matches(word, known, 1, _MISSPELT_FROM):
            self.malformed(name, f"{word!r} is not known; did you mean {meant[0]!r}?")

    def _at(self, name: str) -> str:
        return f"{self._place}.{name}" if self._place else name
