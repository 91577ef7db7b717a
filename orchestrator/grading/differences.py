"""Where two JSON values differ: 1 equals 1.0, true is not 1, and null is not absent."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from pydantic import JsonValue

from orchestrator.testsets.cases import Rules
from orchestrator.testsets.pointers import ANY, Keys, find, keys_of, members

LONGEST_WHOLE_LIST = 20
"""A list up to this long is one difference. A longer one is reported item by item."""


class Mismatch(NamedTuple):
    at: Keys
    kind: Literal["different", "missing", "unexpected"]
    expected: JsonValue = None
    actual: JsonValue = None


@dataclass(frozen=True, slots=True)
class Leeway:
    """What is left of the `ignore` and `unordered` patterns at some place in a state."""

    ignore: tuple[Keys, ...] = ()
    unordered: tuple[Keys, ...] = ()

    @classmethod
    def of(cls, rules: Rules) -> Self:
        return cls(tuple(map(keys_of, rules.ignore)), tuple(map(keys_of, rules.unordered)))

    def inside(self, *keys: str) -> "Leeway":
        if not (self.ignore or self.unordered):
            return self
        return Leeway(_narrow(self.ignore, keys), _narrow(self.unordered, keys))

    @property
    def ignored(self) -> bool:
        return () in self.ignore

    @property
    def any_order(self) -> bool:
        return () in self.unordered


def mismatches(expected: JsonValue, actual: JsonValue, leeway: Leeway, at: Keys = ()) -> Iterator[Mismatch]:
    if isinstance(expected, dict) and isinstance(actual, dict):
        yield from _between_members(expected, actual, leeway, at)
    elif isinstance(expected, list) and isinstance(actual, list) and _is_long(expected, actual):
        if leeway.any_order:
            yield from _between_multisets(expected, actual, leeway.inside(ANY), at)
        else:
            yield from _between_members(members(expected), members(actual), leeway, at)
    elif _canonical(expected, leeway) != _canonical(actual, leeway):
        yield Mismatch(at, "different", expected, actual)


def differ(expected: JsonValue, actual: JsonValue, leeway: Leeway) -> bool:
    return next(mismatches(expected, actual, leeway), None) is not None


def changed_at(
    pattern: Keys, start: JsonValue, end: JsonValue, leeway: Leeway, at: Keys = ()
) -> Iterator[Mismatch]:
    """How the places that a pattern matches in `start` differ in `end`. Ignoring one does not excuse it."""
    if start is end:
        return
    if not pattern:
        yield from mismatches(start, end, leeway, at)
    elif leeway.any_order and isinstance(start, list) and isinstance(end, list):
        inner = leeway.inside(ANY)
        before = Counter(_view(item, pattern[1:], inner) for item in members(start, pattern[0]).values())
        del before[frozenset()]
        if before - Counter(_view(item, pattern[1:], inner) for item in end):
            yield Mismatch(at, "different", start, end)
    else:
        now = members(end, pattern[0])
        for key, member in members(start, pattern[0]).items():
            if key not in now:
                for place, value in find(member, pattern[1:], (*at, key)):
                    yield Mismatch(place, "missing", expected=value)
            elif member is not now[key]:
                yield from changed_at(pattern[1:], member, now[key], leeway.inside(key), (*at, key))


def includes(actual: JsonValue, wanted: JsonValue) -> bool:
    """Equal, except that an object at any depth may have more keys than the wanted one."""
    if isinstance(actual, dict) and isinstance(wanted, dict):
        return all(key in actual and includes(actual[key], value) for key, value in wanted.items())
    if isinstance(actual, list) and isinstance(wanted, list):
        return len(actual) == len(wanted) and all(map(includes, actual, wanted))
    return not differ(wanted, actual, Leeway())


def _narrow(patterns: tuple[Keys, ...], keys: Keys) -> tuple[Keys, ...]:
    for key in keys:
        patterns = tuple(pattern[1:] for pattern in patterns if pattern and pattern[0] in (key, ANY))
    return patterns


def _is_long(*lists: list[JsonValue]) -> bool:
    return max(map(len, lists)) > LONGEST_WHOLE_LIST


def _between_members(
    expected: dict[str, JsonValue], actual: dict[str, JsonValue], leeway: Leeway, at: Keys
) -> Iterator[Mismatch]:
    # Skipping what both share is what makes a large state cheap to compare.
    for key in [key for key, value in expected.items() if actual.get(key, ...) is not value]:
        if (inner := leeway.inside(key)).ignored:
            continue
        if key in actual:
            yield from mismatches(expected[key], actual[key], inner, (*at, key))
        else:
            yield Mismatch((*at, key), "missing", expected=expected[key])
    for key in sorted(actual.keys() - expected.keys()):
        if not leeway.inside(key).ignored:
            yield Mismatch((*at, key), "unexpected", actual=actual[key])


def _between_multisets(
    expected: list[JsonValue], actual: list[JsonValue], leeway: Leeway, at: Keys
) -> Iterator[Mismatch]:
    if leeway.ignored:
        return
    wanted, found = ([_canonical(item, leeway) for item in items] for items in (expected, actual))
    for index in _unpaired(wanted, found):
        yield Mismatch((*at, str(index)), "missing", expected=expected[index])
    for index in _unpaired(found, wanted):
        yield Mismatch((*at, str(index)), "unexpected", actual=actual[index])


def _unpaired(items: list[Hashable], others: list[Hashable]) -> Iterator[int]:
    left = Counter(others)
    for index, item in enumerate(items):
        left[item] -= 1
        if left[item] < 0:
            yield index


def _view(value: JsonValue, pattern: Keys, leeway: Leeway) -> Hashable:
    return frozenset((at, _canonical(found, leeway.inside(*at))) for at, found in find(value, pattern))


def _canonical(value: JsonValue, leeway: Leeway) -> Hashable:
    """A form that is equal for two values exactly when they do not differ."""
    if isinstance(value, list) and leeway.any_order:
        inner = leeway.inside(ANY)
        items = Counter(_canonical(item, inner) for item in value if not inner.ignored)
        return list, frozenset(items.items())
    if isinstance(value, dict | list):
        kept = ((key, member, leeway.inside(key)) for key, member in members(value).items())
        return type(value), frozenset(
            (key, _canonical(member, inner)) for key, member, inner in kept if not inner.ignored
        )
    return (bool, value) if isinstance(value, bool) else value
