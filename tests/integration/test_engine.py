import pytest
import sqlalchemy as sa

from orchestrator.database.engine import OUTAGES, brief, connect, statement


@pytest.fixture
def engine(database_url):
    engine = connect(database_url)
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
