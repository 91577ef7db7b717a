import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.grading.differences import Leeway, Mismatch, differ, mismatches
from orchestrator.grading.states import after
from orchestrator.testsets.cases import Rules
from orchestrator.testsets.environment import Change
from orchestrator.testsets.pointers import keys_of, pointer_to

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
keys = st.sampled_from(["a", "b", "0", "~/", ""])
values = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, 2.5, "", "1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)
states = st.dictionaries(keys, values, max_size=3)
short_and_long_lists = st.builds(list.__mul__, st.lists(values, max_size=4), st.sampled_from([1, 21]))


def found(expected, actual, **rules):
    return list(mismatches(expected, actual, Leeway.of(Rules(**rules))))


def spelled(value):
    """Equality by another route: as text, with every number a float."""
    return json.dumps(json.loads(json.dumps(value), parse_int=float), sort_keys=True)


@seeded
@given(states, states)
def test_states_differ_exactly_when_their_json_does(one, other):
    assert differ(one, other, Leeway()) == (spelled(one) != spelled(other))
    assert not differ(one, json.loads(spelled(one)), Leeway())


@seeded
@given(states, states)
def test_the_differences_turn_one_state_into_the_other_and_alter_neither(one, other):
    before = repr((one, other))
    changes = [Change(path=d.at, value=d.actual, removed=d.kind == "missing") for d in found(one, other)]
    assert spelled(after(one, changes)) == spelled(other)
    assert repr((one, other)) == before


@seeded
@given(states, states)
def test_ignoring_every_path_that_differs_leaves_no_difference(one, other):
    assert not found(one, other, ignore=[pointer_to(d.at) for d in found(one, other)])


@seeded
@given(short_and_long_lists, values)
def test_an_unordered_list_is_a_multiset(items, extra):
    shuffled = copy.deepcopy(sorted(items, key=repr))
    assert not found({"a": items}, {"a": shuffled}, unordered=["/a"])
    assert found({"a": items}, {"a": [*shuffled, extra]}, unordered=["/a"])
    assert bool(found({"a": items}, {"a": shuffled})) == (spelled(items) != spelled(shuffled))


@seeded
@given(st.lists(st.text("~/01a", max_size=4), min_size=1, max_size=3))
def test_any_keys_survive_being_written_as_a_pointer(path):
    assert keys_of(pointer_to(tuple(path))) == tuple(path)


@pytest.mark.parametrize(("one", "other"), [(True, 1), (0, False), ("1", 1), ([], {}), ([1], {"0": 1})])
def test_values_that_python_confuses_differ_at_any_depth(one, other):
    assert found({"a": one}, {"a": other}) == [Mismatch(("a",), "different", one, other)]
    assert found({"a": [{"b": one}]}, {"a": [{"b": other}]}, unordered=["/a"])


def test_null_is_not_absent():
    assert found({"a": None}, {"b": None}) == [Mismatch(("a",), "missing"), Mismatch(("b",), "unexpected")]


def test_a_star_stands_for_exactly_one_segment():
    one, other = ({"a": {"t": n, "b": {"t": n}}, "t": n} for n in (1, 2))
    assert [d.at for d in found(one, other, ignore=["/*/t"])] == [("a", "b", "t"), ("t",)]


def test_rules_reach_inside_an_unordered_list_and_only_where_declared():
    one = {"a": [{"b": [1, 2], "t": 1}, {"b": [3], "t": 2}]}
    other = {"a": [{"b": [3], "t": 3}, {"b": [2, 1]}]}
    assert not found(one, other, unordered=["/a", "/a/*/b"], ignore=["/a/*/t"])
    assert found(one, other, unordered=["/a"], ignore=["/a/*/t"])
    assert found(one, other, unordered=["/a", "/a/*/b"])


def test_a_long_list_is_reported_item_by_item():
    rows = [{"n": n} for n in range(30)]
    assert found({"a": rows}, {"a": [*rows[:28], {"n": 0}]}) == [
        Mismatch(("a", "28", "n"), "different", 28, 0),
        Mismatch(("a", "29"), "missing", expected={"n": 29}),
    ]
    assert found({"a": rows}, {"a": [{"n": 5}, *rows[:-1]]}, unordered=["/a"]) == [
        Mismatch(("a", "29"), "missing", expected={"n": 29}),
        Mismatch(("a", "6"), "unexpected", actual={"n": 5}),
    ]


def test_a_new_state_shares_what_was_not_written_and_alters_no_change():
    start = {"a": {"b": {}, "c": {}}}
    changes = [Change(path=("a", "b"), value={"x": 1}), Change(path=("a", "b", "x"), removed=True)]
    end = after(start, changes)
    assert end == start == {"a": {"b": {}, "c": {}}}
    assert end["a"]["c"] is start["a"]["c"]
    assert changes[0].value == {"x": 1}
