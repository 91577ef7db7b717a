"""In a rolling upgrade, the processes of one release run for a while on the tables of the next."""

import psycopg

from orchestrator.database import migrate

COLUMNS = """
    SELECT table_name, column_name, data_type,
           is_nullable = 'NO' AND column_default IS NULL AND is_identity = 'NO' AND is_generated = 'NEVER'
    FROM information_schema.columns WHERE table_schema = 'public'
"""


def test_no_migration_takes_a_column_away_or_demands_a_new_one(database_url):
    before = {}
    for revision in migrate.revisions():
        migrate.upgrade(database_url, revision)
        with psycopg.connect(database_url) as db:
            after = {(table, name, kind): demanded for table, name, kind, demanded in db.execute(COLUMNS)}
        tables = {table for table, *_ in before}
        assert not before.keys() - after.keys(), revision
        newly_demanded = [column for column, demanded in after.items() if demanded and not before.get(column)]
        assert not [column for column in newly_demanded if column[0] in tables], revision
        before = after
