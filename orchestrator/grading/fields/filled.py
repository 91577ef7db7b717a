"""Reading the form that a pipeline filled in, which may be of any size and shape."""

from collections.abc import Iterator
from itertools import islice

from pydantic import JsonValue

from orchestrator.grading.fields.kinds import ANY, FieldType
from orchestrator.grading.fields.readings import Scalar
from orchestrator.grading.wording import as_json
from orchestrator.text import mend

_LONGEST_SHOWN = 500
_MOST_SHOWN = 10
_DEEPEST_SHOWN = 3


def form_in(output: JsonValue) -> dict[str, JsonValue] | None:
    """The output if it is an object, or the one object that its text or list holds."""
    form = as_json(output)
    if isinstance(form, str):
        form = as_json(form[form.find("{") : form.rfind("}") + 1])
    if isinstance(form, list) and len(form) == 1:
        form = form[0]
    return form if isinstance(form, dict) else None


def is_unreadable(output: JsonValue) -> bool:
    """Whether the output says something, and yet holds no form."""
    said = output.strip() if isinstance(output, str) else output
    return form_in(output) is None and as_json(said) not in (None, "")


def unwrapped(given: JsonValue, kind: FieldType) -> tuple[JsonValue, list[str]]:
    """A field's value and its quotes. An object that has a `value` or `quote` of its own is left whole."""
    if not isinstance(given, dict) or not ("value" in given or given.keys() == {"quote"}):
        return given, []
    holds_object = isinstance(given.get("value"), dict) and given.keys() <= {"value", "quote"}
    if not holds_object and any(name in kind.fields for name in given):
        return given, []
    quotes = (str(quote) for quote in islice(scalars(given.get("quote")), 100))
    return given.get("value"), [quote for quote in quotes if not ANY.read(quote, None).blank]


def scalars(value: JsonValue) -> Iterator[Scalar]:
    """The values inside, at any depth, leaving out quotes."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += (member for name, member in reversed(value.items()) if name != "quote")
        elif isinstance(value, list):
            pending += reversed(value)
        elif value is not None:
            yield value


def shown(value: JsonValue, depth: int = 0) -> JsonValue:
    """As much of a value as a grade keeps."""
    if isinstance(value, str):
        return mend(value if len(value) <= _LONGEST_SHOWN else f"{value[:_LONGEST_SHOWN]}...")
    if not isinstance(value, dict | list):
        return value
    if depth >= _DEEPEST_SHOWN:
        return "..."
    if isinstance(value, list):
        more: list[JsonValue] = ["..."] if len(value) > _MOST_SHOWN else []
        return [shown(item, depth + 1) for item in value[:_MOST_SHOWN]] + more
    return {mend(name[:100]): shown(member, depth + 1) for name, member in islice(value.items(), _MOST_SHOWN)}
