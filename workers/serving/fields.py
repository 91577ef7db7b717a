"""Reading a JSON object so that a key which nobody reads is refused, not lost."""

from collections.abc import Iterator
from typing import Any, NoReturn, TypeVar

from workers.serving.exchange import UntranslatableError

T = TypeVar("T")

_NOUNS: dict[type, str] = {
    str: "text",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


class Fields:
    """A null counts as absent. Leaving a `with` block refuses whatever was not taken."""

    def __init__(self, value: object, place: str = "") -> None:
        if not isinstance(value, dict):
            raise UntranslatableError(f"{place or 'the body'}: must be an object")
        self._left = {name: part for name, part in value.items() if part is not None}
        self._place = place

    def __enter__(self) -> "Fields":
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if raised is None and self._left:
            self.refuse(next(iter(self._left))[:100], "cannot be carried by the gateway")

    def refuse(self, name: str, why: str) -> NoReturn:
        raise UntranslatableError(f"{self._at(name)}: {why}")

    def unknown(self, name: str, value: object) -> NoReturn:
        self.refuse(name, f"{repr(value)[:100]} cannot be carried by the gateway")

    def holds(self, name: str, kind: type) -> bool:
        return type(self._left.get(name)) is kind

    def raw(self, name: str) -> Any:
        return self._left.pop(name, None)

    def get(self, name: str, kind: type[T]) -> T | None:
        if name in self._left and not self.holds(name, kind):
            self.refuse(name, f"must be {_NOUNS[kind]}")
        value: T | None = self.raw(name)
        return value

    def need(self, name: str, kind: type[T]) -> T:
        value = self.get(name, kind)
        if value is None:
            self.refuse(name, "is required")
        return value

    def only(self, name: str, *allowed: object) -> Any:
        """Take a key that can be carried only with one of these values."""
        value = self.raw(name)
        if value is not None and value not in allowed:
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

    def _at(self, name: str) -> str:
        return f"{self._place}.{name}" if self._place else name
