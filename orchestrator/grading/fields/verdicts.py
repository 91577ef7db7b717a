"""The verdict on each field of an output."""

from collections.abc import Iterator

from pydantic import JsonValue

from orchestrator.grading.fields.form import Fields, Form
from orchestrator.grading.fields.marks import FieldMark, Verdict
from orchestrator.grading.source import Source
from orchestrator.grading.wording import is_answer, says


def mark_fields(expected: Fields, output: JsonValue, source: Source, form: Form) -> list[FieldMark]:
    """`output` is a step's: an object, text that holds one, or anything else, which fills no field."""
    given = output if isinstance(output, dict) else {}
    return [
        FieldMark(
            field=name,
            verdict=_verdict(value, given.get(name), source),
            expected=value,
            actual=given.get(name),
        )
        for name, value in expected.items()
    ]


def unsupported(expected: Fields, source: Source, form: Form) -> Iterator[tuple[str, JsonValue]]:
    """The expected values that the source does not support, each with its dotted field."""
    for name, value in expected.items():
        if value is not None and not says(source.text, str(value)):
            yield name, value


def _verdict(expected: JsonValue, actual: JsonValue, source: Source) -> Verdict:
    if actual is None:
        return "right" if expected is None else "missing"
    if is_answer(actual, expected):
        return "right"
    return "wrong" if says(source.text, str(actual)) else "invented"
