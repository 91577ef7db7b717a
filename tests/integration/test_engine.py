import time

import pytest
import sqlalchemy as sa

from orchestrator.database.engine import OUTAGES, brief, connect, statement
from orchestrator.database.routine import Routine


@pytest.fixture
def engine(database_url):
    engine = connect(database_url, pre_ping=False)
    yield engine
    engine.dispose()


def test_a_process_that_freezes_in_a_brief_transaction_loses_its_locks(engine):
    lock = sa.text("SELECT pg_advisory_xact_lock(1)")

    def freeze():
        with brief(engine) as frozen, statement(engine) as other:
            frozen.execute(lock)
            other.execute(sa.text("SET lock_timeout = '60s'"))
            other.execute(lock)
            finished.append("the other")

    finished = []
    with pytest.raises(OUTAGES):
        freeze()
    assert finished == ["the other"]


def test_a_database_that_has_become_read_only_is_an_outage_and_the_next_connection_is_new(engine):
    with statement(engine) as db:
        db.execute(sa.text("SET default_transaction_read_only = on"))
        with pytest.raises(OUTAGES):
            db.execute(sa.text("CREATE TABLE t ()"))
    with statement(engine) as db:
        db.execute(sa.text("CREATE TABLE t ()"))


ADD = Routine("INSERT INTO t VALUES (:n) RETURNING n, '100%' AS share")


@pytest.fixture
def kept(engine):
    """What others can read of the table that ADD adds to."""
    with statement(engine) as db:
        db.execute(sa.text("CREATE TABLE t (n int UNIQUE)"))

    def read():
        with statement(engine) as db:
            return db.scalars(sa.text("SELECT n FROM t ORDER BY n")).all()

    return read


def test_a_routine_commits_alone_or_with_its_transaction(engine, kept):
    def add_twice():
        with brief(engine) as db:
            for _ in range(2):
                ADD.first(db, {"n": 2})

    with statement(engine) as db:
        row = ADD.first(db, {"n": 1})
        assert (row.n, row.share, kept()) == (1, "100%", [1])
    with pytest.raises(sa.exc.IntegrityError):
        add_twice()
    with brief(engine) as db:
        ADD.first(db, {"n": 3})
        assert kept() == [1]
    assert kept() == [1, 3]


@pytest.mark.parametrize(
    "trouble", ["SET default_transaction_read_only = on", "SET idle_session_timeout = 1"]
)
def test_a_routine_meets_a_useless_connection_as_one_outage(engine, kept, trouble):
    with statement(engine) as one, statement(engine) as other:
        for db in (one, other):
            db.execute(sa.text(trouble))
    if "idle" in trouble:
        time.sleep(0.5)
    with pytest.raises(OUTAGES), statement(engine) as db:
        ADD.first(db, {"n": 1})
    with statement(engine) as one, statement(engine) as other:
        ADD.first(one, {"n": 2})
        ADD.first(other, {"n": 3})
    assert kept() == [2, 3]
