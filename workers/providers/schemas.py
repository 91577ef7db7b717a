"""An output schema, in the subset of JSON Schema that each vendor's structured output takes."""

import copy
import re
from collections.abc import Iterator
from typing import Any

from orchestrator.calls.messages import SchemaOptions

Schema = dict[str, Any]

_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
# Neither vendor's grammar has lookaround, backreferences or word boundaries.
_BEYOND_A_GRAMMAR = re.compile(r"\(\?[^:]|\\[1-9bBkpP]")
_SHARED_KEYWORDS = {
    *("$schema", "$defs", "$ref", "title", "description", "type", "enum", "const", "anyOf", "items"),
    *("properties", "required", "additionalProperties"),
}
_OPENAI_KEYWORDS = _SHARED_KEYWORDS | {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minItems", "maxItems", "format", "pattern"),
}
_OPENAI_MOST_PROPERTIES, _OPENAI_MOST_VALUES = 5000, 1000
_ANTHROPIC_KEYWORDS = _SHARED_KEYWORDS | {"definitions", "default", "format", "pattern", "minItems"}
_BESIDE_ANY_OF = {"anyOf", "title", "description", "default", "$schema", "$defs", "definitions"}
_ANTHROPIC_MOST_OPTIONAL, _ANTHROPIC_MOST_UNIONS, _MOST_PARTS = 24, 16, 20_000


def openai_format(schema: Schema, options: SchemaOptions | None, *, tuned: bool = False) -> Schema:
    """OpenAI enforces a schema only in strict mode, and in that mode rejects most schemas."""
    given = (options or SchemaOptions()).model_dump(exclude_none=True)
    return {"name": given["name"], "schema": schema, "strict": _fits_strict_mode(schema, tuned)} | given


def openai_takes(schema: Schema) -> bool:
    """Strict or not, the root must be an object, and an array must say what it holds."""
    has_items = all("items" in part for part in _parts(schema) if _is(part, "array"))
    return schema.get("type") == "object" and has_items


def for_anthropic(schema: Schema) -> Schema | None:
    """A schema that Claude takes and that allows an answer to the original, or None if there is none.

    The SDK moves the constraints that Claude lacks into descriptions. It would also close an open object, so
    that the model could write nothing in it.
    """
    if any(map(_is_open, _parts(schema))):
        return None
    if _fits_anthropic(sendable := closed(schema)):
        return sendable
    from anthropic import transform_schema

    try:
        sendable = transform_schema({key: part for key, part in schema.items() if key != "$schema"})
    except (ValueError, TypeError, AttributeError):
        return None
    return sendable if _fits_anthropic(sendable) else None


def closed(schema: Schema) -> Schema:
    """Anthropic rejects an object that allows unlisted keys. What fits the result also fits the original."""
    schema = copy.deepcopy(schema)
    for part in _parts(schema):
        if "properties" in part:
            part.setdefault("additionalProperties", False)
    return schema


def _fits_strict_mode(schema: Schema, tuned: bool) -> bool:
    parts = list(_parts(schema))
    keywords = _SHARED_KEYWORDS if tuned else _OPENAI_KEYWORDS
    return (
        schema.get("type") == "object"
        and "anyOf" not in schema
        and all(part.keys() <= keywords and _is_strict(part) for part in parts)
        and sum(len(part.get("properties", ())) for part in parts) <= _OPENAI_MOST_PROPERTIES
        and sum(len(part["enum"]) for part in parts if isinstance(part.get("enum"), list))
        <= _OPENAI_MOST_VALUES
    )


def _is_strict(part: Schema) -> bool:
    if "$ref" in part:
        return len(part) == 1
    if not (part.keys() & {"type", "anyOf"} and _has_plain_strings(part, _FORMATS)):
        return False
    if _is(part, "array") and not isinstance(part.get("items"), dict):
        return False
    if not _is(part, "object"):
        return "properties" not in part
    properties, required = part.get("properties"), part.get("required")
    if not (isinstance(properties, dict) and isinstance(required, list)):
        return False
    return all(name in required for name in properties) and part.get("additionalProperties") is False


def _is_open(part: Schema) -> bool:
    """Whether an answer may need a key that the object does not list."""
    if part.get("additionalProperties", False) is not False or "patternProperties" in part:
        return True
    properties, required = part.get("properties") or {}, part.get("required") or []
    if not (isinstance(properties, dict) and isinstance(required, list)):
        return True
    if properties and part.keys() & {"anyOf", "oneOf", "allOf", "if", "$ref"}:
        return True
    is_bare = _is(part, "object") and "properties" not in part and "additionalProperties" not in part
    return is_bare or any(name not in list(properties) for name in required)


def _fits_anthropic(schema: Schema) -> bool:
    optional = unions = 0
    try:
        for count, part in enumerate(_expanded(schema, schema, ())):
            if count > _MOST_PARTS or not _anthropic_takes(part):
                return False
            optional += sum(name not in part.get("required", ()) for name in part.get("properties", ()))
            unions += "anyOf" in part or isinstance(part.get("type"), list)
    except (LookupError, TypeError):
        return False
    fit_in_definitions = all(map(_anthropic_takes, _parts(schema)))
    return fit_in_definitions and optional <= _ANTHROPIC_MOST_OPTIONAL and unions <= _ANTHROPIC_MOST_UNIONS


def _anthropic_takes(part: Schema) -> bool:
    literals = [*part.get("enum", ()), part.get("const")]
    return (
        part.keys() <= (_BESIDE_ANY_OF if "anyOf" in part else _ANTHROPIC_KEYWORDS)
        and bool(part.keys() & {"type", "anyOf", "$ref", "enum", "const"})
        and part.get("minItems", 0) in (0, 1)
        and _has_plain_strings(part, (*_FORMATS, "uri"))
        and not any(isinstance(value, dict | list) for value in literals)
        and (not _is(part, "array") or isinstance(part.get("items"), dict))
        and all(isinstance(member, dict) for member in dict(part.get("properties", {})).values())
    )


def _has_plain_strings(part: Schema, formats: tuple[str, ...]) -> bool:
    return part.get("format", "date") in formats and not _BEYOND_A_GRAMMAR.search(
        str(part.get("pattern", ""))
    )


def _is(part: Schema, kind: str) -> bool:
    return kind in str(part.get("type"))


def _expanded(part: Schema, root: Schema, within: tuple[str, ...]) -> Iterator[Schema]:
    """Each part, as often as it is used. Raises LookupError for a recursive or an outside reference."""
    yield part
    if "$ref" in part:
        reference = str(part["$ref"])
        found = re.fullmatch(r"#/(\$defs|definitions)/([^/]+)", reference)
        if found is None or reference in within:
            raise LookupError(reference)
        if isinstance(target := root[found[1]][found[2]], dict):
            yield from _expanded(target, root, (*within, reference))
    for child in _children(part, "properties", "anyOf"):
        yield from _expanded(child, root, within)


def _parts(schema: Schema) -> Iterator[Schema]:
    yield schema
    for child in _children(schema, "properties", "$defs", "definitions", "anyOf", "oneOf", "allOf"):
        yield from _parts(child)


def _children(part: Schema, *keywords: str) -> Iterator[Schema]:
    found = [part.get("items")]
    for keyword in keywords:
        if isinstance(children := part.get(keyword), dict | list):
            found += children.values() if isinstance(children, dict) else children
    return (child for child in found if isinstance(child, dict))
