"""Statements that run for every call or trial. Through SQLAlchemy, they cost a worker twice as much."""

from collections.abc import Mapping
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.rows import namedtuple_row

from orchestrator.database.engine import driver_of, is_stale

_DIALECT = sa.create_engine("postgresql+psycopg://").dialect


class Routine:
    def __init__(self, sql: str) -> None:
        """With parameters as in `sqlalchemy.text`."""
        self._sql = str(sa.text(sql).compile(dialect=_DIALECT)).encode()

    def first(self, db: sa.Connection, values: Mapping[str, object]) -> Any:
        """The first row, or None. `db` is from `statement` or in a transaction; errors are SQLAlchemy's."""
        driver, cursors = driver_of(db), db.info
        try:
            # A cursor that repeats its statement keeps what it has learnt of the types.
            if self not in cursors:
                cursors[self] = driver.cursor(row_factory=namedtuple_row)
            return cursors[self].execute(self._sql, values, prepare=True).fetchone()
        except psycopg.Error as error:
            if driver.closed or is_stale(error):
                db.invalidate(error)
                db.engine.dispose()
                raise sa.exc.OperationalError(None, None, error) from error
            raise sa.exc.DBAPIError.instance(None, None, error, psycopg.Error) from error
