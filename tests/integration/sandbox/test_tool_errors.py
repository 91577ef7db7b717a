"""Which of a tool's exceptions are the caller's doing, and which names its arguments may have."""

import json

import pytest

from orchestrator.testsets.cases import Action
from orchestrator.testsets.environment import ActionList
from tests.integration.sandbox.poking import environment
from workers.interrupt import Interrupt
from workers.sandbox.backend import Bundle
from workers.sandbox.checking import check_environment

LIBRARY = {
    "books": {
        "b1": {"title": "Emma", "shelf": "s1", "due": "May", "notes": []},
        "b2": {"title": "Kim", "shelf": "s9", "notes": []},
    },
    "shelves": {"s1": {"floor": 2}},
}
SQL = b"CREATE TABLE books (id TEXT PRIMARY KEY, title TEXT); INSERT INTO books VALUES ('b1', 'Emma');"
BOOK = "state['books'][book]"
BUGS = [
    ("book: str", "state['bokos'][book]", {"book": "b1"}),
    ("book: str", "state['title']", {"book": "b1"}),
    ("book: str", "state[TABLE][book]", {"book": "b1"}),
    ("book: str", f"{BOOK}['titel']", {"book": "b1"}),
    ("book: str", f"{BOOK}['floor']", {"book": "b1"}),
    ("book: str", f"{BOOK}['loans'] += 1", {"book": "b1"}),
    ("book: str", "[each['titel'] for each in state['books'].values()]", {"book": "b1"}),
    ("book: str", f"state['shelves'][{BOOK}['shelf']]", {"book": "b2"}),
    ("book: str", f"{BOOK}['notes'].apend(1)", {"book": "b1"}),
    ("book: str", f"{BOOK}['title'] + 1", {"book": "b1"}),
    ("book: str", "open('titles.txt')", {"book": "b1"}),
    ("card: dict", "state['bokos']", {"card": {"name": "A"}}),
    ("", "list(state['books'])[2]", {}),
    ("", "raise NotImplementedError", {}),
]
REFUSALS = [
    ("book: str", BOOK, {"book": "b7"}),
    ("book: str", BOOK, {"book": "books"}),
    ("book: str", BOOK, {"book": "Emma"}),
    ("book: str", "state['books'][book.strip().lower()]", {"book": " B7"}),
    ("number: int", "state['books'][f'b{number + 1}']", {"number": 6}),
    ("book: str", "state['books'].get(book)['title']", {"book": "b7"}),
    ("book: str", "state['books'].get(book).get('title')", {"book": "b7"}),
    ("book: str", "[key for key in state['books'] if key == book][0]", {"book": "b7"}),
    ("book: str", "next(key for key in state['books'] if key == book)", {"book": "b7"}),
    ("book: str", f"{BOOK}['due']", {"book": "b2"}),
    ("book: str", "state['reader']", {"book": "b1"}),
    ("book: str", "raise KeyError('closed')", {"book": "b1"}),
    ("card: dict", "card['number']", {"card": {"name": "A"}}),
    ("card: dict", "card['name'].lower()", {"card": {"name": 1}}),
    ("card: str", "json.loads(card)['number']", {"card": "{}"}),
    ("", "assert not state", {}),
]
IN_SQL = [
    ("state.execute('SELECT titel FROM books WHERE id = ?', [text])", "b1", True),
    ("state.execute('SELECT title FORM books WHERE id = ?', [text])", "b1", True),
    ("state.execute('SELECT title FROM books WHERE id = ?', (text))", "b1", True),
    ("state.execute(text)", "SELECT titel FROM books", False),
    ("state.execute('INSERT INTO books VALUES (?, 1)', [text])", "b1", False),
    ("state.execute('SELECT title FROM books WHERE id = ?', [text]).fetchone()[0]", "b7", False),
]


def end_states(backend, bundle, calls):
    lists = [ActionList(actions=[Action(name=name, arguments=given)]) for name, given in calls]
    found = check_environment(backend, bundle, lists, Interrupt())
    assert not found.problems
    return found.end_states


def blamed_on_the_tool(backend, rows, bundle_of):
    """The lines of code whose exception is told with its file and line."""
    source = "import json\nTABLE = 'bokos'\ndef sign_in(state):\n    state['reader'] = 1\n"
    source += "".join(f"def t{at}(state, {row[0]}):\n    {row[1]}\n" for at, row in enumerate(rows))
    ended = end_states(backend, bundle_of(source), [(f"t{at}", row[2]) for at, row in enumerate(rows)])
    assert all(each.broken for each in ended)
    return [row for row, each in zip(rows, ended, strict=True) if "environment/tools.py:" in each.broken]


def test_a_typo_is_the_tools_bug_and_a_made_up_id_is_a_refusal(backend):
    assert blamed_on_the_tool(backend, BUGS + REFUSALS, lambda source: environment(source, LIBRARY)) == BUGS


SHOP = {
    "users": {"ann": {"name": "Ann"}},
    "orders": {"o1": {"total": 5}},
    "current": None,
    "who": "",
    "guest": "nobody",
    "session": None,
    "visit": {},
    "history": [],
}
SETTERS = """
def log_in(state, name: str):
    state['current'] = state['who'] = state['guest'] = name
    state['session'] = state['visit'] = {'cart': []}
    return {'nmae': name}
def refund(state, order: str):
    state['orders'][order].update(refund=1)
    state['orders'][order].update({'reason': 'late'})
    state['orders'][order] |= {'agent': 'Bo'}
def _last(items):
    return items[-1]
"""
TOO_EARLY = [
    *(("", f"state['users'][state['{key}']]", {}) for key in ("current", "who", "guest")),
    *(("", f"state['{key}']['cart']", {}) for key in ("session", "visit")),
    ("", "state['session'].get('cart')", {}),
    ("", "state['history'].pop()", {}),
    ("", "_last(state['history'])", {}),
    ("", "1 / len(state['history'])", {}),
    *(("id: str", f"state['orders'][id]['{key}']", {"id": "o1"}) for key in ("refund", "reason", "agent")),
]
TYPOS = [
    ("", "state['usres'][state['current']]", {}),
    ("", "state['sesion']['cart']", {}),
    ("", "state.get('sesion')['basket']", {}),
    ("", "state['history'], state['users']['ann']['nmae']", {}),
    ("", "state['history'], '{naem}'.format(**state['users']['ann'])", {}),
    ("id: str", "state['orders'][id]['refnud']", {"id": "o1"}),
]


def test_a_call_that_comes_too_early_is_a_refusal_and_a_typo_in_it_is_still_a_bug(backend):
    def bundle_of(source):
        return environment(source + SETTERS, SHOP)

    assert blamed_on_the_tool(backend, TOO_EARLY + TYPOS, bundle_of) == TYPOS


def test_a_mistake_in_sql_is_laid_to_whoever_wrote_it(backend):
    def bundle_of(source):
        return Bundle("books in SQL", {"environment/tools.py": source.encode(), "environment/state.sql": SQL})

    rows = [("text: str", code, {"text": text}) for code, text, _ in IN_SQL]
    blamed = blamed_on_the_tool(backend, rows, bundle_of)
    assert [row in blamed for row in rows] == [is_bug for *_, is_bug in IN_SQL]


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("def move(state, /, **given): state['to'] = given['state']", "state"),
        ("def move(state, **given): state['to'] = given['state']", "state"),
        ("def move(_state, **given): _state['to'] = given['_state']", "_state"),
        ("def move(world, state: str): world['to'] = state", "state"),
        ("def move(state, **given): state['to'] = given['from']", "from"),
        ("def move(state, self, name=0, by=0, arguments=0): state['to'] = self", "self"),
        (
            "import functools\n"
            "def _logged(tool):\n"
            "    return functools.wraps(tool)(lambda state, **given: tool(state, **given))\n"
            "@_logged\n"
            "def move(_state, state): _state['to'] = state",
            "state",
        ),
    ],
)
def test_an_argument_may_have_any_name(backend, source, name):
    schema = {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}
    bundle = environment(source, tools_json=json.dumps([{"name": "move", "parameters": schema}]))
    [ended] = end_states(backend, bundle, [("move", {name: "Ohio"})])
    assert [(change.path, change.value) for change in ended.changes] == [(("to",), "Ohio")]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("def move(state: str, city: str): pass", "as in def move(_state, state: str)"),
        ("def move(city, state): pass", "first parameter must be `state`"),
        ("def move(city, state: dict): pass", "first parameter must be `state`"),
    ],
)
def test_an_argument_is_never_taken_for_the_environments_state(backend, source, said):
    [problem] = check_environment(backend, environment(source), [], Interrupt()).problems
    assert said in problem.message
