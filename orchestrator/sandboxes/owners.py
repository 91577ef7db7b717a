"""Who a container belongs to: an installation, and one of its workers."""

from datetime import timedelta

import sqlalchemy as sa

from orchestrator.work.tables import processes


def installation(db: sa.Connection) -> str:
    """The same for all who use this database, whatever URL they reach it by, and after a failover."""
    query = """
        SELECT system_identifier || '-' || oid
        FROM pg_control_system(), pg_database WHERE datname = current_database()
    """
    return str(db.scalar(sa.text(query)))


def silences(db: sa.Connection) -> dict[str, timedelta]:
    """For each worker still remembered, how long ago it was last known to be alive. Negative if it is."""
    query = sa.select(processes.c.id, (sa.func.now() - processes.c.alive_until).label("silence"))
    return {row.id: row.silence for row in db.execute(query.where(processes.c.role == "worker"))}
