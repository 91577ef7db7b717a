"""Checks a tool's arguments against its schema. Nothing is coerced."""

from __future__ import annotations

import json
import operator
import re

from .endings import BrokenError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

TYPE_NAMES: dict[type, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}
_NUMBER_BOUNDS = {
    "minimum": (operator.ge, "be at least {}"),
    "maximum": (operator.le, "be at most {}"),
    "exclusiveMinimum": (operator.gt, "be above {}"),
    "exclusiveMaximum": (operator.lt, "be below {}"),
}
_BOUNDS = {
    int: _NUMBER_BOUNDS,
    float: _NUMBER_BOUNDS,
    str: {
        "minLength": (operator.ge, "have at least {} characters"),
        "maxLength": (operator.le, "have at most {} characters"),
    },
    list: {
        "minItems": (operator.ge, "have at least {} items"),
        "maxItems": (operator.le, "have at most {} items"),
    },
}


def complaint_about(arguments: dict[str, Any], schema: dict[str, Any]) -> str | None:
    """The first thing wrong with the arguments, worded for the model that wrote them."""
    for name in arguments:
        if name not in schema.get("properties", {}):
            return f"unknown argument {name}"
    try:
        return next(_complaints(arguments, schema, "", schema), None)
    except RecursionError:
        raise BrokenError("a schema in environment/tools.json refers to itself without end") from None


def resolve(reference: str, root: dict[str, Any]) -> Any:
    """Raises LookupError unless the reference points into the same schema."""
    anchor, *keys = reference.split("/")
    found: Any = root if anchor == "#" else None
    for key in keys:
        found = found.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    if not isinstance(found, (dict, bool)):
        raise LookupError(f"{reference} is not in this schema")
    return found


def _complaints(value: Any, schema: Any, where: str, root: dict[str, Any]) -> Iterator[str]:
    subject = where or "the arguments"
    if isinstance(schema, bool):
        if not schema:
            yield f"{subject} is not allowed"
        return
    if value is None and schema.get("nullable"):
        return
    kind = TYPE_NAMES[type(value)]
    wanted = schema.get("type", kind)
    kinds = [wanted] if isinstance(wanted, str) else wanted
    if kind not in kinds and not (kind == "integer" and "number" in kinds):
        yield f"{subject} must be of type {' or '.join(kinds)}, not {kind}"
    allowed = [schema["const"]] if "const" in schema else schema.get("enum")
    if allowed is not None and not any(_same(value, option) for option in allowed):
        yield f"{subject} must be one of {json.dumps(allowed, ensure_ascii=False)}"
    for keyword, (holds, wording) in _BOUNDS.get(type(value), {}).items():
        size = len(value) if isinstance(value, (str, list)) else value
        if keyword in schema and not holds(size, schema[keyword]):
            yield f"{subject} must {wording.format(schema[keyword])}"
    if isinstance(value, str) and "pattern" in schema and not re.search(schema["pattern"], value):
        yield f"{subject} must match {schema['pattern']}"
    if "$ref" in schema:
        yield from _complaints(value, resolve(schema["$ref"], root), where, root)
    for part in schema.get("allOf", ()):
        yield from _complaints(value, part, where, root)
    for keyword in ("anyOf", "oneOf"):
        found = [next(_complaints(value, option, where, root), "") for option in schema.get(keyword, ())]
        if found and all(found):
            yield ", or ".join(dict.fromkeys(found))
    yield from _complaints_within(value, schema, where, root)


def _complaints_within(value: Any, schema: dict[str, Any], where: str, root: dict[str, Any]) -> Iterator[str]:
    if isinstance(value, list):
        leading = schema.get("prefixItems", ())
        for index, item in enumerate(value):
            part = leading[index] if index < len(leading) else schema.get("items", True)
            yield from _complaints(item, part, f"{where}[{index}]", root)
    elif isinstance(value, dict):
        prefix = f"{where}." if where else ""
        for key in schema.get("required", ()):
            if key not in value:
                yield f"{prefix}{key} is required"
        # A nested object may carry extra keys even where its schema says that it may not.
        others = schema.get("additionalProperties") or True
        for key, item in value.items():
            yield from _complaints(item, schema.get("properties", {}).get(key, others), prefix + key, root)


def _same(value: object, option: object) -> bool:
    return value == option and isinstance(value, bool) == isinstance(option, bool)
