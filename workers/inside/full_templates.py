"""Jinja, set up to agree with the plain lookups of `templates`."""

from __future__ import annotations

import json
from collections.abc import Callable, ItemsView, Iterator, KeysView, ValuesView
from typing import Any

from jinja2 import StrictUndefined, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from .endings import exit_if_exhausted
from .templates import TemplateError, absence, as_text
from .values import plain

_LAZY = (Iterator, ItemsView, KeysView, ValuesView, range)


class _JsonEnvironment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        return self._member(obj, attribute, super().getattr)

    def getitem(self, obj: Any, argument: Any) -> Any:
        return self._member(obj, argument, super().getitem)

    def _member(self, value: Any, key: Any, otherwise: Callable[[Any, Any], Any]) -> Any:
        """Keys come before methods, as a form may well have a field named `items`."""
        if value is None:
            return None
        if isinstance(value, dict) and key in value:
            return value[key]
        found = otherwise(value, key)
        if isinstance(found, Undefined) or (isinstance(value, (int, float)) and not callable(found)):
            return self.undefined(absence(value, key))
        return found


def _json(value: Any) -> Any:
    if isinstance(value, Undefined):
        str(value)  # Raises with the missing name, except for an `if` that has no `else`.
        return ""
    return plain(list(value) if isinstance(value, _LAZY) else value)


def _text(value: Any) -> str:
    return as_text(_json(value))


def _to_json(value: Any, indent: int | None = None) -> str:
    """Jinja's own sorts the keys, and escapes for HTML."""
    return json.dumps(_json(value), ensure_ascii=False, indent=indent)


_ENVIRONMENT = _JsonEnvironment(undefined=StrictUndefined, keep_trailing_newline=True, finalize=_text)
_ENVIRONMENT.filters.update(tojson=_to_json, string=_text)


def fill(template: str, names: dict[str, Any]) -> Any:
    return _guarded(lambda: _ENVIRONMENT.from_string(template).render(names))


def evaluate(condition: str, names: dict[str, Any]) -> Any:
    return _guarded(lambda: _json(_ENVIRONMENT.compile_expression(condition, undefined_to_none=False)(names)))


def _guarded(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except Exception as error:
        exit_if_exhausted(error)
        raise TemplateError(str(error)) from None
