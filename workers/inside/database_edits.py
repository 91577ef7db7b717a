"""Bringing a database's rows to what their JSON says, with no trigger or foreign key having a say."""

from __future__ import annotations

import re
import sqlite3

from .databases import DatabaseError, as_json, changes_between, quoted, read_rows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from .databases import Rows, Tables

_BLOB = re.compile(r"x'((?:[0-9a-f]{2})*)'")


def rewrite(connection: sqlite3.Connection, rows: dict[str, Rows], wanted: Tables) -> None:
    """`rows` is what it holds now. Raises DatabaseError."""
    if odd := sorted(rows.keys() ^ wanted.keys()):
        raise DatabaseError(f"only rows can be written, and this adds or removes the table {odd[0]}")
    cursor = connection.cursor()
    cursor.row_factory = None
    try:
        ((enforced,),) = cursor.execute("PRAGMA foreign_keys").fetchall()
        cursor.execute("PRAGMA foreign_keys = OFF")
        triggers = cursor.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
        for name, _ in triggers:
            cursor.execute(f"DROP TRIGGER {quoted(name)}")
        for name, table in rows.items():
            _rewrite_table(cursor, name, table, wanted[name])
        for _, definition in triggers:
            cursor.execute(definition)
        connection.commit()
        cursor.execute(f"PRAGMA foreign_keys = {enforced}")
        found = {name: as_json(name, table) for name, table in read_rows(connection).items()}
    except (sqlite3.Error, OverflowError) as error:
        raise DatabaseError(str(error)) from None
    for change in changes_between(found, wanted):
        # A column of reals keeps 1 as 1.0, which grades the same. True, kept as 1, would not.
        if wanted == found and not isinstance(change.get("value"), bool):
            continue
        raise DatabaseError(
            f"the database does not keep /{'/'.join(change['path'])} as it is given; a row needs every "
            "column, in its own type, and the rows of a table with no key go in sorted order"
        )


def _rewrite_table(cursor: sqlite3.Cursor, name: str, table: Rows, wanted: Any) -> None:
    columns, key, rows = table
    held = as_json(name, table)
    if held == wanted:
        return
    if type(held) is not type(wanted):
        raise DatabaseError(f"the rows of {name} are {'an object, by key' if key else 'a list'}")
    if not key:
        cursor.execute(f"DELETE FROM {quoted(name)}")
        _insert(cursor, name, wanted)
        return
    where = " AND ".join(f"{quoted(columns[at])} IS ?" for at in key)
    for label, row in zip(held, rows):  # noqa: B905 (3.9)
        if held[label] != wanted.get(label):
            cursor.execute(f"DELETE FROM {quoted(name)} WHERE {where}", [row[at] for at in key])
    _insert(cursor, name, (row for label, row in wanted.items() if row != held.get(label)))


def _insert(cursor: sqlite3.Cursor, name: str, rows: Iterable[Any]) -> None:
    about = cursor.execute(f"PRAGMA main.table_xinfo({quoted(name)})").fetchall()
    generated = {column for _, column, *_, hidden in about if hidden}
    for row in rows:
        if not isinstance(row, dict):
            raise DatabaseError(f"a row of {name} must be an object")
        given = {column: _stored(value) for column, value in row.items() if column not in generated}
        names, places = ", ".join(map(quoted, given)), ", ".join("?" * len(given))
        cursor.execute(f"INSERT INTO {quoted(name)} ({names}) VALUES ({places})", list(given.values()))


def _stored(value: Any) -> Any:
    blob = isinstance(value, str) and _BLOB.fullmatch(value)
    return bytes.fromhex(blob[1]) if blob else value
