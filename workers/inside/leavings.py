"""The files that are a program's state: its database as it starts, and all of them as it leaves them."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from .database_state import DatabaseState
from .databases import read_tables
from .supervisor import NOW_VARIABLE
from .values import parse

_SQLITE = b"SQLite format 3\0"


def make_database(path: Path, script: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as file:
        DatabaseState(None, script, os.environ.get(NOW_VARIABLE)).data.backup(file)


def read_left(folder: Path, database: str | None, leaves: list[str]) -> dict[str, Any]:
    """Raises ValueError, which names the file."""
    name = database
    try:
        left: dict[str, Any] = {
            "tables": read_tables(str(folder / database)) if database else {},
            "files": {},
        }
        for name in leaves:
            if (folder / name).is_file():
                left["files"][name] = _read(folder / name)
    except (OSError, ValueError) as error:
        raise ValueError(f"{name}, which the program was to leave behind, cannot be read: {error}") from None
    return left


def _read(path: Path) -> Any:
    content = path.read_bytes()
    if content.startswith(_SQLITE):
        return read_tables(str(path))
    text = content.decode().removeprefix("\ufeff")
    return parse(text) if path.name.endswith(".json") else text
