"""Writing many rows at once."""

from collections.abc import Iterable, Sequence
from typing import cast

import psycopg
import sqlalchemy as sa
from psycopg import sql


def copy_rows(db: sa.Connection, table: sa.Table, rows: Iterable[Sequence[object]]) -> None:
    """COPY rows that hold every column of `table` in order, with JSON already as text."""
    columns = sql.SQL(", ").join(sql.Identifier(column.name) for column in table.c)
    command = sql.SQL("COPY {} ({}) FROM STDIN").format(sql.Identifier(table.name), columns)
    driver = cast(psycopg.Connection, db.connection.driver_connection)
    try:
        with driver.cursor() as cursor, cursor.copy(command) as copy:
            for row in rows:
                copy.write_row(row)
    except psycopg.OperationalError as error:
        # As for any other statement, so that a full disk or a lost server counts as an outage.
        raise sa.exc.OperationalError(None, None, error) from None
