"""The fields of a form and their types, declared or inferred."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from pydantic import JsonValue

from orchestrator.shapes import Input, Value

Fields = dict[str, JsonValue]
"""What a case expects, by field."""
DateOrder = Literal["day_first", "month_first"]


class FieldType(Input):
    type: Literal["text"] = "text"


class Form(Value):
    """The types of all the fields that a test set's cases expect."""

    fields: dict[str, FieldType] = {}
    date_order: DateOrder | None = None

    def only(self, names: Iterable[str]) -> "Form":
        """The part that decides the grade of a case with these fields."""
        return Form(fields={name: self.fields[name] for name in names}, date_order=self.date_order)


def infer_form(
    declared: Mapping[str, FieldType], date_order: DateOrder | None, expected: Iterable[Fields]
) -> Form:
    inferred = {name: FieldType() for fields in expected for name in fields}
    return Form(fields=inferred | dict(declared), date_order=date_order)


def complaints(expected: Fields, form: Form) -> Iterator[tuple[str, str]]:
    """Why these expected values cannot be graded: a message and its dotted field."""
    for name, value in expected.items():
        if not isinstance(value, str | None):
            yield "must be text or null", name
