"""Connections to Postgres."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import psycopg
import sqlalchemy as sa
import tenacity

from orchestrator.errors import BadInputError, UnavailableError
from orchestrator.text import dump_json

OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
# A primary that has become a standby, and a transaction that `brief` had ended.
_STALE_CONNECTION = ("25006", "25P03")
_DISK_FULL = "53100"
_SPARE_CONNECTIONS = 5

outlasting_outages = tenacity.retry(
    retry=tenacity.retry_if_exception_type(OUTAGES),
    wait=tenacity.wait_random_exponential(0.1, 2),
    stop=tenacity.stop_after_delay(60),
    reraise=True,
)
"""For a function that is safe to repeat, and too costly to give up on when Postgres restarts."""


def connect(url: str, *, pool_size: int = 5, pre_ping: bool = True, by_index: bool = False) -> sa.Engine:
    """`by_index` is for a process that repeats short statements on the queue."""
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgres", "postgresql"):
        raise BadInputError.at("must start with postgresql://", field="TRIALYARD_DATABASE_URL")
    # Without these a server that vanishes, rather than refuses, holds a thread for hours.
    patience = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 60_000}
    engine = sa.create_engine(
        parsed.set(drivername="postgresql+psycopg"),
        connect_args={name: value for name, value in patience.items() if name not in parsed.query},
        # An overflow connection is closed after one use, and opening it costs more than many statements.
        pool_size=pool_size + _SPARE_CONNECTIONS,
        max_overflow=0,
        pool_use_lifo=True,
        pool_pre_ping=pre_ping,
        json_serializer=dump_json,
        hide_parameters=True,
    )
    sa.event.listen(engine, "handle_error", _as_outage, retval=True)
    if by_index:
        sa.event.listen(engine, "connect", _prefer_indexes)
    return engine


def _prefer_indexes(driver: psycopg.Connection, _: object) -> None:
    """A plan is kept. One made while the queue was short would scan it for each call of a large job."""
    # Before Postgres 18, a scan that cannot be avoided then looks dear enough to compile.
    driver.execute("SET enable_seqscan = off; SET jit = off")
    driver.commit()


def driver_of(db: sa.Connection) -> psycopg.Connection:
    return cast(psycopg.Connection, db.connection.driver_connection)


def is_stale(error: BaseException) -> bool:
    return getattr(error, "sqlstate", None) in _STALE_CONNECTION


def _as_outage(context: sa.engine.ExceptionContext) -> Exception | None:
    if not is_stale(context.original_exception):
        return None
    context.is_disconnect = True
    return sa.exc.OperationalError(None, None, context.original_exception)


@contextmanager
def brief(engine: sa.Engine) -> Iterator[sa.Connection]:
    """A transaction that the server ends if this process freezes in it, since others wait on its locks."""
    with engine.begin() as db:
        db.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = '5s'"))
        yield db


@contextmanager
def statement(engine: sa.Engine) -> Iterator[sa.Connection]:
    """A connection on which each statement commits by itself, so no lock outlives a round trip."""
    with engine.connect() as db:
        # Setting this through SQLAlchemy takes as long as a short statement does.
        driver = driver_of(db)
        driver.autocommit = True
        try:
            yield db
        finally:
            try:
                driver.autocommit = False
            except psycopg.Error:
                db.invalidate()


@contextmanager
def snapshot(engine: sa.Engine) -> Iterator[sa.Connection]:
    """A connection whose reads all see one moment."""
    with engine.connect() as db:
        yield db.execution_options(isolation_level="REPEATABLE READ")


@contextmanager
def naming_outages() -> Iterator[None]:
    try:
        yield
    except OUTAGES as error:
        raise UnavailableError(describe_outage(error)) from None


def is_full_disk(error: Exception) -> bool:
    return getattr(getattr(error, "orig", error), "sqlstate", None) == _DISK_FULL


def describe_outage(error: Exception) -> str:
    if is_full_disk(error):
        return "the database's disk is full; free some space on it, or make it larger"
    cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
    return f"the database is unavailable: {cause}"
