import json
import threading

import pytest

from orchestrator.testsets.cases import Action
from orchestrator.testsets.environment import ActionList, Change, EndState
from tests.integration.sandbox.poking import environment
from workers.interrupt import Interrupt, InterruptedWorkError
from workers.sandbox.backend import Bundle
from workers.sandbox.checking import check_environment

ONE_TOOL = "def find(state, name, limit=1): pass"
SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


def check(backend, bundle, *lists, **timeouts):
    actions = [[Action(name=name, arguments=arguments) for name, arguments in each] for each in lists]
    return check_environment(
        backend, bundle, [ActionList(actions=each) for each in actions], Interrupt(), **timeouts
    )


def listing(*tools):
    return environment(ONE_TOOL, tools_json=json.dumps(tools))


def with_name(schema):
    return listing({"name": "find", "parameters": SCHEMA | {"properties": {"name": schema}}})


PROBLEMS = [
    (environment("x = 1\ndef f(state:\n"), "tools.py:2: SyntaxError"),
    (environment("x = 1\nimport pydantic"), "tools.py:2: ModuleNotFoundError: No module named 'pydantic'"),
    (environment("import rates", rates_py="\n\n1 / 0"), "rates.py:3: ZeroDivisionError"),
    (environment("import sys\nsys.exit(0)"), "tools.py:2: SystemExit"),
    (environment("import os\nos._exit(0)"), "tools.py: while it was loaded, the uploaded code exited"),
    (environment("bytearray(2 << 30)"), "tools.py: while it was loaded, the sandbox needed more than"),
    (Bundle("no tools", {"environment/policy.md": b""}), "tools.py: is missing"),
    (environment("from json import dumps\ndef _own(state): pass"), "tools.py: defines no tools"),
    (environment("x = 1\ndef f(order: str): pass"), "tools.py:2: f: a tool's first parameter must be"),
    (environment("async def f(state): pass"), "tools.py:1: f: a tool must be a plain function"),
    (environment("def f(state, a, /): pass"), "tools.py:1: f.a: is positional-only"),
    (environment("def f(state, a: set[int]): pass"), "tools.py:1: f.a: set[int] has no JSON schema"),
    (environment("def f(state, a: 'Gone'): pass"), "tools.py:1: f.a: its annotation cannot be evaluated"),
    (environment("def café(state): pass"), "tools.py:1: café: providers accept only"),
    (environment(ONE_TOOL, state_json='{\n"a": }'), "state.json:2: is not JSON"),
    (environment(ONE_TOOL, state_json='{"a": [NaN]}'), "state.json: is not JSON: it has the number nan at"),
    (environment(ONE_TOOL, []), "state.json: must hold a JSON object"),
    (environment(ONE_TOOL, tools_json="[\n,]"), "tools.json:2: is not JSON"),
    (environment(ONE_TOOL, tools_json="{}"), "tools.json: must hold a list"),
    (listing(7), "tools.json: 0: a tool must be an object with a name"),
    (listing(), "tools.py:1: find: is not in tools.json"),
    (listing({"name": "find", "parameters": SCHEMA}, {"name": "lose"}), "tools.json: lose: tools.py defines"),
    (listing(*[{"name": "find", "parameters": SCHEMA}] * 2), "tools.json: find: is listed more than once"),
    (listing({"name": "find"}), "tools.json: find.name: must be a required property"),
    (
        listing({"name": "find", "parameters": SCHEMA | {"properties": {"name": {}, "age": {}}}}),
        "tools.json: find.age: the function takes no such argument",
    ),
    (with_name({"type": "text"}), "tools.json: find.properties.name.type: is not valid JSON Schema"),
    (with_name({"$ref": "#/$defs/gone"}), "tools.json: find: its schema has a bad $ref"),
]


@pytest.mark.parametrize(("bundle", "start"), PROBLEMS, ids=[start for _, start in PROBLEMS])
def test_a_problem_is_reported_by_file_and_line(backend, bundle, start):
    result = check(backend, bundle, [("find", {})])
    [problem] = result.problems
    assert str(problem).startswith(f"environment/{start}")
    assert (result.tools, result.end_states) == ((), ())


def test_an_import_that_hangs_is_a_problem(backend):
    [problem] = check(backend, environment("import time; time.sleep(30)"), import_seconds=0.3).problems
    assert str(problem) == "environment/tools.py: importing it did not finish in 0.3 s"


@pytest.mark.parametrize(
    "entry",
    [
        {"type": "function", "function": {"name": "find", "description": "Finds", "parameters": SCHEMA}},
        {"name": "find", "description": "Finds", "input_schema": SCHEMA},
    ],
)
def test_tools_json_gives_the_schemas_in_either_providers_form(backend, entry):
    [tool] = check(backend, listing(entry)).tools
    assert (tool.name, tool.description, tool.parameters) == ("find", "Finds", SCHEMA)


def test_the_tools_are_the_public_functions_that_tools_py_defines(tight_backend):
    source = """
        from __future__ import annotations
        import functools
        from typing import NotRequired, TypedDict
        from rates import imported

        class Leg(TypedDict):
            number: str
            seat: NotRequired[int]

        def _logged(function):
            return functools.wraps(function)(lambda *args, **named: function(*args, **named))

        @_logged
        def book(state: NotImported, legs: list[Leg], bags: int = 0) -> NotImported:
            '''Book a trip.

            Args:
                bags: How many.
            '''

        def ask(state): pass
    """
    book, ask = check(tight_backend, environment(source, rates_py="def imported(state): pass")).tools
    leg = {"number": {"type": "string"}, "seat": {"type": "integer"}}
    assert (book.name, book.description, ask.name) == ("book", "Book a trip.", "ask")
    assert book.parameters == {
        "type": "object",
        "properties": {
            "legs": {"type": "array", "items": {"type": "object", "properties": leg, "required": ["number"]}},
            "bags": {"type": "integer", "default": 0, "description": "How many."},
        },
        "required": ["legs"],
    }


COUNTER = environment(
    """
    import os, time
    calls = []

    def count(state):
        calls.append(1)
        state["count"] += len(calls) + len(os.listdir("/tmp"))

    def do(state, code: str):
        exec(code)
    """,
    {"count": 0},
)
COUNT = ("count", {})
COUNTED_ONCE = EndState(changes=(Change(path=("count",), value=1),), changed_by=("count",))


def test_each_list_starts_from_a_fresh_state_fresh_globals_and_no_files(backend):
    litter = [("do", {"code": "open('litter', 'w').close()"})]
    lists = [[COUNT], [], [COUNT, ("do", {"code": ""}), COUNT], litter, *[[COUNT]] * 50]
    first, empty, twice, littered, *rest = check(backend, COUNTER, *lists).end_states
    assert [first, *rest] == [COUNTED_ONCE] * 51
    assert empty == littered == EndState()
    assert (twice.changed_by, twice.changes[-1].value) == (("count", "count"), 3)


def test_a_bad_action_breaks_its_own_list_and_the_rest_go_on(tight_backend):
    causes = {
        "(do) was refused: no seats": ("do", {"code": "raise ValueError('no seats')"}),
        "(gone) was refused: unknown tool": ("gone", {}),
        "(do) was refused: code must be of type string": ("do", {"code": 1}),
        "(do) did not finish in 1 s": ("do", {"code": "time.sleep(30)"}),
        "(do) could not finish: the sandbox needed more than its 192": ("do", {"code": "bytearray(1 << 30)"}),
        "(do) could not finish: the uploaded code exited": ("do", {"code": "os._exit(0)"}),
        "(do) could not finish: the tool do left what is not JSON": ("do", {"code": "state['a'] = {1}"}),
    }
    lists = [each for action in causes.values() for each in ([COUNT, action, COUNT], [COUNT])]
    end_states = check(tight_backend, COUNTER, *lists, action_seconds=1).end_states
    assert end_states[1::2] == (COUNTED_ONCE,) * len(causes)
    for end_state, cause in zip(end_states[::2], causes, strict=True):
        assert end_state.broken.startswith(f"action 2 {cause}")
        assert end_state.changes == ()


def test_a_list_is_not_blamed_for_the_output_of_those_before_it(tight_backend):
    noisy = [("do", {"code": "print('x' * 1_500_000)"}), COUNT]
    assert check(tight_backend, COUNTER, *[noisy] * 6).end_states == (COUNTED_ONCE,) * 6


def test_an_interrupt_stops_a_check_that_is_waiting(backend):
    interrupt = Interrupt()
    threading.Timer(0.3, interrupt.set).start()
    with pytest.raises(InterruptedWorkError):
        check_environment(backend, environment("import time; time.sleep(30)"), [], interrupt)


def test_a_database_and_a_stopped_clock_work_on_every_back_end(backend):
    files = {
        ".now": b"2026-05-15T22:00:00-05:00",
        "environment/state.sql": b"CREATE TABLE days (day PRIMARY KEY, at DEFAULT CURRENT_TIME)",
        "environment/tools.py": b"from datetime import date\n"
        b"def note(state):\n    state.execute('INSERT INTO days (day) VALUES (?)', [str(date.today())])",
    }
    found = check_environment(
        backend, Bundle("days", files), [ActionList(actions=[Action(name="note")])], Interrupt()
    )
    (change,) = found.end_states[0].changes
    assert found.start == {"days": {}}
    assert (change.path, change.value["at"]) == (("days", "2026-05-15"), "03:00:00")
