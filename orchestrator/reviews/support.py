"""Which of a case's expected values its input does not support, and the three ways to settle one."""

from collections.abc import Iterator
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from pydantic import JsonValue

from orchestrator.errors import BadInputError, choices
from orchestrator.grading.fields.evidence import Evidence
from orchestrator.grading.fields.expectations import Expectations, doubts_in
from orchestrator.grading.fields.form import Fields, Form, infer_form
from orchestrator.grading.fields.kinds import FieldType
from orchestrator.grading.fields.markers import marker_of, unmarked
from orchestrator.grading.fields.verdicts import mark_fields
from orchestrator.grading.source import source_of
from orchestrator.reviews.spec import Resolution
from orchestrator.reviews.views import Flag
from orchestrator.testsets.attachments import Attached
from orchestrator.testsets.cases import Case, LikelyWrong, Manifest

_Keys = tuple[str | int, ...]
_SINGLE = ("text", "number", "money", "date", "time", "choice")


class _Place(NamedTuple):
    keys: _Keys
    """Within the case's `expected`."""
    flag: Flag


def form_for(case: Case, manifest: Manifest, known: Form) -> Form:
    """The types of a case's fields: those of its test set's form, and for the rest what the values show."""
    forms = [fields for _, fields in case.expected.forms()]
    types = dict(infer_form(manifest.fields, manifest.date_order, forms).fields)
    for name, kind in known.fields.items():
        values = (value for fields in forms for value in unmarked(fields.get(name)))
        # A new value of what only looked like a choice has to be in the input, like any other text.
        if name in manifest.fields or not any(_is_new_choice(value, kind) for value in values):
            types[name] = kind
    return Form(fields=types, date_order=manifest.date_order)


def as_expected(confirmed: Fields, known: Form) -> Fields:
    """Several values for a field that holds one are its accepted spellings."""
    return {
        name: {"any_of": value} if value and _lists_spellings(value, known.type_of(name)) else value
        for name, value in confirmed.items()
    }


def flags_of(case: Case, attached: Attached, form: Form) -> list[Flag]:
    """None is flagged when an attachment has no text, since absence then proves nothing."""
    return [place.flag for place in _places(case, attached, form)]


def resolve(case: Case, attached: Attached, form: Form, field: str, how: Resolution) -> tuple[Case, Flag]:
    places = {place.flag.field: place for place in _places(case, attached, form)}
    if field not in places:
        raise BadInputError.at(f"is not a flagged value; {choices(field, places)}", field=field)
    keys, flag = places[field]
    written = deepcopy(case.model_dump(mode="json", exclude_defaults=True))
    holder: Any = reduce(getitem, keys[:-1], written["expected"])
    values = [value for value in unmarked(flag.value) if value is not None]
    if how == "blank" and isinstance(holder, list):
        del holder[int(keys[-1])]
    else:
        ways = {"blank": None, "uncertain": {"uncertain": values}, "derived": {"derived": flag.value}}
        holder[keys[-1]] = ways[how]
    return Case.model_validate(written), flag


def with_proposal(case: Case, attached: Attached, form: Form, proposed: Fields) -> Case:
    """What the application proposed is the likely wrong result, but only if it is wrong."""
    marks = mark_fields(case.expected.fields, proposed, source_of(case, attached), form)
    wrong = dict.fromkeys(mark.field for mark in marks if mark.verdict not in (None, "right"))
    why = f"The application proposed this, and it is wrong in {', '.join(wrong)}."[:2000]
    return case.model_copy(update={"likely_wrong": LikelyWrong(output=proposed, why=why) if wrong else None})


def _places(case: Case, attached: Attached, form: Form) -> Iterator[_Place]:
    expectations = Expectations(Evidence(source_of(case, attached), form.date_order), form.date_order)
    for step, fields in case.expected.forms():
        within = ("fields",) if step is None else ("steps", step, "fields")
        prefix = "" if step is None else f"{step}:"
        for name, whole in fields.items():
            for keys, value, kind in _values(whole, form.type_of(name), (name,)):
                if doubt := next(doubts_in(expectations.wanted(value, kind), name), None):
                    field = prefix + ".".join(map(str, keys))
                    flag = Flag(field=field, name=prefix + name, value=value, reason=doubt.reason)
                    yield _Place((*within, *keys), flag)


def _values(value: JsonValue, kind: FieldType, keys: _Keys) -> Iterator[tuple[_Keys, JsonValue, FieldType]]:
    if kind.derived or marker_of(value)[0] or not isinstance(value, dict | list):
        yield keys, value, kind
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _values(item, kind.item, (*keys, index))
    else:
        for name, member in value.items():
            yield from _values(member, kind.member(name), (*keys, name))


def _is_new_choice(value: JsonValue, kind: FieldType) -> bool:
    if kind.type != "choice" or value is None:
        return False
    return isinstance(value, dict | list) or kind.choice(kind.read(value, None)) is None


def _lists_spellings(value: JsonValue, kind: FieldType) -> bool:
    flat = isinstance(value, list) and not any(isinstance(one, dict | list) for one in value)
    return flat and kind.type in _SINGLE
