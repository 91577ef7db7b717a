import pytest

from trialyard.checks import allowed, blank, quotes, required, verdict

SOURCE = {"body": "Send 25 boxes\n to Leeds.", "note": "明日東京へ"}


def fields(problems):
    return [problem["field"] for problem in problems]


def test_zero_and_false_are_values_and_spaces_are_not():
    form = {"a": 0, "b": False, "c": " ", "d": {"value": None, "quote": "x"}, "e": [], "f": {"value": 0}}
    assert fields(required(form, ["a", "b", "c", "d", "e", "f", "g", "g.h"])) == ["c", "d", "e", "g", "g.h"]


def test_a_list_stands_for_each_of_its_items():
    form = {
        "lines": [{"unit": "box"}, {"unit": {"value": "crate", "quote": "q"}}, {}],
        "tags": ["a", "z", True],
    }
    assert fields(required(form, ["lines.unit"])) == ["lines.2.unit"]
    problems = allowed(form, {"lines.unit": ["box"], "tags": ["a", 1]})
    assert fields(problems) == ["lines.1.unit", "tags.1", "tags.2"]
    lines = [{"unit": "box"}, {"unit": {"value": None, "quote": None}}, {}]
    assert blank(form, problems) == {"lines": lines, "tags": ["a"]}
    assert form["tags"] == ["a", "z", True]


@pytest.mark.parametrize(
    ("quote", "holds"),
    [
        ("25 boxes to Leeds", True),
        ("東京", True),
        ("5 boxes", False),
        ("Lee", False),
        ("send 25", False),
        ("body", False),
        (" ", False),
        (None, False),
    ],
)
def test_a_quote_is_whole_words_of_the_input(quote, holds):
    assert verdict(quotes({"a": [{"value": 1, "quote": quote}]}, SOURCE))["pass"] is holds


def test_only_a_listed_field_must_have_a_quote():
    assert quotes({"a": 1}, SOURCE) == []
    assert fields(quotes({"a": 1, "b": None}, SOURCE, ["a", "b"])) == ["a"]


def test_a_skipped_steps_form_has_no_problems():
    assert (required(None, ["a"]), quotes(None, SOURCE), blank(None, [])) == ([], [], None)


@pytest.mark.parametrize("quote", ["5 boxes", "250", "total 1", "total 1,250", "30"])
def test_a_part_of_a_number_is_no_quote(quote):
    source = "2.5 boxes, total 1,250.75, at 7:30"
    assert fields(
        quotes({"a": {"value": 1, "quote": quote}, "b": {"value": 1, "quote": "2.5 boxes"}}, source)
    ) == ["a"]


def test_a_quote_may_run_over_the_lines_of_a_quoted_email_and_have_plain_marks():
    form = {"a": {"value": 1, "quote": "Northwind Traders don't pay"}}
    assert quotes(form, "> Northwind\n> Traders don\u2019t pay") == []
