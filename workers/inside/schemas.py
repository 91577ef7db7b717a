"""A tool's description and schema, from its annotations and docstring.

AnnotationError    no JSON value has this type
"""

from __future__ import annotations

import collections.abc
import contextlib
import inspect
import re
import types
import typing
from typing import Any

from .arguments import TYPE_NAMES
from .values import NotJsonError, plain

_UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))
_LISTS = (list, collections.abc.Sequence)
_OBJECTS = (dict, collections.abc.Mapping)
_PRESENCE = {getattr(typing, name, name): name == "Required" for name in ("Required", "NotRequired")}

_ARGS_HEADING = re.compile(r"(Args|Arguments|Parameters):\s*")
_ARGS_ENTRY = re.compile(r"(\w+)\s*(?:\(.*?\))?\s*:(.*)")
_FIELD = re.compile(r":(?:param\s+(?:[^:]*\s)?(\w+)|type\s+\w+)\s*:(.*)")


class AnnotationError(Exception):
    pass


def schema_of_parameter(parameter: inspect.Parameter, namespace: dict[str, Any]) -> dict[str, Any]:
    # One at a time, since the annotations of the state and the result need not even resolve.
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    schema = _schema(_hints(holder, namespace)["value"], ())
    if parameter.default is not parameter.empty and parameter.default is not None:
        with contextlib.suppress(NotJsonError):
            schema["default"] = plain(parameter.default)
    return schema


def read_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """The description, and what an `Args:` section or `:param` fields say about each parameter."""
    description: list[str] = []
    notes: dict[str, list[str]] = {}
    note: list[str] | None = None
    note_indent = 0
    in_args = False
    for line in inspect.cleandoc(docstring).split("\n"):
        text = line.strip()
        indent = len(line) - len(line.lstrip())
        if not text:
            if note is None and not in_args:
                description.append("")
        elif note is not None and indent > note_indent:
            note.append(text)
        elif _ARGS_HEADING.fullmatch(text):
            in_args, note = True, None
        elif entry := _FIELD.fullmatch(text) or (in_args and indent and _ARGS_ENTRY.fullmatch(text)):
            note, note_indent = [entry[2].strip()], indent
            notes[entry[1] or ""] = note
        else:
            in_args, note = False, None
            description.append(line)
    return "\n".join(description).strip(), {name: " ".join(lines).strip() for name, lines in notes.items()}


def _hints(owner: Any, namespace: dict[str, Any] | None = None) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner, namespace, include_extras=True)
    except Exception as error:
        raise AnnotationError(f"its annotation cannot be evaluated: {error}") from None


def _schema(hint: Any, within: tuple[type, ...]) -> dict[str, Any]:
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any or hint is object:
        return {}
    if origin is typing.Annotated:
        notes = [part for part in parts[1:] if isinstance(part, str)]
        return _schema(parts[0], within) | ({"description": " ".join(notes)} if notes else {})
    if origin is typing.Literal and all(type(part) in TYPE_NAMES for part in parts):
        kinds = list(dict.fromkeys(TYPE_NAMES[type(part)] for part in parts))
        return {"type": kinds[0] if len(kinds) == 1 else kinds, "enum": list(parts)}
    if origin in _UNIONS:
        return {"anyOf": [_schema(part, within) for part in parts]}
    if origin in _LISTS:
        # OpenAI refuses an array without `items`.
        return {"type": "array", "items": _schema(parts[0], within) if parts else {}}
    if origin in _OBJECTS and (not parts or parts[0] in (str, Any)):
        values = _schema(parts[-1], within) if parts else {}
        return {"type": "object", "additionalProperties": values} if values else {"type": "object"}
    if isinstance(hint, type) and hint in TYPE_NAMES:
        return {"type": TYPE_NAMES[hint]}
    if isinstance(hint, type) and hasattr(hint, "__required_keys__"):
        return _typed_dict(hint, within)
    if parts and origin in _PRESENCE:
        return _schema(parts[0], within)
    if type(hint).__name__ == "TypeAliasType" and hint not in within:
        return _schema(hint.__value__, (*within, hint))
    if hasattr(hint, "__supertype__"):
        return _schema(hint.__supertype__, within)
    raise AnnotationError(
        f"{inspect.formatannotation(hint)} has no JSON schema: use str, int, float, bool, list, dict, "
        "Literal, a TypedDict or a union of them"
    )


def _typed_dict(hint: Any, within: tuple[type, ...]) -> dict[str, Any]:
    if hint in within:
        raise AnnotationError(f"{hint.__name__} contains itself: give its schema in tools.json")
    fields = _hints(hint)
    return {
        "type": "object",
        "properties": {key: _schema(field, (*within, hint)) for key, field in fields.items()},
        "required": [key for key, field in fields.items() if _required(field, key in hint.__required_keys__)],
    }


def _required(field: Any, otherwise: bool) -> bool:
    """`__required_keys__` overlooks Required and NotRequired when annotations are postponed."""
    if typing.get_origin(field) is typing.Annotated:
        field = typing.get_args(field)[0]
    return _PRESENCE.get(typing.get_origin(field), otherwise)
