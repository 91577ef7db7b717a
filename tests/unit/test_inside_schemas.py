import inspect
from typing import Annotated, Any, Literal, Optional, TypedDict

import pytest

from workers.inside.arguments import complaint_about
from workers.inside.schemas import AnnotationError, read_docstring, schema_of_parameter

TEXT, NULL = {"type": "string"}, {"type": "null"}


class Seat(TypedDict, total=False):
    row: int


class Tree(TypedDict):
    children: list["Tree"]


def schema_of(annotation):
    parameter = inspect.Parameter("a", inspect.Parameter.KEYWORD_ONLY, annotation=annotation)
    return schema_of_parameter(parameter, globals())


@pytest.mark.parametrize(
    ("annotation", "schema"),
    [
        (inspect.Parameter.empty, {}),
        (Any, {}),
        (float, {"type": "number"}),
        (bool, {"type": "boolean"}),
        (list, {"type": "array", "items": {}}),
        (dict[str, Any], {"type": "object"}),
        (dict[str, str], {"type": "object", "additionalProperties": TEXT}),
        (Literal["a", "b"], {"type": "string", "enum": ["a", "b"]}),
        (Literal[1, None], {"type": ["integer", "null"], "enum": [1, None]}),
        (Optional[str], {"anyOf": [TEXT, NULL]}),  # noqa: UP045
        ("list[str] | None", {"anyOf": [{"type": "array", "items": TEXT}, NULL]}),
        (Annotated[str, "An id"], TEXT | {"description": "An id"}),
        (Seat, {"type": "object", "properties": {"row": {"type": "integer"}}, "required": []}),
    ],
)
def test_an_annotation_becomes_a_schema(annotation, schema):
    assert schema_of(annotation) == schema


@pytest.mark.parametrize("annotation", [bytes, tuple[int], dict[int, str], Literal[b"x"], Tree, "Gone", 7])
def test_an_annotation_that_no_json_value_meets_is_refused(annotation):
    with pytest.raises(AnnotationError):
        schema_of(annotation)


@pytest.mark.parametrize(
    "middle",
    [
        "Args:\n    state: Not shown.\n    order (str): Its id,\n        such as: W1.\n"
        "    why:\n        A reason.",
        ":param state: Not shown.\n:param str order: Its id,\n    such as: W1.\n:type order: str\n"
        ":param why: A reason.",
    ],
)
def test_a_docstring_describes_the_tool_and_its_parameters(middle):
    description, notes = read_docstring(f"\nCancel an order.\n\n{middle}\n\nNote: it is final.")
    assert description == "Cancel an order.\n\nNote: it is final."
    assert (notes["order"], notes["why"]) == ("Its id, such as: W1.", "A reason.")


LEG = {"type": "object", "properties": {"n": TEXT}, "required": ["n"], "additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "value", "complaint"),
    [
        ({"type": "number"}, 1, None),
        ({"type": "number"}, True, "a must be of type number, not boolean"),
        ({"type": "integer"}, "1", "a must be of type integer, not string"),
        ({"type": "integer"}, 1.5, "a must be of type integer, not number"),
        ({"type": ["string", "null"]}, None, None),
        ({"enum": [1]}, True, "a must be one of [1]"),
        ({"const": "é"}, "e", 'a must be one of ["é"]'),
        ({"anyOf": [TEXT, NULL]}, None, None),
        ({"oneOf": [TEXT, TEXT]}, 1, "a must be of type string, not integer"),
        ({"allOf": [{"minimum": 0}]}, -1, "a must be at least 0"),
        ({"maxLength": 1}, "ab", "a must have at most 1 characters"),
        ({"pattern": "^W"}, "X1", "a must match ^W"),
        (LEG, {"n": "1", "extra": 2}, None),
        ({"items": {"$ref": "#/$defs/leg"}}, [{"n": "1"}, {}], "a[1].n is required"),
        ({"additionalProperties": TEXT}, {"b": 1}, "a.b must be of type string, not integer"),
    ],
)
def test_arguments_are_checked_and_never_coerced(schema, value, complaint):
    parameters = {"type": "object", "properties": {"a": schema}, "$defs": {"leg": LEG}}
    assert complaint_about({"a": value}, parameters) == complaint
