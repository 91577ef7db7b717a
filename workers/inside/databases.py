"""A SQLite database as JSON: an object of tables, each with its rows by primary key.

A key of several columns is their values with commas between. A table with no key is a sorted list of rows.

ValueError
    DatabaseError    the file is no database, or its rows cannot be told apart
"""

from __future__ import annotations

import os
import sqlite3

from .state import compare

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Tables = dict[str, Any]
    Rows = tuple[list[str], list[int], list[tuple[Any, ...]]]
    """A table's columns, the positions of its key among them, and its rows."""

_SHADOWS = (
    "config",
    "content",
    "data",
    "docsize",
    "idx",
    "node",
    "parent",
    "rowid",
    "segdir",
    "segments",
    "stat",
)
"""The endings of the tables in which SQLite keeps a virtual table's index."""
_HIDDEN = 1


class DatabaseError(ValueError):
    pass


def read_tables(path: str) -> Tables:
    """The tables of a file that may be written to, as SQLite recovers whatever journal lies beside it."""
    if not os.access(path, os.F_OK):
        raise DatabaseError("there is no such file")
    try:
        connection = sqlite3.connect(path)
        try:
            return {name: as_json(name, rows) for name, rows in read_rows(connection).items()}
        finally:
            connection.close()
    except sqlite3.Error as error:
        raise DatabaseError(str(error)) from None


def changes_between(old: Tables, new: Tables) -> list[dict[str, Any]]:
    """In the form of a tool call's changes."""
    changes: list[dict[str, Any]] = []
    compare(old, new, (), changes)
    return changes


def read_rows(connection: sqlite3.Connection) -> dict[str, Rows]:
    theirs, connection.text_factory = connection.text_factory, str
    cursor = connection.cursor()
    cursor.row_factory = None
    try:
        return {name: _rows(cursor, name) for name in _names(cursor)}
    finally:
        cursor.close()
        connection.text_factory = theirs


def as_json(name: str, table: Rows) -> Any:
    columns, key, rows = table
    if not key:
        return [dict(zip(columns, map(_value, row))) for row in sorted(rows, key=repr)]  # noqa: B905 (3.9)
    keyed = {_key([row[at] for at in key]): dict(zip(columns, map(_value, row))) for row in rows}  # noqa: B905
    if len(keyed) < len(rows):
        raise DatabaseError(f"two rows of {name} have the same primary key, such as NULL, or 1 and '1'")
    return keyed


def _names(cursor: sqlite3.Cursor) -> list[str]:
    listed = cursor.execute("SELECT name, rootpage FROM main.sqlite_master WHERE type = 'table'").fetchall()
    shadows = {f"{name}_{ending}" for name, page in listed if not page for ending in _SHADOWS}
    return sorted(name for name, _ in listed if not name.startswith("sqlite_") and name not in shadows)


def _rows(cursor: sqlite3.Cursor, name: str) -> Rows:
    about = cursor.execute(f"PRAGMA main.table_xinfo({quoted(name)})").fetchall()
    ranks = {column: rank for _, column, _, _, _, rank, hidden in about if hidden != _HIDDEN}
    columns = list(ranks)
    key = [columns.index(column) for column in sorted(columns, key=ranks.__getitem__) if ranks[column]]
    query = f"SELECT {', '.join(map(quoted, columns))} FROM main.{quoted(name)}"
    return columns, key, cursor.execute(query).fetchall()


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _key(values: list[Any]) -> str:
    texts = [value.hex() if isinstance(value, bytes) else str(value) for value in values]
    if len(texts) == 1:
        return texts[0]
    return ",".join(text.replace("\\", "\\\\").replace(",", "\\,") for text in texts)


def _value(value: Any) -> Any:
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    return str(value) if isinstance(value, float) and value - value != 0 else value
