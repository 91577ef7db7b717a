"""The fields of a form and their types, declared or inferred."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from pydantic import JsonValue

from orchestrator.grading.fields.dates import DateOrder
from orchestrator.grading.fields.inference import Sightings
from orchestrator.grading.fields.kinds import ANY, FieldType
from orchestrator.grading.fields.markers import MARKERS, MAX_DEPTH, marker_of
from orchestrator.grading.fields.readings import Reading
from orchestrator.shapes import Value
from orchestrator.text import dump_json

__all__ = ["DateOrder", "FieldType", "Fields", "Form", "complaints", "infer_form"]

Fields = dict[str, JsonValue]
"""What a case expects, by field."""

MAX_ITEMS = 1000
DECLARE_ORDER = "set `date_order` to day_first or month_first in test-set.yaml"
_THREE_PLACES = re.compile(r"[^0-9.,]*[1-9][0-9]{0,2}\.[0-9]{3}[^0-9]*")


class Form(Value):
    """The types of all the fields that a test set's cases expect."""

    fields: dict[str, FieldType] = {}
    date_order: DateOrder | None = None

    def only(self, names: Iterable[str]) -> "Form":
        """The part that decides the grade of a case with these fields."""
        return Form(fields={name: self.fields[name] for name in names}, date_order=self.date_order)

    def type_of(self, name: str) -> FieldType:
        return self.fields.get(name, ANY)


def infer_form(
    declared: Mapping[str, FieldType], date_order: DateOrder | None, expected: Iterable[Fields]
) -> Form:
    seen: defaultdict[str, Sightings] = defaultdict(Sightings)
    for fields in expected:
        for name, value in fields.items():
            seen[name].add(value)
    names = dict.fromkeys([*seen, *declared])
    types = {name: seen[name].complete(declared.get(name, ANY)) for name in names}
    return Form(fields=types, date_order=date_order)


def complaints(expected: Fields, form: Form) -> Iterator[tuple[str, str]]:
    """Why these expected values cannot be graded: a message and its dotted field."""
    for name, value in expected.items():
        yield from _complaints(value, form.type_of(name), form.date_order, name, 0)


def _complaints(
    value: JsonValue, kind: FieldType, order: DateOrder | None, path: str, depth: int
) -> Iterator[tuple[str, str]]:
    if value is None:
        return
    if not isinstance(value, dict | list):
        if kind.type == "text":
            return
        while kind.type == "list":
            kind = kind.item
        if misfit := _misfit(kind.read(value, order), kind, typed=isinstance(value, str)):
            yield f"{dump_json(value)[:100]} {misfit}", path
        return
    marker, inner = marker_of(value)
    if problem := _misshapen(value, kind, marker, depth):
        yield problem, path
    elif marker:
        for one in inner:
            yield from _complaints(one, kind, order, path, depth + 1)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _complaints(item, kind.item, order, f"{path}.{index}", depth + 1)
    else:
        for name, member in value.items():
            yield from _complaints(member, kind.member(name), order, f"{path}.{name}", depth + 1)


def _misshapen(
    value: Fields | list[JsonValue], kind: FieldType, marker: str | None, depth: int
) -> str | None:
    if depth >= MAX_DEPTH:
        return f"is nested more than {MAX_DEPTH} deep"
    if isinstance(value, list):
        if len(value) > MAX_ITEMS:
            return f"has more than {MAX_ITEMS:,} items"
        if value and kind.type != "list":
            return f"is a list, but the field's type is {kind.type}; put accepted spellings in `any_of`"
    elif marker in ("uncertain", "any_of"):
        if not isinstance(value[marker], list):
            return f"`{marker}` takes a list of values"
        if marker == "any_of" and not value[marker]:
            return "`any_of` needs at least one value"
    elif marker is None and value:
        if stray := [name for name in MARKERS if name in value]:
            return f'`{stray[0]}` must be the only key, as in {{"{stray[0]}": ...}}'
        if kind.type != "object":
            return f"is an object, but the field's type is {kind.type}"
    return None


def _misfit(value: Reading, kind: FieldType, *, typed: bool) -> str | None:
    if value.blank:
        return None
    match kind.type:
        case "object":
            return "is a single value, but the field's type is object"
        case "number" | "money" if value.amount is None:
            return "is not a number"
        case "money" if typed and not kind.decimal and _THREE_PLACES.fullmatch(value.folded):
            return (
                "has a point that may mark decimals or thousands; set the field's `decimal` to point or comma"
            )
        case "boolean" if value.truth is None:
            return "is neither true nor false"
        case "choice" if kind.choice(value) is None:
            return f"is not one of the field's choices: {', '.join(kind.choices)[:200]}"
    if value.days == ():
        return "is not a day of the calendar"
    if kind.type == "date" and value.days and len(value.days) > 1:
        return f"is ambiguous: write it as YYYY-MM-DD, or {DECLARE_ORDER}"
    return None
