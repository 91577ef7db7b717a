"""The type of a field, from the values that cases expect of it."""

import re
from collections import Counter, defaultdict

from pydantic import JsonValue

from orchestrator.grading.fields.amounts import DecimalMark, marks_of
from orchestrator.grading.fields.kinds import ANY, FieldType
from orchestrator.grading.fields.markers import MAX_DEPTH, marker_of
from orchestrator.grading.fields.readings import Scalar, TypeName, read

_LABEL = re.compile(r"[a-z]+(?:[_-][a-z]+)*|[A-Z]+(?:_[A-Z]+)+")
_MOST_INFERRED_CHOICES = 12
_FEWEST_USES_PER_CHOICE = 4
_MOST_CHOICES = 1000


class Sightings:
    """What one field has held."""

    def __init__(self) -> None:
        self._texts: Counter[str] = Counter()
        self._others: set[Scalar] = set()
        self._truths = False
        self._members: defaultdict[str, Sightings] = defaultdict(Sightings)
        self._items: Sightings | None = None

    def add(self, value: JsonValue, depth: int = 0) -> None:
        if isinstance(value, str):
            self._texts[value] += 1
        elif isinstance(value, bool):
            self._truths = True
        elif isinstance(value, int | float):
            self._others.add(value)
        elif value is None or depth > MAX_DEPTH:
            return
        elif isinstance(value, list):
            self._items = self._items or Sightings()
            for item in value:
                self._items.add(item, depth + 1)
        elif (marked := marker_of(value))[0]:
            for inner in marked[1]:
                self.add(inner, depth + 1)
        else:
            for name, member in value.items():
                self._members[name].add(member, depth + 1)

    def complete(self, declared: FieldType) -> FieldType:
        """The declared type, with what it leaves out filled in."""
        is_stated = declared.type != "any" or declared.decimal
        kind = declared.type if is_stated else self._kind()
        filled: dict[str, object] = {"type": kind}
        if kind == "list":
            filled["items"] = self._as_items().complete(declared.item)
        elif kind == "object":
            names = dict.fromkeys([*declared.fields, *self._members])
            filled["fields"] = {name: self._members[name].complete(declared.member(name)) for name in names}
        elif kind == "choice" and not declared.choices:
            filled["choices"] = self._choices()
        elif kind in ("number", "money") and not declared.decimal:
            filled["decimal"] = self._decimal()
        return declared.model_copy(update=filled)

    def _as_items(self) -> "Sightings":
        """A lone value in a list's place is a list of one."""
        items = self._items or Sightings()
        items._texts.update(self._texts)
        items._others |= self._others
        return items

    def _kind(self) -> TypeName:
        if self._items:
            return "list"
        if self._members:
            return "object"
        kinds: set[TypeName] = {"boolean"} if self._truths else set()
        if self._others:
            kinds.add("number")
        if {text.strip().lower() for text in self._texts} == {"y", "n"} and not self._others:
            return "boolean"
        for text in self._texts:
            if kind := _looks_like(text):
                kinds.add(kind)
            if kind == "text" and text.isdigit():
                return "text"  # One 007 shows that the field holds codes.
        if kinds == {"number", "money"}:
            return "money"
        if kinds == {"text"} and self._repeats_labels():
            return "choice"
        return kinds.pop() if len(kinds) == 1 else "any"

    def _repeats_labels(self) -> bool:
        """Names of people and places repeat too, but are not written like `new_order`."""
        labels = self._choices()
        uses = sum(self._texts[label] for label in labels)
        few = 2 <= len(labels) <= min(_MOST_INFERRED_CHOICES, uses / _FEWEST_USES_PER_CHOICE)
        return few and all(map(_LABEL.fullmatch, labels))

    def _choices(self) -> tuple[str, ...]:
        """Among other choices, `none` and `unknown` are choices too."""
        spellings = {}
        for text in sorted([*self._texts, *map(str, self._others)]):
            reading = read(text, "choice", None, None)
            if not reading.blank or reading.key in ("none", "unknown"):
                spellings[reading.key] = text.strip()
        return tuple(spellings.values())[:_MOST_CHOICES]

    def _decimal(self) -> DecimalMark | None:
        """A comma, if some value can only be read so and none only with a point."""
        if not any("," in text for text in self._texts):
            return None
        only = [marks for text in self._texts if len(marks := marks_of(text.strip().casefold())) == 1]
        return "comma" if only and {"point"} not in only else None


def _looks_like(text: str) -> TypeName | None:
    reading = ANY.read(text, None)
    if reading.blank:
        return None
    if reading.amount:
        return "money" if reading.amount.currencies else "number"
    if reading.days:
        return "date"
    if reading.clock:
        return "time"
    return "text" if reading.truth is None else "boolean"
