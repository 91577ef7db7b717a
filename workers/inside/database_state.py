"""A state in SQLite, with each tool call as a transaction.

Tools written for production commit and close as they please, so a refusal is undone from a second copy.
"""

from __future__ import annotations

import sqlite3

from . import clock
from .databases import DatabaseError, as_json, changes_between, read_rows
from .edits import apply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .databases import Rows, Tables


class _Connection(sqlite3.Connection):
    def close(self) -> None:
        """The next tool needs it. As closing would, this drops what was not committed."""
        self.rollback()


class ScriptError(DatabaseError):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


class DatabaseState:
    def __init__(self, path: str | None, script: str | None, now: str | None) -> None:
        """From a database file or from SQL. Raises DatabaseError."""
        self.data = sqlite3.connect(":memory:", factory=_Connection, check_same_thread=False)
        self._saved = sqlite3.connect(":memory:")
        self._marked: object = None
        if now:
            clock.stop_in(self.data, now)
        try:
            if path:
                source = sqlite3.connect(f"file:{path}?immutable=1", uri=True)
                source.backup(self.data)
                source.close()
            if script:
                _run(self.data, script)
            self._save(read_rows(self.data))
        except sqlite3.Error as error:
            raise DatabaseError(str(error)) from None

    def tables(self) -> Tables:
        return {name: as_json(name, rows) for name, rows in self._rows.items()}

    def set_up(self, changes: list[dict[str, Any]]) -> None:
        """Raises ValueError."""
        from .database_edits import rewrite

        wanted = self.tables()
        apply(wanted, changes)
        rewrite(self.data, self._rows, wanted)
        self._save(read_rows(self.data))

    def finish_call(self) -> None:
        """Raises as a tool's own commit would, for a deferred constraint."""
        self.data.commit()

    def commit(self) -> list[dict[str, Any]]:
        """The writes since the last commit. Raises DatabaseError."""
        try:
            if self._mark() == self._marked:
                return []
            before, after = self._rows, read_rows(self.data)
            self._save(after)
        except sqlite3.Error as error:
            raise DatabaseError(str(error)) from None
        old = {name: as_json(name, rows) for name, rows in before.items() if after.get(name) != rows}
        new = {name: as_json(name, rows) for name, rows in after.items() if before.get(name) != rows}
        return changes_between(old, new)

    def roll_back(self) -> None:
        self.data.rollback()
        if self._mark() != self._marked:
            # The refusal's traceback may hold a cursor that is still reading, which would block the copy.
            for cursor in _cursors_of(self.data):
                cursor.close()
            self._saved.backup(self.data)
            self._marked = self._mark()

    def _save(self, rows: dict[str, Rows]) -> None:
        self.data.backup(self._saved)
        self._rows, self._marked = rows, self._mark()

    def _mark(self) -> tuple[int, object]:
        cursor = self.data.cursor()
        cursor.row_factory = None
        return self.data.total_changes, cursor.execute("PRAGMA main.schema_version").fetchall()


def _cursors_of(connection: sqlite3.Connection) -> list[sqlite3.Cursor]:
    import gc

    return [each for each in gc.get_referrers(connection) if isinstance(each, sqlite3.Cursor)]


def _run(connection: sqlite3.Connection, script: str) -> None:
    """A statement at a time, so that a fault has a line."""
    connection.isolation_level = None
    start = end = 0
    while end < len(script):
        end = script.find(";", end) + 1 or len(script)
        statement = script[start:end]
        try:
            if end == len(script) or sqlite3.complete_statement(statement):
                connection.execute(statement).fetchall()
                start = end
        except (sqlite3.Error, ValueError) as error:
            lines = enumerate(statement.split("\n"), start=script.count("\n", 0, start) + 1)
            first = next((at for at, text in lines if text.strip()[:2] not in ("", "--")), 1)
            raise ScriptError(str(error), first) from None
    connection.commit()
    connection.isolation_level = "DEFERRED"
