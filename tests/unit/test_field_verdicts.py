"""The five verdicts, over whole forms."""

import itertools
import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from orchestrator.grading.fields.form import FieldType, complaints, infer_form
from orchestrator.grading.fields.matching import best_assignment
from orchestrator.grading.fields.verdicts import MAX_SURPLUS, MAX_UNASKED, doubts, mark_fields, unsupported
from orchestrator.grading.source import Source

EMAIL = "Acme here. Send 25 bolts and two nuts to Leeds or Hull on 03/04/2026, as you did for Zenith."
LINES = [{"item": "bolts", "count": 25}, {"item": "nuts", "count": 2}]


def form_of(*expected, **declared):
    types = {name: FieldType.model_validate(kind) for name, kind in declared.items()}
    return infer_form(types, None, iter(expected))


def marks(expected, output, text=EMAIL, complete=True, **declared):
    return mark_fields(expected, output, Source(text, complete), form_of(expected, **declared))


def verdicts(*arguments, **options):
    return [(mark.field, mark.verdict) for mark in marks(*arguments, **options)]


@pytest.mark.parametrize(
    ("expected", "actual", "verdict"),
    [
        ("Acme", "ACME", "right"),
        (None, None, "right"),
        ({"uncertain": ["Leeds", "Hull"]}, "", "right"),
        ({"any_of": ["Acme Ltd", "Acme"]}, "Acme Ltd", "right"),
        ({"any_of": ["Acme", None]}, None, "right"),
        ({"derived": 27}, "27", "right"),
        ("Acme", None, "missing"),
        ({"derived": 27}, None, "missing"),
        (False, None, "missing"),
        ({"uncertain": ["Leeds", "Hull"]}, "Hull", "guessed"),
        ({"uncertain": [{"any_of": ["Hull", "Kingston"]}]}, "Kingston", "guessed"),
        ("York", "York", "guessed"),
        ("York", None, "right"),
        ("Acme", "Zenith", "wrong"),
        (None, "Zenith", "wrong"),
        (True, False, "wrong"),
        ({"uncertain": ["Leeds", "Hull"]}, ["Leeds", "Hull"], "wrong"),
        (25, 5, "invented"),
        (None, "York", "invented"),
        ({"uncertain": ["Leeds", "Hull"]}, "York", "invented"),
        ("Acme", {"name": "York"}, "invented"),
    ],
)
def test_the_verdict_table(expected, actual, verdict):
    assert verdicts({"f": expected}, {"f": actual}) == [("f", verdict)]
    assert verdicts({"f": expected}, {"f": {"value": actual, "quote": None}}) == [("f", verdict)]
    assert verdicts({"o": {"f": expected}}, {"o": {"f": actual}}) == [("o.f", verdict)]


@pytest.mark.parametrize("wrapping", ["{}", "```json\n{}\n```", "Here it is:\n```\n{}\n```\nAnything else?"])
def test_a_form_is_found_in_text(wrapping):
    assert verdicts({"who": None}, wrapping.format('{"who": "York"}')) == [("who", "invented")]


@pytest.mark.parametrize(
    ("expected", "same", "other"),
    [
        (19.99, 19.990000000000002, 19.991),
        (12, "12 pcs", "12 dozen"),
        ("LS1 4AP", "LS14AP", "LS1 4AB"),
        ("(555) 123-4567", "555-123-4567", "555-123-4568"),
    ],
)
def test_noise_units_and_grouping_do_not_change_a_value(expected, same, other):
    found = [verdicts({"f": expected}, {"f": actual}, f"It is {expected}.") for actual in (same, other)]
    assert found == [[("f", "right")], [("f", "invented")]]


def test_an_output_that_is_no_form_fills_nothing_and_says_so():
    [mark] = marks({"who": "Acme"}, "Sorry")
    assert (mark.verdict, mark.note) == ("missing", "the output is not a JSON object")


def test_fields_that_nobody_asked_for_are_reported_without_a_verdict_or_a_quote_check():
    output = {"who": "Acme", "mood": {"value": "calm", "quote": "made up"}, "empty": None}
    assert [mark.brief() for mark in marks({"who": "Acme"}, output)] == [
        [None, "who", "right", None],
        [None, "mood", None, None],
    ]


@pytest.mark.parametrize(
    ("quote", "found"),
    [
        ("Send 25  bolts\nand", True),
        ('"Acme here."', True),
        ("5 bolts", False),
        ("Send bolts", False),
        ("Send 25 ... nuts", False),
        (["Acme", "made up"], False),
        ("", None),
    ],
)
def test_a_quote_is_checked_apart_from_its_value(quote, found):
    [mark] = marks({"n": 25}, {"n": {"value": 25, "quote": quote}})
    assert (mark.verdict, mark.quote_found) == ("right", found)


def test_a_made_up_quote_for_a_whole_list_is_caught_once():
    found = [mark.quote_found for mark in marks({"l": LINES}, {"l": {"value": LINES, "quote": "made up"}})]
    assert found == [False, None, None, None]


def test_an_object_with_a_member_named_value_is_not_taken_for_a_quoted_field():
    weight = {"w": {"value": 25, "unit": "bolts"}}
    assert verdicts(weight, weight) == [("w.value", "right"), ("w.unit", "right")]


def test_what_an_image_may_show_is_never_invented_unsupported_or_misquoted():
    expected = {"a": "York", "b": "York"}
    first, second = marks(expected, {"a": {"value": "York", "quote": "to York"}, "b": "Bath"}, complete=False)
    assert (first.verdict, first.quote_found, second.verdict) == ("right", None, "wrong")
    assert not list(unsupported(expected, Source(EMAIL, complete=False), form_of(expected)))


def test_unsupported_values_are_listed_unless_derived_or_chosen():
    expected = {
        "lines": [{"count": 25}, {"count": 7}],
        "sum": 27,
        "parts": {"derived": {"all": [27]}},
        "kind": "order",
        "urgent": True,
        "site": {"uncertain": ["York"]},
    }
    form = form_of(expected, sum="derived", kind=["order", "query"])
    assert list(unsupported(expected, Source(EMAIL), form)) == [("lines.1.count", 7)]


@pytest.mark.parametrize("day", ["2026-04-03", "2026-03-04"])
def test_either_reading_of_an_ambiguous_date_is_a_guess_and_is_reported(day):
    expected = {"due": "2026-04-03"}
    [mark], [doubt] = marks(expected, {"due": day}), doubts(expected, Source(EMAIL), form_of(expected))
    assert mark.verdict == "guessed"
    assert mark.note == doubt.reason
    assert "03/04/2026 is ambiguous" in mark.note


@pytest.mark.parametrize(
    ("actual", "verdict", "label"),
    [
        ("New order", "right", "new_order"),
        ("none", "wrong", "none"),
        ("spam", "invented", None),
        ("N/A", "missing", None),
    ],
)
def test_choices_need_no_support_and_keep_their_labels(actual, verdict, label):
    [mark] = marks({"kind": "new_order"}, {"kind": actual}, kind=["new_order", "none"])
    assert mark.brief() == [None, "kind", verdict, None, "new_order", label]


def test_records_are_matched_in_any_order_and_graded_by_field():
    output = [
        {"item": "washers", "count": 9},
        {"item": "nuts", "count": 25},
        {"item": "Bolts", "count": "25"},
    ]
    assert verdicts({"l": LINES}, {"l": output}) == [
        ("l.item", "right"),
        ("l.count", "right"),
        ("l.item", "right"),
        ("l.count", "wrong"),
        ("l.item", "invented"),
        ("l.count", "invented"),
    ]


@pytest.mark.parametrize(
    ("expected", "actual", "found"),
    [
        (["Leeds", "Hull"], ["hull", None, "Leeds"], ["right", "right"]),
        (["Leeds", "Hull"], "Hull", ["missing", "right"]),
        (["Leeds"], ["Leeds", "Leeds"], ["right", "wrong"]),
        ([{"any_of": ["Leeds", "Hull"]}, "Leeds"], ["Leeds", "Hull"], ["right", "right"]),
        ([], None, ["right"]),
        ([], ["York"], ["invented"]),
        ({"uncertain": [["Leeds"], ["Hull"]]}, ["Hull"], ["guessed"]),
        ({"uncertain": [["Leeds"], ["Hull"]]}, [], ["right"]),
        ([{"item": "nuts", "size": None}], [], ["missing"]),
        ([{"item": "nuts"}], [{"item": "nuts"}, {"other": "York"}], ["right", "invented"]),
    ],
)
def test_lists(expected, actual, found):
    assert [verdict for _, verdict in verdicts({"l": expected}, {"l": actual})] == found


def test_the_pairing_is_the_best_there_is():
    chance = random.Random(1)
    for _ in range(200):
        rows = chance.randint(1, 5)
        columns = chance.randint(rows, 5)
        gains = np.array([[float(chance.randint(0, 6)) for _ in range(columns)] for _ in range(rows)])
        pairs = best_assignment(gains)
        orders = itertools.permutations(range(columns), rows)
        assert len(set(pairs.values())) == rows
        assert sum(gains[pair] for pair in pairs.items()) == max(gains[range(rows), o].sum() for o in orders)


def test_a_huge_output_leaves_a_small_grade():
    deep = "x"
    for _ in range(5000):
        deep = [deep]
    output = {"who": deep, "l": [{"item": "y" * 1000}] * 5000} | {f"k{n}\0": 1 for n in range(5000)}
    found = marks({"who": "Acme", "l": LINES}, output)
    assert len(found) == 5 + MAX_SURPLUS + MAX_UNASKED
    assert max(len(mark.model_dump_json()) for mark in found) < 1000


PIECES = st.sampled_from(
    [*"0139.,:-/ $e(", "2026", "march", "pm", "half ", "two ", "hundred ", "to ", "\ud800"]
)
TEXT = st.lists(PIECES, max_size=8).map("".join) | st.text(max_size=5)
KEYS = st.sampled_from(["value", "quote", "item", "count"])
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(ANYTHING, TEXT)
def test_any_output_gets_a_verdict_on_every_field(value, text):
    expected = {"l": LINES, "o": LINES[0], "n": 2, "d": "3 March", "t": "7 pm", "b": True, "x": None}
    found = marks(expected, dict.fromkeys(expected, value), text)
    assert {mark.field.partition(".")[0] for mark in found if mark.verdict} == expected.keys()
    assert all(json.loads(mark.model_dump_json()) for mark in found)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1250, "1,250.00", None, "N/A", {"derived": "7"}], "number"),
        (["$5", 7], "money"),
        (["TRUE", False], "boolean"),
        (["3 March 2026", {"uncertain": ["2026-03-04"]}], "date"),
        (["7 pm", "19:00"], "time"),
        (["94110", "02134"], "text"),
        (["Leeds", "Hull"] * 10, "text"),
        (["new_order", "query"] * 4, "choice"),
        (["Y", "N"], "boolean"),
        (["today", "3 March"], "any"),
        ([None], "any"),
        ([["a"], "b"], "list"),
        ([{"a": 1}], "object"),
    ],
)
def test_types_are_inferred_from_what_the_values_mean(values, kind):
    assert form_of(*({"f": value} for value in values)).fields["f"].type == kind


def test_cells_as_typed_give_the_same_form_as_json():
    assert form_of({"n": "1,250.00", "b": "TRUE", "d": "3 March 2026"}) == form_of(
        {"n": 1250, "b": True, "d": "2026-03-03"}
    )


def test_decimal_commas_in_a_column_decide_its_other_cells():
    form = form_of({"n": "12,50"}, {"n": "1.250"})
    assert [mark.verdict for mark in mark_fields({"n": "1.250"}, {"n": 1250}, Source("1.250"), form)] == [
        "right"
    ]


@pytest.mark.parametrize(
    ("kind", "value", "complaint"),
    [
        ("number", "lots", "is not a number"),
        ("money", "€1.250", "set the field's `decimal`"),
        ("boolean", "perhaps", "neither true nor false"),
        (["a", "b"], "c", "choices: a, b"),
        ({}, "03/04/2026", "is ambiguous"),
        ("date", "2026-02-30", "not a day of the calendar"),
        ("text", ["a"], "put accepted spellings in `any_of`"),
        ("text", {"a": 1}, "is an object"),
        ({}, {"any_of": []}, "at least one"),
        ({}, {"uncertain": "a"}, "takes a list"),
        ({}, {"derived": 1, "note": "x"}, "must be the only key"),
    ],
)
def test_an_expected_value_that_cannot_be_graded_is_refused(kind, value, complaint):
    [(message, field)] = complaints({"f": value}, form_of({"f": value}, f=kind))
    assert (complaint in message, field) == (True, "f")


@pytest.mark.parametrize(
    "kind", ["cash", {"type": "text", "choices": ["a"]}, {"type": "date", "decimal": "comma"}]
)
def test_a_type_that_makes_no_sense_is_refused(kind):
    with pytest.raises(ValidationError):
        FieldType.model_validate(kind)
