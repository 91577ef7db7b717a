"""A state in SQLite, and a stated time."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.model_server import Say
from tests.service import jsonl, ok

SQL = """
CREATE TABLE orders (id TEXT PRIMARY KEY, status TEXT, updated_at TEXT, token);
INSERT INTO orders VALUES ('W1', 'pending', NULL, 0), ('W2', 'pending', NULL, 0), ('W3', 'sent', NULL, 0);
"""
TOOLS = """
import logging, pickle
from datetime import date, datetime

def cancel(state, order: str):
    columns = "status = 'cancelled', updated_at = datetime('now'), token = random()"
    state.execute(f"UPDATE orders SET {columns} WHERE id = ?", [order])
    if order == "W3":
        state.commit()
        raise ValueError("it has been sent")
    logging.Formatter("%(asctime)s").format(logging.makeLogRecord({}))
    (stamp,) = state.execute("SELECT updated_at FROM orders WHERE id = ?", [order]).fetchone()
    return [str(pickle.loads(pickle.dumps(datetime.now()))), str(date.today()), stamp]
"""
MANIFEST = "now: 2026-05-15T22:00:00-05:00\ngrading: {ignore: [/orders/*/token, /orders/*/updatd_at]}"
CANCEL = {"actions": [{"name": "cancel", "arguments": {"order": "W1"}}]}
FILES = {
    "cases.jsonl": jsonl({"id": order, "input": order, "expected": CANCEL} for order in ("W1", "W2")),
    "environment/tools.py": TOOLS,
    "test-set.yaml": MANIFEST,
}


def cancelling(seen):
    if seen.messages[-1]["role"] == "tool":
        return "Done."
    return Say(tool_calls=[("cancel", {"order": order}) for order in ("W3", seen.messages[-1]["content"])])


@pytest.mark.parametrize("name", ["state.sql", "state.sqlite"])
def test_an_agent_is_graded_by_table_and_key_at_the_stated_time(service, model, tmp_path, name):
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as db:
        db.executescript(SQL)
    (tmp_path / "state.sql").write_text(SQL)
    files = FILES | {f"environment/{name}": (tmp_path / name).read_bytes()}
    for _ in ("stored", "known"):
        (notice,) = ok(service.upload(name, files))["notices"]
        assert "did you mean 'updated_at'" in notice["message"]
    model.handler = cancelling
    trials = service.details(service.run(name, trials=2)["job_id"])
    assert sorted((trial["case_id"], trial["status"]) for trial in trials) == [
        *[("W1", "passed")] * 2,
        *[("W2", "failed")] * 2,
    ]
    wrong = next(trial for trial in trials if trial["status"] == "failed")
    assert "/orders/W2/status" in [each["path"] for each in wrong["grades"][0]["differences"]]
    system, *_, result = model.requests[-1].messages
    assert system["content"] == "The current time is 2026-05-15T22:00:00-05:00."
    assert json.loads(result["content"]) == ["2026-05-15 22:00:00", "2026-05-15", "2026-05-16 03:00:00"]


def test_the_stated_time_is_part_of_a_cases_input(service):
    for year in ("2026", "2027"):
        service.push(
            "stated-time", FILES | {"environment/state.sql": SQL, "test-set.yaml": f"now: {year}-01-01"}
        )
    query = "SELECT DISTINCT input_hash FROM cases JOIN versions v ON v.id = version_id WHERE v.name = %s"
    assert len(service.sql(query, "stated-time")) == 4


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"environment/state.sql": SQL + "INSERT INTO nowhere VALUES (1);"}, "state.sql:4: no such table"),
        ({"environment/state.sql": SQL + "UPDATE orders SET token = date();"}, "state `now` in"),
        ({"environment/state.sqlite": SQL * 5}, "state.sqlite: file is not a database"),
        ({"environment/state.sqlite": ""}, "state.sqlite: has no tables"),
        ({"environment/state.sql": SQL, "environment/state.json": "{}"}, "has one state"),
        ({"test-set.yaml": "now: tomorrow"}, "test-set.yaml:1: now: must be a time"),
    ],
)
def test_a_state_that_cannot_serve_is_refused_with_its_place(service, files, said):
    refused = service.upload("refused", FILES | {"test-set.yaml": ""} | files)
    assert refused.status_code == 422
    assert said in refused.json()["detail"]
