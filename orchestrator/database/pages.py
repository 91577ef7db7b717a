"""Lists that are read a page at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import sqlalchemy as sa

from orchestrator.errors import BadInputError
from orchestrator.shapes import Page

T = TypeVar("T")


@dataclass(frozen=True)
class Window:
    cursor: str | None = None
    limit: int = 100


def read_page(
    db: sa.Connection,
    query: sa.Select[*tuple[Any, ...]],
    key: sa.ColumnElement[int],
    window: Window,
    view: Callable[[sa.Row[*tuple[Any, ...]]], T],
    *,
    newest_first: bool = False,
) -> Page[T]:
    if (cursor := window.cursor) is not None:
        if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
            raise BadInputError.at("is not a cursor that this list gave", field="cursor")
        after = sa.literal(int(cursor), sa.BigInteger)
        query = query.where(key < after if newest_first else key > after)
    query = query.add_columns(key.label("page_key")).order_by(key.desc() if newest_first else key)
    rows = db.execute(query.limit(window.limit + 1)).all()
    shown = rows[: window.limit]
    more = len(rows) > window.limit
    return Page(items=[view(row) for row in shown], next_cursor=str(shown[-1].page_key) if more else None)
