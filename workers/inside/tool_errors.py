"""Tells a tool's refusal of a call from a bug in the tool's own code.

What a tool raises on purpose is a refusal. What Python raises for it is one only if the caller can have
brought it about, as a made-up id does in `state["orders"][order_id]`.
"""

from __future__ import annotations

import ast
import dis
import json
import re
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any

_ALWAYS_BUGS = (NameError, ImportError, NotImplementedError)
_CAUSED_BY_VALUES = (LookupError, ValueError, ArithmeticError, StopIteration)
_JSON_TYPES = (str, int, float, list, dict)
_NAMED_BY_SQLITE = re.compile(r'(?:no such \w+: |has no column named |^near ")(?:\w+\.)?([^"]+)')


class Call:
    def __init__(self, arguments: dict[str, Any], schema: dict[str, Any], earlier: list[Any]) -> None:
        """`earlier` has the arguments of the trial's calls so far, which tools may have stored."""
        self.arguments = arguments
        self.schema = schema
        self._given = [str(part).casefold() for part in _scalars([arguments, earlier])]

    def mentions(self, value: object) -> bool:
        """Tools trim and join what they are given, and change its case."""
        text = str(value).casefold()
        return any(text in given or (given and given in text) for given in self._given)

    def spells(self, word: str) -> bool:
        return any(re.search(rf"(?<!\w){re.escape(word.casefold())}(?!\w)", given) for given in self._given)

    @property
    def is_loosely_typed(self) -> bool:
        """Whether the schema lets through values of a type that the tool does not reckon with."""
        properties = self.schema.get("properties", {})
        return any(_is_loose(value, properties[name]) for name, value in self.arguments.items())

    def may_lack(self, key: object) -> bool:
        """Whether the caller could have given this key, and left it out."""
        declared = [part.get("properties") for part in _parts(self.schema) if isinstance(part, dict)]
        shapes = [names for names in declared if isinstance(names, dict)]
        objects = [part for part in _parts(list(self.arguments.values())) if _is_object(part)]
        undeclared = (
            each
            for each in objects
            if isinstance(each, str) or not any(each and each.keys() <= names.keys() for names in shapes)
        )
        return any(key in names for names in shapes) or next(undeclared, None) is not None


def is_bug(error: Exception, call: Call, state: object, folder: str) -> bool:
    """`folder` holds the environment's own code."""
    if isinstance(error, _ALWAYS_BUGS):
        return True
    place = _innermost(error, folder)
    if place is None or dis.opname[place.tb_frame.f_code.co_code[place.tb_lasti]] == "RAISE_VARARGS":
        return False
    message = str(error)
    if type(error).__module__ == "sqlite3":
        named = _NAMED_BY_SQLITE.search(message)
        return not call.spells(named[1]) if named else "bindings" in message and not call.mentions("?")
    if type(error) is KeyError and error.args:
        return _is_wrong_key(error.args[0], place, call, state)
    if isinstance(error, FileNotFoundError):
        return not call.mentions(error.filename)
    if isinstance(error, (AttributeError, TypeError)):
        # A look-up that finds nothing gives None, as `orders.get(order_id)` does.
        if call.arguments and "NoneType" in message:
            return False
        wanted = message.rpartition("has no attribute ")[2].split("'")[1:2]
        exists = isinstance(error, TypeError) or any(hasattr(t, n) for t in _JSON_TYPES for n in wanted)
        return not (exists and call.is_loosely_typed)
    # The message is that of a column that a row of SQLite's does not have.
    return isinstance(error, _CAUSED_BY_VALUES) and (not call.arguments or message == "No item with that key")


def _is_wrong_key(key: object, place: TracebackType, call: Call, state: object) -> bool:
    code = place.tb_frame.f_code
    written = [*code.co_consts, *(place.tb_frame.f_globals.get(name) for name in code.co_names)]
    if not (isinstance(key, str) and any(type(each) is str and each == key for each in written)):
        return not call.mentions(key) and (not call.arguments or _dangles(key, state))
    tree = ast.parse(Path(code.co_filename).read_bytes())
    if key in call.arguments.values() or _is_set_elsewhere(key, tree):
        return False
    here = (node for node in _lookups(key, tree) if node.lineno == place.tb_lineno)
    if any(isinstance(node.value, ast.Name) and node.value.id in ("state", "_state") for node in here):
        return True
    return not (call.may_lack(key) or _is_optional(key, state))


def _innermost(error: Exception, folder: str) -> TracebackType | None:
    found, trace = None, error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename.startswith(folder):
            found = trace
        trace = trace.tb_next
    return found


def _lookups(key: str, tree: ast.AST) -> list[ast.Subscript]:
    subscripts = (node for node in ast.walk(tree) if isinstance(node, ast.Subscript))
    return [node for node in subscripts if _is_text(node.slice, key)]


def _is_text(node: ast.AST, text: str) -> bool:
    return isinstance(node, ast.Constant) and node.value == text


def _is_set_elsewhere(key: str, tree: ast.AST) -> bool:
    """Whether some function makes this key, so that the caller may merely have skipped that call."""
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        nodes, lookups = list(ast.walk(function)), _lookups(key, function)
        assigned = [target for node in nodes if isinstance(node, ast.Assign) for target in node.targets]
        if lookups and all(node in assigned for node in lookups):
            return True
        for node in nodes:
            sets = isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "setdefault"
            if sets and any(_is_text(first, key) for first in getattr(node, "args", ())[:1]):
                return True
    return False


def _is_optional(key: str, state: object) -> bool:
    """Whether some records have this key and others of their kind do not, so that the choice matters."""
    for table in _members(state):
        level = _members(table)
        while level:
            if len({key in record for record in level if isinstance(record, dict)}) > 1:
                return True
            level = [member for each in level for member in _members(each)]
    return False


def _dangles(key: object, state: object) -> bool:
    """Whether the state refers to a record that it has nowhere."""
    tables = (part for part in _parts(state) if isinstance(part, dict))
    return isinstance(key, str) and key in _scalars(state) and not any(key in table for table in tables)


def _is_loose(value: object, schema: Any) -> bool:
    if isinstance(value, dict) or not isinstance(schema, dict):
        return True
    if isinstance(value, list):
        return any(_is_loose(item, schema.get("items")) for item in value)
    return _is_object(value) or not (isinstance(schema.get("type"), str) or "enum" in schema)


def _is_object(value: object) -> bool:
    """Some tools take one as JSON in a text."""
    try:
        return isinstance(json.loads(value) if isinstance(value, str) else value, dict)
    except ValueError:
        return False


def _members(value: object) -> list[Any]:
    return list(dict.values(value)) if isinstance(value, dict) else value if isinstance(value, list) else []


def _parts(value: object) -> Iterator[Any]:
    yield value
    for member in _members(value):
        yield from _parts(member)


def _scalars(value: object) -> Iterator[Any]:
    return (part for part in _parts(value) if not isinstance(part, (dict, list)))
