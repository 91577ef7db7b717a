"""Prompts and conditions. They are Jinja, but one that only looks values up is spared its slow import.

TemplateError    it names what is not there, or failed as it ran
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

LIBRARIES = "libraries.zip"
"""In the bundle of a pipeline that needs Jinja."""

_NAMES = ("input", "steps", "output")
_SPACE = " \t\n"


class TemplateError(Exception):
    pass


def fill(template: str, names: dict[str, Any]) -> str:
    parts = plain_parts(template)
    if parts is None:
        return str(load_jinja().fill(template, names))
    return "".join(part if isinstance(part, str) else as_text(_follow(part, names)) for part in parts)


def holds(condition: str, names: dict[str, Any]) -> bool:
    path = plain_path(condition)
    return bool(load_jinja().evaluate(condition, names) if path is None else _follow(path, names))


def plain_parts(template: str) -> list[str | list[str]] | None:
    """Its text and its paths, or None if there is more to it than those."""
    if "{%" in template or "{#" in template or "{{{" in template:
        return None
    first, *rest = template.split("{{")
    parts: list[str | list[str]] = [first]
    for piece in rest:
        inside, closed, text = piece.partition("}}")
        path = plain_path(inside)
        if path is None or not closed:
            return None
        parts += [path, text]
    return parts


def plain_path(expression: str) -> list[str] | None:
    keys = expression.strip(_SPACE).split(".")
    return keys if keys[0] in _NAMES and all(key.isascii() and key.isidentifier() for key in keys) else None


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    import json

    return json.dumps(value, ensure_ascii=False)


def absence(value: object, key: object) -> str:
    known = f"; there are: {', '.join(map(str, value))[:200]}" if isinstance(value, dict) and value else ""
    return f"there is no {key!r}{known}"


def load_jinja() -> ModuleType:
    if "jinja2" not in sys.modules:
        sys.path.append(f"/bundle/{LIBRARIES}")
    from . import full_templates

    return full_templates


def _follow(path: list[str], value: Any) -> Any:
    for key in path:
        if value is None:
            break
        if not isinstance(value, dict) or key not in value:
            raise TemplateError(absence(value, key))
        value = value[key]
    return value
