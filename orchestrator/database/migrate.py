"""Bringing a database to this release's schema, and refusing to run on any other."""

from pathlib import Path

import sqlalchemy as sa

from orchestrator.database.engine import connect, naming_outages
from orchestrator.errors import UnavailableError

_SCRIPTS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x7472_7964


def revisions() -> list[str]:
    """Oldest first. Read from the file names, which spares every process the import of Alembic."""
    return sorted(path.name[1:5] for path in (_SCRIPTS / "versions").glob("r[0-9][0-9][0-9][0-9]_*.py"))


def upgrade(database_url: str, revision: str = "head") -> None:
    engine = connect(database_url)
    try:
        with naming_outages(), engine.begin() as db:
            db.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if _current(db) != revisions()[-1]:
                _run_alembic(db, revision)
    finally:
        engine.dispose()


def require_current(engine: sa.Engine) -> None:
    with naming_outages(), engine.connect() as db:
        if _current(db) != revisions()[-1]:
            raise UnavailableError("the database's schema is missing or out of date; run `trialyard migrate`")


def _current(db: sa.Connection) -> str | None:
    if db.scalar(sa.text("SELECT to_regclass('alembic_version')")) is None:
        return None
    current: str | None = db.scalar(sa.text("SELECT version_num FROM alembic_version"))
    if current is not None and current not in revisions():
        raise UnavailableError(
            f"the database's schema ({current}) is newer than this release knows ({revisions()[-1]}); "
            "upgrade Trialyard"
        )
    return current


def _run_alembic(db: sa.Connection, revision: str) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    command.upgrade(config, revision)
