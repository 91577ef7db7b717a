import sqlite3
from contextlib import closing

import pytest

from orchestrator.grading.states import after
from orchestrator.testsets.environment import Change
from workers.inside.database_state import DatabaseState, ScriptError
from workers.inside.databases import DatabaseError, changes_between, read_tables

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

SHOP = '''
PRAGMA foreign_keys = ON;
CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, note TEXT);
CREATE TABLE "order ""lines""" (n, of REFERENCES orders ON DELETE CASCADE, raw, PRIMARY KEY (of, n));
CREATE TABLE log (said);
CREATE VIRTUAL TABLE search USING fts5(body);
CREATE TRIGGER noted AFTER UPDATE ON orders BEGIN INSERT INTO log VALUES (new.note); END;
INSERT INTO orders VALUES (1, 'a; b'), (2, NULL);
INSERT INTO "order ""lines""" VALUES ('x,y', 1, x'00ff'), (2, 2, 9e999)
'''
START = {
    "log": [],
    'order "lines"': {
        "1,x\\,y": {"n": "x,y", "of": 1, "raw": "x'00ff'"},
        "2,2": {"n": 2, "of": 2, "raw": "inf"},
    },
    "orders": {"1": {"id": 1, "note": "a; b"}, "2": {"id": 2, "note": None}},
    "search": [],
}


def test_a_file_and_its_sql_give_the_same_tables_by_key(tmp_path):
    path = str(tmp_path / "shop.sqlite")
    with closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA page_size = 1024; PRAGMA journal_mode = WAL;" + SHOP)
    assert read_tables(path) == START
    assert DatabaseState(None, SHOP, None).tables() == START
    copy = DatabaseState(path, None, None)
    copy.data.executescript("DELETE FROM orders")
    copy.roll_back()
    assert copy.data.execute("SELECT count(*) FROM orders").fetchone() == (2,)
    assert changes_between(START, read_tables(path)) == []


@pytest.mark.parametrize(
    "script",
    [
        "UPDATE orders SET note = 'new'",
        "DELETE FROM orders WHERE id = 1",
        "DELETE FROM orders",
        "INSERT INTO orders (note) VALUES ('c'); INSERT INTO search VALUES ('c')",
        "DROP TABLE log",
        "ALTER TABLE orders ADD COLUMN paid DEFAULT 0",
    ],
)
def test_a_call_is_undone_whole_or_reported_whole(script):
    state = DatabaseState(None, SHOP, None)
    state.data.row_factory = sqlite3.Row
    state.data.executescript(script)
    unfinished = state.data.execute("SELECT * FROM sqlite_master")
    unfinished.fetchone()
    state.roll_back()
    state.data.executescript("INSERT INTO log VALUES (1); DELETE FROM log")
    assert state.commit() == []

    state.data.executescript(script)
    state.data.close()
    changes = [Change.model_validate(change) for change in state.commit()]
    assert after(START, changes) == DatabaseState(None, f"{SHOP};{script}", None).tables() != START


def test_sql_reads_the_stated_time():
    script = """CREATE TABLE t (id PRIMARY KEY, at DEFAULT CURRENT_TIMESTAMP);
    INSERT INTO t (id) VALUES (date('now', '+1 day')), (strftime('%H')), (date('2020-01-31', '+1 day'));"""
    rows = DatabaseState(None, script, "2026-05-15T15:00:00-05:00").tables()["t"]
    assert {key: row["at"] for key, row in rows.items()} == dict.fromkeys(
        ["2026-05-16", "20", "2020-02-01"], "2026-05-15 20:00:00"
    )


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_bad_sql_is_blamed_by_line(end):
    with pytest.raises(ScriptError, match="no such table: missing") as raised:
        DatabaseState(None, end.join(["CREATE TABLE t (a);", "", "-- rows", "DELETE FROM missing;"]), None)
    assert raised.value.line == 4


def test_what_is_no_database_or_has_rows_with_one_key_is_refused(tmp_path):
    (tmp_path / "text").write_text("not a database, though long enough to have a header" * 4)
    for name, said in (("text", "not a database"), ("absent", "no such file")):
        with pytest.raises(DatabaseError, match=said):
            read_tables(str(tmp_path / name))
    with pytest.raises(DatabaseError, match="two rows of t"):
        DatabaseState(None, "CREATE TABLE t (a PRIMARY KEY); INSERT INTO t VALUES (1), ('1')", None).tables()
