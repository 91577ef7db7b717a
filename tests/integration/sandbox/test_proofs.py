"""Setups, the customer's tools and health checks, as a push carries them out."""

import uuid

import pytest

from orchestrator.grading.states import after
from orchestrator.testsets.cases import Case
from orchestrator.testsets.proofs import action_list_of
from tests import phones
from workers.interrupt import Interrupt
from workers.sandbox.backend import Bundle
from workers.sandbox.checking import check_environment


def check(backend, cases=(), **changed):
    files = {path: text.encode() for path, text in phones.files(**changed).items()}
    lists = [action_list_of(Case.model_validate(case)) for case in cases]
    return check_environment(backend, Bundle(uuid.uuid4().hex, files), lists, Interrupt(), action_seconds=3)


def test_a_proof_runs_from_its_own_setup_with_the_tools_of_both_parties(backend):
    wrong_party = phones.case("w", [phones.AIRPLANE], {"name": "toggle_airplane"})
    found = check(backend, [*phones.CASES, wrong_party])
    assert [tool.name for tool in found.customer_tools] == ["toggle_airplane", "toggle_wifi", "status_bar"]
    assert found.health_checks[1].model_dump() == {
        "name": "has_data",
        "description": "There is data left to use.",
    }
    *proofs, refused = found.end_states
    assert [(one.examination.failing_before, one.examination.failing_after) for one in proofs] == [
        (("has_signal",), ()),
        (("has_data",), ()),
        (("has_signal", "has_data"), ()),
        (("has_signal",), ("has_signal",)),
    ]
    assert after(phones.STATE, proofs[1].changes)["line"]["data_gb"] == 2
    assert proofs[0].examination.effects[0].result == '{"airplane": false, "wifi": true}'
    assert refused.broken == "action 1 (toggle_airplane) was refused: unknown tool toggle_airplane"


@pytest.mark.parametrize(
    ("changed", "start"),
    [
        ({"health_py": "def ok(state:"}, "health.py:1: SyntaxError"),
        ({"health_py": "x = 1"}, "health.py: defines no health checks"),
        ({"health_py": "def ok(state, line): pass"}, "health.py:1: ok: a health check takes `state`, and"),
        ({"tools_py": "import health"}, "tools.py:1: ModuleNotFoundError: health.py holds the answers"),
        ({"customer_tools_py": "def f(a): pass"}, "customer_tools.py:1: f: a tool's first parameter"),
        ({"customer_tools_json": "{}"}, "customer_tools.json: must hold a list"),
    ],
)
def test_a_problem_of_the_checks_or_the_customers_tools_has_its_place(new_backend, changed, start):
    [problem] = check(new_backend("bubblewrap"), **changed).problems
    assert str(problem).startswith(f"environment/{start}")


def test_a_check_that_cannot_decide_breaks_its_case_and_one_that_writes_leaves_no_trace(backend):
    health = 'def ok(state):\n    return eval(state.pop("code"))'
    codes = ("1 / 0", "None", "False")
    cases = [phones.case("c", [{"path": "/code", "value": code}], phones.TOGGLE) for code in codes]
    crashed, unsure, twice = check(backend, cases, health_py=health).end_states
    assert "ok raised at environment/health.py:2: ZeroDivisionError" in crashed.broken
    assert unsure.broken.endswith("ok must return True or False, and returned None")
    assert (twice.examination.failing_after, len(twice.changes)) == (("ok",), 1)


def test_a_setup_writes_rows_without_waking_triggers_or_foreign_keys(backend):
    sql = """
        PRAGMA foreign_keys = ON;
        CREATE TABLE lines (id PRIMARY KEY, gb INTEGER, key BLOB);
        CREATE TABLE calls (id PRIMARY KEY, line REFERENCES lines ON DELETE CASCADE);
        CREATE TABLE log (what);
        INSERT INTO lines VALUES (1, 5, x'00ff'), (2, 5, NULL);
        INSERT INTO calls VALUES (1, 1);
        CREATE TRIGGER noted AFTER INSERT ON lines BEGIN INSERT INTO log VALUES ('new'); END;
    """
    tools = """
def add(state):
    state.execute("INSERT INTO lines VALUES (3, 1, NULL)")
    tables = ("SELECT id, gb, typeof(key) FROM lines ORDER BY id", "SELECT * FROM calls", "SELECT * FROM log")
    return [state.execute(query).fetchall() for query in tables]
"""
    health = "def ok(state):\n    return not state.execute('SELECT 1 FROM lines WHERE gb = 0').fetchall()"
    setups = (
        [{"path": "/lines/1/gb", "value": 0}, {"path": "/lines/2", "remove": True}],
        [{"path": "/lines/1/gb", "value": "7"}],
    )
    cases = [phones.case("c", setup, {"name": "add"}) for setup in setups]
    found = check(backend, cases, state_json=None, state_sql=sql, tools_py=tools, health_py=health)
    written, altered = found.end_states
    assert written.examination.failing_before == ("ok",)
    assert written.examination.effects[0].result == '[[[1, 0, "blob"], [3, 1, "null"]], [[1, 1]], [["new"]]]'
    assert altered.broken.startswith("the setup could not finish: the database does not keep /lines/1/gb")
