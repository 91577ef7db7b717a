"""What is wanted of a field, once its markers are read and its values looked for in the source."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import JsonValue

from orchestrator.grading.fields.dates import DateOrder
from orchestrator.grading.fields.evidence import Evidence
from orchestrator.grading.fields.form import DECLARE_ORDER
from orchestrator.grading.fields.kinds import FieldType
from orchestrator.grading.fields.markers import marker_of, unmarked
from orchestrator.grading.fields.readings import Reading


@dataclass(slots=True)
class One:
    """A single value."""

    written: JsonValue = None
    accepted: list[Reading] = field(default_factory=list)
    candidates: list[Reading] = field(default_factory=list)
    """To give one of these is to guess."""
    may_be_blank: bool = True
    unsupported: bool = False
    ambiguous: str | None = None
    """The date in the source that leaves it open."""


class Members(NamedTuple):
    members: dict[str, "Wanted"]


class Items(NamedTuple):
    items: list["Wanted"]


class Either(NamedTuple):
    """Objects or lists, of which any will do."""

    options: list["Wanted"]


Wanted = One | Members | Items | Either


class Doubt(NamedTuple):
    """An expected value that the source does not support."""

    field: str
    value: JsonValue
    reason: str | None
    """Set when the value is there, but in a form that can be read two ways."""


@dataclass(frozen=True, slots=True)
class Expectations:
    evidence: Evidence
    order: DateOrder | None

    def wanted(self, value: JsonValue, kind: FieldType, standing: str | None = None) -> Wanted:
        """`standing` is `uncertain` or `derived` for all that lies within such a marker."""
        standing = standing or ("derived" if kind.derived else None)
        if kind.type != "list" and not isinstance(value, dict | list):
            return self._one(value, kind, standing)
        marker, inner = marker_of(value)
        if kind.type != "list" and not any(isinstance(one, dict | list) and one for one in unmarked(value)):
            return self._one(value, kind, standing)
        if marker:
            within = standing if marker == "any_of" or standing == "uncertain" else marker
            return Either([self.wanted(one, kind, within) for one in inner or [None]])
        if isinstance(value, dict) and value:
            return Members(
                {name: self.wanted(one, kind.member(name), standing) for name, one in value.items()}
            )
        items = (
            self.wanted(item, kind.item, standing) for item in (value if isinstance(value, list) else [value])
        )
        return Items(
            [item for item in items if not isinstance(item, One) or item.accepted or item.candidates]
        )

    def _one(self, value: JsonValue, kind: FieldType, standing: str | None) -> One:
        one = One(value, may_be_blank=False)
        derived = self._gather(one, value, kind, standing)
        if derived or not one.accepted or not self.evidence.complete or kind.type in ("choice", "boolean"):
            return one
        for reading in one.accepted:
            if reading.truth is not None:
                return one
            support = self.evidence.support(reading, kind.decimal)
            if support.found:
                return one
            one.ambiguous = one.ambiguous or support.ambiguous
        return One(value, [], one.accepted + one.candidates, unsupported=True, ambiguous=one.ambiguous)

    def _gather(self, one: One, value: JsonValue, kind: FieldType, standing: str | None) -> bool:
        """Sorts the values into `one`, and tells whether any of them is derived."""
        marker, inner = marker_of(value)
        one.may_be_blank |= "uncertain" in (marker, standing)
        if marker:
            within = standing if marker == "any_of" or standing == "uncertain" else marker
            derived = [self._gather(one, option, kind, within) for option in inner]
            return any(derived)
        if value is None or isinstance(value, dict | list) or (reading := kind.read(value, self.order)).blank:
            one.may_be_blank = True
            return False
        (one.candidates if standing == "uncertain" else one.accepted).append(reading)
        return standing == "derived"


def doubts_in(wanted: Wanted, path: str) -> Iterator[Doubt]:
    match wanted:
        case One(unsupported=True):
            yield Doubt(path, wanted.written, wanted.ambiguous and ambiguity(wanted.ambiguous))
        case Members(members):
            for name, member in members.items():
                yield from doubts_in(member, f"{path}.{name}")
        case Items(items):
            for index, item in enumerate(items):
                yield from doubts_in(item, f"{path}.{index}")
        case Either(options):
            yield from min((list(doubts_in(option, path)) for option in options), key=len)


def ambiguity(written: str) -> str:
    return f"the date {written} is ambiguous; {DECLARE_ORDER}"
