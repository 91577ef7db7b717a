"""The kinds of text that a test set's author writes."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from orchestrator.testsets.pointers import keys_of

MAX_ID_LENGTH = 200
MAX_TAG_LENGTH = 100

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
"""What would break a line or turn its direction wherever an id or a tag is shown."""


def integer_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


def _printable(text: str) -> str:
    if found := _CONTROL.search(text):
        raise ValueError(f"has the control character U+{ord(found[0]):04X}")
    return _not_blank(text)


def _pointer(text: str) -> str:
    keys_of(text)
    return text


Text = Annotated[str, AfterValidator(_not_blank)]
Phrase = Annotated[Text, BeforeValidator(integer_as_text)]
CaseId = Annotated[
    str, Field(max_length=MAX_ID_LENGTH), BeforeValidator(integer_as_text), AfterValidator(_printable)
]
Tag = Annotated[str, Field(max_length=MAX_TAG_LENGTH), AfterValidator(_printable)]
Pointer = Annotated[str, AfterValidator(_pointer)]
