"""Tells a tool's refusal of a call from a bug in the tool's own code.

What a tool raises on purpose is a refusal. What Python raises for it is one only if the caller can have
brought it about, as a made-up id does in `state["orders"][order_id]`, or a call that comes too early.
"""

from __future__ import annotations

import ast
import dis
import json
import re
from collections.abc import Iterator
from pathlib import Path
from types import FrameType, TracebackType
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
        if "NoneType" in message and (call.arguments or _may_be_too_early(place, state)):
            return False
        wanted = message.rpartition("has no attribute ")[2].split("'")[1:2]
        exists = isinstance(error, TypeError) or any(hasattr(t, n) for t in _JSON_TYPES for n in wanted)
        return not (exists and call.is_loosely_typed)
    if not isinstance(error, _CAUSED_BY_VALUES):
        return False
    # The message is that of a column that a row of SQLite's does not have.
    return message == "No item with that key" or not (call.arguments or _may_be_too_early(place, state))


def _may_be_too_early(place: TracebackType, state: object) -> bool:
    """Whether the tool reads a part of the state that is still empty, or that another tool sets."""
    if not isinstance(state, (dict, list)):
        return True  # Any query may find no row yet.
    keys, tree = _texts_in_use(place), _source(place)
    records = (part for part in _parts(state) if isinstance(part, dict))
    is_empty = any(key in keys and not value for record in records for key, value in dict.items(record))
    return is_empty or any(_is_set_elsewhere(key, tree, keys) for key in keys)


def _texts_in_use(place: TracebackType) -> set[str]:
    """Those that the function names, and the functions of its file that called it."""
    texts: set[str] = set()
    frame: FrameType | None = place.tb_frame
    while frame and frame.f_code.co_filename == place.tb_frame.f_code.co_filename:
        code = frame.f_code
        written = [*code.co_consts, *(frame.f_globals.get(name) for name in code.co_names)]
        texts.update(each for each in written if type(each) is str)
        frame = frame.f_back
    return texts


def _source(place: TracebackType) -> ast.AST:
    return ast.parse(Path(place.tb_frame.f_code.co_filename).read_bytes())


def _is_wrong_key(key: object, place: TracebackType, call: Call, state: object) -> bool:
    code = place.tb_frame.f_code
    written = [*code.co_consts, *(place.tb_frame.f_globals.get(name) for name in code.co_names)]
    tree, in_use = _source(place), _texts_in_use(place)
    if not (isinstance(key, str) and key and any(type(each) is str and each == key for each in written)):
        if call.mentions(key):
            return False
        if holders := _holders_of_dangling(key, state):
            # A placeholder such as "guest" leads nowhere until another tool replaces it.
            return not any(_is_set_elsewhere(holder, tree, in_use) for holder in holders & in_use)
        is_spelt_out = any(_is_text(node, key) for node in ast.walk(tree)) or f"{{{key}}}" in "".join(in_use)
        return not call.arguments and bool(key) and (is_spelt_out or not _may_be_too_early(place, state))
    if key in call.arguments.values() or _is_set_elsewhere(key, tree, in_use):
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


def _is_text(node: ast.AST | None, text: object) -> bool:
    return isinstance(node, ast.Constant) and isinstance(text, str) and node.value == text


def _is_set_elsewhere(key: str, tree: ast.AST, in_use: set[str]) -> bool:
    """Whether some function makes this key, so that the caller may merely have skipped that call."""
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        nodes, lookups = list(ast.walk(function)), _lookups(key, function)
        assigned = [target for node in nodes if isinstance(node, ast.Assign) for target in node.targets]
        merged = (given for node in nodes for given in _merged(node, in_use))
        makes = lookups or any(_has_key(given, key) for given in merged)
        if makes and all(node in assigned for node in lookups):
            return True
        for node in nodes:
            sets = isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "setdefault"
            if sets and any(_is_text(first, key) for first in getattr(node, "args", ())[:1]):
                return True
    return False


def _merged(node: ast.AST, in_use: set[str]) -> list[ast.AST]:
    """What this statement adds to a record, or puts whole under a key that the failing tool uses."""
    if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "update":
        return [node, *node.args]
    if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.BitOr):
        return [node.value]
    if isinstance(node, ast.Assign):
        keys = (target.slice for target in node.targets if isinstance(target, ast.Subscript))
        if any(_is_text(key, text) for key in keys for text in in_use):
            return list(ast.walk(node.value))
    return []


def _has_key(node: ast.AST, key: str) -> bool:
    if isinstance(node, ast.Dict):
        return any(_is_text(each, key) for each in node.keys)
    return isinstance(node, ast.Call) and any(each.arg == key for each in node.keywords)


def _is_optional(key: str, state: object) -> bool:
    """Whether some records have this key and others of their kind do not, so that the choice matters."""
    for table in _members(state):
        level = _members(table)
        while level:
            if len({key in record for record in level if isinstance(record, dict)}) > 1:
                return True
            level = [member for each in level for member in _members(each)]
    return False


def _holders_of_dangling(key: object, state: object) -> set[str]:
    """The fields in which the state refers to this record, if it has the record nowhere."""
    records = [part for part in _parts(state) if isinstance(part, dict)]
    if not (isinstance(key, str) and key) or any(key in record for record in records):
        return set()
    fields = (field for record in records for field in dict.items(record))
    return {name for name, value in fields if not isinstance(value, dict) and key in _scalars(value)}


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
