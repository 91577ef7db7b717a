import os
import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from orchestrator.database import migrate
from orchestrator.database.engine import connect
from orchestrator.database.schema import metadata
from orchestrator.errors import UnavailableError


@pytest.fixture
def engine(database_url):
    engine = connect(database_url)
    yield engine
    engine.dispose()


def test_the_migrations_make_the_tables_that_the_code_declares(database_url, engine):
    migrate.upgrade(database_url)
    with engine.connect() as db:
        context = MigrationContext.configure(db, opts={"compare_server_default": True})
        assert compare_metadata(context, metadata) == []


def test_a_process_refuses_a_schema_that_is_missing_or_newer(database_url, engine):
    with pytest.raises(UnavailableError, match="trialyard migrate"):
        migrate.require_current(engine)
    migrate.upgrade(database_url)
    migrate.require_current(engine)
    with engine.begin() as db:
        db.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UnavailableError, match="newer than this release"):
        migrate.require_current(engine)
    with pytest.raises(UnavailableError, match="newer than this release"):
        migrate.upgrade(database_url)


@pytest.mark.slow
@pytest.mark.parametrize("role", ["api", "worker", "scheduler"])
def test_no_role_starts_on_a_later_release_s_database(
    role, database_url, engine, redis_url, tmp_path, free_tcp_port
):
    migrate.upgrade(database_url)
    with engine.begin() as db:
        db.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    variables = os.environ | {"TRIALYARD_DATABASE_URL": database_url, "TRIALYARD_REDIS_URL": redis_url}
    command = [
        sys.executable,
        "-m",
        "trialyard",
        role,
        *([f"--port={free_tcp_port}"] if role == "api" else []),
    ]
    ended = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 4, ended.stderr
    assert "newer than this release" in ended.stderr
