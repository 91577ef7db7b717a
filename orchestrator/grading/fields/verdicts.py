"""The verdict on each field of an output."""

from collections.abc import Iterator, Mapping
from itertools import islice

from pydantic import JsonValue

from orchestrator.grading.fields.evidence import Evidence
from orchestrator.grading.fields.expectations import (
    Doubt,
    Either,
    Expectations,
    Items,
    Members,
    One,
    Wanted,
    ambiguity,
    doubts_in,
)
from orchestrator.grading.fields.filled import form_in, scalars, shown, unwrapped
from orchestrator.grading.fields.form import MAX_ITEMS, Fields, Form
from orchestrator.grading.fields.kinds import ANY, FieldType
from orchestrator.grading.fields.marks import FieldMark, Verdict
from orchestrator.grading.fields.matching import Trait, pair_up
from orchestrator.grading.fields.readings import Reading
from orchestrator.grading.source import Source
from orchestrator.text import storable

MAX_UNASKED = 50
MAX_SURPLUS = 1000
"""Marks for list items beyond those expected. By then the trial has long failed."""

_MOST_GIVEN_ITEMS = 2 * MAX_ITEMS
_MOST_VALUES_LOOKED_FOR = 20
# A match counts for a little more than two blanks that agree, and a guess only keeps records together.
_MATCH, _BLANK, _GUESS = 1001, 1000, 1


def mark_fields(expected: Fields, output: JsonValue, source: Source, form: Form) -> list[FieldMark]:
    """`output` is a step's: an object, text that holds one, or anything else, which fills no field."""
    evidence = Evidence(source, form.date_order)
    expectations = Expectations(evidence, form.date_order)
    wanted = {name: expectations.wanted(value, form.type_of(name)) for name, value in expected.items()}
    given = form_in(output)
    marks = _Marking(evidence, form).members(wanted, given or {}, form.fields, "")
    if given is None and output is not None:
        marks = [mark.model_copy(update={"note": "the output is not a JSON object"}) for mark in marks]
    unasked = {mark.field: mark for mark in marks if mark.verdict is None}
    return [mark for mark in marks if mark.verdict] + list(islice(unasked.values(), MAX_UNASKED))


def doubts(expected: Fields, source: Source, form: Form) -> Iterator[Doubt]:
    """The expected values that the source does not support. Their dotted fields have indexes."""
    if source.complete:
        expectations = Expectations(Evidence(source, form.date_order), form.date_order)
        for name, value in expected.items():
            kind = form.type_of(name)
            if value is not None and kind.type not in ("boolean", "choice"):
                yield from doubts_in(expectations.wanted(value, kind), name)


def unsupported(expected: Fields, source: Source, form: Form) -> Iterator[tuple[str, JsonValue]]:
    """The expected values that the source does not support, each with its dotted field."""
    return ((doubt.field, doubt.value) for doubt in doubts(expected, source, form))


class _Marking:
    def __init__(self, evidence: Evidence, form: Form) -> None:
        self._evidence = evidence
        self._order = form.date_order
        self._surplus = 0

    def members(
        self, wanted: Mapping[str, Wanted], given: Fields, types: Mapping[str, FieldType], prefix: str
    ) -> list[FieldMark]:
        marks = []
        for name, member in wanted.items():
            marks += self._field(member, given.get(name), types.get(name, ANY), prefix + name)
        unasked = (name for name in given if name not in wanted and not self._is_blank(given[name], ANY))
        for name in islice(unasked, MAX_UNASKED):
            actual = shown(unwrapped(given[name], ANY)[0])
            marks.append(FieldMark(field=prefix + storable(name, 100), verdict=None, actual=actual))
        return marks

    def _field(self, wanted: Wanted, given: JsonValue, kind: FieldType, path: str) -> list[FieldMark]:
        value, quotes = unwrapped(given, kind)
        return self._quoted(self._value(wanted, value, kind, path), quotes)

    def _value(self, wanted: Wanted, value: JsonValue, kind: FieldType, path: str) -> list[FieldMark]:
        match wanted:
            case Either(options):
                return min((self._value(option, value, kind, path) for option in options), key=_badness)
            case Items(items):
                return self._items(items, value if isinstance(value, list) else [value], kind.item, path)
            case Members(members) if isinstance(value, dict):
                return self.members(members, value, kind.fields, f"{path}.")
            case Members(members):
                misplaced = [] if self._is_blank(value, kind) else [self._one(One(), value, ANY, path)]
                return self.members(members, {}, kind.fields, f"{path}.") + misplaced
        if isinstance(value, list) and len(value) == 1 and not isinstance(value[0], dict | list):
            value = value[0]
        if isinstance(value, dict):
            known = [name for name in value if name in kind.fields]
            if filled := [name for name in known if not self._is_blank(value[name], kind.member(name))]:
                blanks = {name: Items([]) if kind.member(name).type == "list" else One() for name in filled}
                return self.members(blanks, value, kind.fields, f"{path}.")
        return [self._one(wanted, value, kind, path)]

    def _items(
        self, wanted: list[Wanted], given: list[JsonValue], kind: FieldType, path: str
    ) -> list[FieldMark]:
        given = list(islice((item for item in given if not self._is_blank(item, kind)), _MOST_GIVEN_ITEMS))
        partners = {}
        if wanted and given:
            weights = [dict(_wanted_traits(item, "")) for item in wanted]
            partners = pair_up(weights, [set(self._traits(item, kind, "")) for item in given])
        marks = []
        for row, item in enumerate(wanted):
            if row in partners:
                marks += self._field(item, given[partners[row]], kind, path)
            else:
                # A record that was left out earns nothing for its blanks.
                absent = self._value(item, None, kind, path)
                marks += [mark for mark in absent if mark.verdict != "right"] or absent
        paired = set(partners.values())
        for extra in (item for column, item in enumerate(given) if column not in paired):
            surplus = self._field(Items([]) if kind.type == "list" else One(), extra, kind, path)
            marks += surplus
            self._surplus += len(surplus)
            if self._surplus >= MAX_SURPLUS:
                marks[-1] = marks[-1].model_copy(update={"note": "any further surplus items are not counted"})
                break
        return marks or [FieldMark(field=path, verdict="right", expected=[], actual=[])]

    def _traits(self, given: JsonValue, kind: FieldType, place: str) -> Iterator[Trait]:
        """Goes only as deep as the type does."""
        value, _ = unwrapped(given, kind)
        if kind.type == "list":
            for item in value[:_MOST_GIVEN_ITEMS] if isinstance(value, list) else [value]:
                yield from self._traits(item, kind.item, place)
        elif isinstance(value, dict):
            for name in value.keys() & kind.fields.keys():
                yield from self._traits(value[name], kind.fields[name], f"{place}.{name}")
        elif (reading := self._read(value, kind)) and not reading.blank:
            yield place, reading.key

    def _one(self, wanted: One, value: JsonValue, kind: FieldType, path: str) -> FieldMark:
        reading = self._read(value, kind)
        note = None
        if wanted.unsupported:
            note = "the input does not support the expected value, so it counts as uncertain"
            note = ambiguity(wanted.ambiguous) if wanted.ambiguous else note
        verdict: Verdict
        if self._is_blank(value, kind):
            verdict, reading = "right" if wanted.may_be_blank else "missing", None
        elif reading and any(map(reading.same, wanted.accepted)):
            verdict = "right"
        elif reading and any(map(reading.same, wanted.candidates)):
            verdict = "guessed"
        else:
            verdict, reason = self._other_value(wanted, value, reading, kind)
            note = reason or note
        labels = None
        if kind.type in ("choice", "boolean"):
            due = reading if verdict == "right" else next(iter(wanted.accepted), None)
            labels = (_label(due, kind), _label(reading, kind))
        expected, actual = shown(wanted.written), shown(value)
        return FieldMark(
            field=path, verdict=verdict, expected=expected, actual=actual, note=note, labels=labels
        )

    def _other_value(
        self, wanted: One, value: JsonValue, reading: Reading | None, kind: FieldType
    ) -> tuple[Verdict, str | None]:
        if reading and _label(reading, kind) is not None:
            return "wrong", None
        parts = (kind.read(part, self._order) for part in islice(scalars(value), _MOST_VALUES_LOOKED_FOR))
        supports = [self._evidence.support(part, kind.decimal) for part in parts if not part.blank]
        if reading and (written := supports[0].ambiguous):
            return "guessed" if written == wanted.ambiguous else "wrong", ambiguity(written)
        if all(support.found or support.ambiguous for support in supports):
            return "wrong", _near_miss(reading, wanted) if reading else "a single value was expected"
        if not self._evidence.complete:
            return "wrong", "part of the input has no text, so this may be an invention"
        return "invented", None

    def _quoted(self, marks: list[FieldMark], quotes: list[str]) -> list[FieldMark]:
        """The quote for a whole list or object counts once, with the first of its fields that has none."""
        if not quotes:
            return marks
        checked = [(self._evidence.holds(quote), quote) for quote in quotes]
        found, quote = min(checked, key=lambda check: (check[0] is not False, check[0] is True))
        asked = [index for index, mark in enumerate(marks) if mark.verdict]
        index = next((index for index in asked if marks[index].quote is None), asked[0])
        if marks[index].quote is None or found is False:
            marks[index] = marks[index].model_copy(update={"quote": shown(quote), "quote_found": found})
        return marks

    def _read(self, value: JsonValue, kind: FieldType) -> Reading | None:
        return None if value is None or isinstance(value, dict | list) else kind.read(value, self._order)

    def _is_blank(self, value: JsonValue, kind: FieldType) -> bool:
        value, _ = unwrapped(value, kind)
        if isinstance(value, dict) and kind.fields:
            return all(self._is_blank(member, kind.member(name)) for name, member in value.items())
        while kind.items:
            kind = kind.items
        return all(kind.read(part, self._order).blank for part in scalars(value))


def _wanted_traits(wanted: Wanted, place: str) -> Iterator[tuple[Trait, int]]:
    match wanted:
        case One():
            yield from (((place, reading.key), _GUESS) for reading in wanted.candidates)
            yield from (((place, reading.key), _MATCH) for reading in wanted.accepted)
            if wanted.may_be_blank:
                yield (place, None), _BLANK
        case Members(members):
            for name, member in members.items():
                yield from _wanted_traits(member, f"{place}.{name}")
        case Items(parts) | Either(parts):
            for part in parts:
                yield from _wanted_traits(part, place)


def _badness(marks: list[FieldMark]) -> tuple[int, int]:
    """A guess at one option is nearer than other values are to the next."""
    faults = [mark.verdict for mark in marks if mark.verdict not in (None, "right")]
    return len(faults) - faults.count("guessed"), len(faults)


def _label(reading: Reading | None, kind: FieldType) -> str | None:
    if reading is None:
        return None
    if kind.type in ("boolean", "any") and reading.truth is not None:
        return str(reading.truth).lower()
    return kind.choice(reading)


def _near_miss(given: Reading, wanted: One) -> str | None:
    """Why a value that may look right is not."""
    if given.days and len(given.days) > 1:
        return ambiguity(given.folded)
    for due in wanted.accepted:
        if given.days and due.days and (given.days[0].year is None) != (due.days[0].year is None):
            return "only one of the two dates has a year"
        if given.clock and due.clock and given.clock.possible() & due.clock.possible() and not due.days:
            return "one of the two times does not say am or pm"
    return None
