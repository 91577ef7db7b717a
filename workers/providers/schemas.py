"""An output schema, as each vendor's structured output takes it."""

import copy
from collections.abc import Iterator
from typing import Any

from orchestrator.calls.messages import SchemaOptions

_STRICT_KEYWORDS = {
    *("$schema", "$defs", "$ref", "title", "description", "type", "enum", "const", "anyOf", "items"),
    *("properties", "required", "additionalProperties", "minimum", "maximum", "minItems", "maxItems"),
}


def fits_strict_mode(schema: dict[str, Any]) -> bool:
    """OpenAI enforces a schema only in strict mode, and in that mode rejects most schemas."""
    return schema.get("type") == "object" and all(_is_strict(part) for part in _parts(schema))


def openai_format(schema: dict[str, Any], options: SchemaOptions | None) -> dict[str, Any]:
    given = (options or SchemaOptions()).model_dump(exclude_none=True)
    return {"name": given["name"], "schema": schema, "strict": fits_strict_mode(schema)} | given


def closed(schema: dict[str, Any]) -> dict[str, Any]:
    """Anthropic rejects an object that allows unlisted keys. What fits the result also fits the original."""
    schema = copy.deepcopy(schema)
    for part in _parts(schema):
        if "properties" in part:
            part.setdefault("additionalProperties", False)
    return schema


def _is_strict(part: dict[str, Any]) -> bool:
    if not part.keys() <= _STRICT_KEYWORDS or not part.keys() & {"type", "anyOf", "$ref"}:
        return False
    if "$ref" in part:
        return len(part) == 1
    if "array" in str(part.get("type")) and not isinstance(part.get("items"), dict):
        return False
    if "object" not in str(part.get("type")):
        return True
    properties, required = part.get("properties"), part.get("required")
    all_required = isinstance(properties, dict) and isinstance(required, list)
    all_required = all_required and all(name in part["required"] for name in part["properties"])
    return all_required and part.get("additionalProperties") is False


def _parts(schema: Any) -> Iterator[dict[str, Any]]:
    if not isinstance(schema, dict):
        return
    yield schema
    yield from _parts(schema.get("items"))
    for keyword in ("properties", "$defs", "definitions", "anyOf"):
        children = schema.get(keyword)
        if isinstance(children, dict | list):
            for child in children.values() if isinstance(children, dict) else children:
                yield from _parts(child)
