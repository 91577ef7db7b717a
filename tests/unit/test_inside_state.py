import collections
import copy
import enum
import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workers.inside.state import LARGE_TABLE, State
from workers.inside.values import NotJsonError

KEYS = st.sampled_from(["a", "b", "0", "1", "table"])
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, 0.0, -0.0, "", "1"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
ROUTES = st.lists(KEYS, max_size=3)
EDITS = st.tuples(st.sampled_from(["set", "remove", "share", "move"]), ROUTES, KEYS, VALUES, ROUTES)


def large_table():
    return {str(number): {"a": [number], "b": 1} for number in range(LARGE_TABLE)}


def apply(data, changes):
    for change in json.loads(json.dumps(changes)):
        *parents, last = change["path"]
        holder = data
        for key in parents:
            holder = holder[key]
        if change.get("removed"):
            del holder[last]
        else:
            holder[last] = change["value"]


def look(value):
    """The text of a value, read without the tables' noticing."""
    if isinstance(value, dict):
        return {key: look(item) for key, item in dict.items(value)}
    return [look(item) for item in value] if isinstance(value, list) else repr(value)


def follow(value, route):
    for key in route:
        inner = value.get(key) if isinstance(value, dict) else value[0] if value else None
        value = inner if isinstance(inner, dict | list) else value
    return value


def contains(value, wanted):
    parts = dict.values(value) if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is wanted or any(contains(part, wanted) for part in parts)


def edit(data, how, route, key, value, other_route):
    holder, value = follow(data, route), copy.deepcopy(value)
    if how == "share" and not contains(shared := follow(data, other_route), holder):
        value = shared
    if isinstance(holder, list):
        holder[:] = holder[1:] if how == "remove" else [*holder, value]
    elif how == "remove":
        holder.pop(key, None)
    elif how == "move":
        holder[key] = holder.pop("a", value)
    else:
        holder[key] = value


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.dictionaries(KEYS, VALUES), st.lists(st.tuples(st.lists(EDITS, max_size=3), st.booleans()), max_size=6)
)
def test_applying_the_reported_changes_gives_the_real_end_state(start, tool_calls):
    text = json.dumps(start | {"table": large_table()})
    state, replayed = State(json.loads(text)), json.loads(text)
    for edits, refused in tool_calls:
        for each in edits:
            edit(state.data, *each)
        if refused:
            state.roll_back()
        else:
            apply(replayed, state.commit())
        assert look(state.data) == look(replayed)


def by_pattern(table):
    match table:
        case {"7": record}:
            return record


WAYS_TO_A_RECORD = {
    "index": lambda table: table["7"],
    "get": lambda table: table.get("7"),
    "setdefault": lambda table: table.setdefault("7", {}),
    "pop": lambda table: table.setdefault("7", table.pop("7")),
    "popitem": lambda table: table.setdefault(*table.popitem()),
    "values": lambda table: list(table.values())[7],
    "items": lambda table: dict(table.items())["7"],
    "copy": lambda table: table.copy()["7"],
    "copy.copy": lambda table: copy.copy(table)["7"],
    "dict": lambda table: dict(table)["7"],
    "unpacking": lambda table: {**table}["7"],
    "keywords": lambda table: (lambda **named: named["7"])(**table),
    "union": lambda table: (table | {})["7"],
    "reflected union": lambda table: ({} | table)["7"],
    "view": lambda table: table.keys().mapping["7"],
    "OrderedDict": lambda table: collections.OrderedDict(table)["7"],
    "ChainMap": lambda table: collections.ChainMap(table)["7"],
    "pattern": by_pattern,
}


@pytest.mark.parametrize("reach", WAYS_TO_A_RECORD.values(), ids=WAYS_TO_A_RECORD)
def test_a_write_is_seen_however_a_large_tables_record_was_reached(reach):
    state = State({"table": large_table()})
    record = reach(state.data["table"])
    path = ("table", str(record["a"][0]), "b")
    record["b"] = True
    assert json.dumps(state.commit()) == json.dumps([{"path": path, "value": True}])
    record["b"] = 2
    assert state.commit() == [{"path": path, "value": 2}], "a tool may keep a record from call to call"


def test_a_large_table_is_copied_and_written_out_as_any_dict_is():
    state = State({"table": large_table()})
    for same in (copy.deepcopy(state.data), pickle.loads(pickle.dumps(state.data))):
        assert json.dumps(same) == json.dumps(state.data) == json.dumps({"table": large_table()})
    assert state.commit() == []


def test_a_change_names_the_deepest_key_and_holds_a_list_whole():
    state = State({"a": {"b": {"same": 1, "list": [{"n": 1}], "gone": None}}})
    state.data["a"] = {"b": {"list": [{"n": 2}], "same": 1}}
    changes = state.commit()
    state.data["a"]["b"]["list"].clear()
    assert changes == [
        {"path": ("a", "b", "gone"), "removed": True},
        {"path": ("a", "b", "list"), "value": [{"n": 2}]},
    ]


def test_a_roll_back_restores_the_order_of_keys():
    text = json.dumps({"table": large_table(), "z": {"y": 1, "x": 2}})
    state = State(json.loads(text))
    for holder, key in ((state.data["z"], "y"), (state.data["table"], "0"), (state.data, "table")):
        holder[key] = holder.pop(key)
    state.roll_back()
    assert json.dumps(state.data) == text


def test_values_that_json_can_write_are_reported_as_it_would_and_only_once():
    status = enum.StrEnum("Status", ["open"])
    state = State({})
    state.data["a"] = collections.defaultdict(list, b=(status.open,))
    assert state.commit() == [{"path": ("a",), "value": {"b": ["open"]}}]
    assert state.commit() == []
    state.data["a"]["c"].append(1)
    assert state.commit() == [{"path": ("a", "c"), "value": [1]}]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"x", "type bytes at /a/b"),
        (float("nan"), "nan at /a/b"),
        ({1: 2}, "key 1"),
        (..., "contains itself"),
    ],
)
def test_what_is_not_json_is_named_with_its_place(value, cause):
    state = State({"a": {}})
    state.data["a"]["b"] = [state.data["a"]] * 2 if value is ... else value
    with pytest.raises(NotJsonError, match=cause):
        state.commit()
    state.roll_back()
    assert state.data == {"a": {}}
