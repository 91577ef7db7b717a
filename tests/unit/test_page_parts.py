"""What the pages of jobs and trials work out for themselves: highlights, partings and axes."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from api.web.charts import Plot, count_axis, rate_axis
from api.web.marking import contrast, quoted
from api.web.trends import Trend
from orchestrator.grading.fields.marks import FieldMark
from orchestrator.reports.views import Share
from orchestrator.schedules.views import Night
from orchestrator.trials.parting import part_steps, part_turns
from orchestrator.trials.record import Speech, StepRun, ToolUse

AWKWARD = st.text('aE1., \n\r>"\xdf\xad\u0301\ufb01\u2028')


def marked(pieces):
    return [piece.text for piece in pieces if piece.marked]


def quoting(*quotes):
    return [FieldMark(field=f"f{n}", verdict="right", quote=quote) for n, quote in enumerate(quotes)]


@pytest.mark.parametrize(
    ("source", "quote", "wanted"),
    [
        ("Send 125, no, 25 bags", "25", (14, 16)),
        ("To  the\n> > Hull site", "the hull", (4, 16)),
        ("Gro\xdfe Stra\xdfe 5", "STRASSE 5", (6, 14)),
        ("At Cafe\u0301 Ro\xadyal now", "caf\xe9 royal", (3, 15)),
        ("It\u2019s \uff12\uff15 bags", '"it\'s 25."', (0, 7)),
    ],
)
def test_a_quote_is_highlighted_where_the_grader_found_it(source, quote, wanted):
    pieces = quoted(source, quoting(quote)).pieces

    lit = [piece.marked for piece in pieces for _ in piece.text]
    assert lit == [position in range(*wanted) for position in range(len(source))]


def test_quotes_that_overlap_are_both_named_and_an_absent_one_is_not_located():
    found = quoted("ten red bricks", quoting("ten red", "red bricks", "tiles"))

    assert [(piece.text, piece.fields) for piece in found.pieces] == [
        ("ten ", ("f0",)),
        ("red", ("f0", "f1")),
        (" bricks", ("f1",)),
    ]
    assert found.located == {0, 1}


@settings(derandomize=True, deadline=None, max_examples=100)
@given(AWKWARD, AWKWARD)
def test_highlighting_never_changes_the_text(one, other):
    left, right = contrast(one, other)
    source = quoted(one + other, quoting(other, one[1:])).pieces

    assert ["".join(piece.text for piece in side) for side in (left, right, source)] == [
        one,
        other,
        one + other,
    ]


def test_only_the_words_that_differ_are_marked():
    assert [*map(marked, contrast("A refund of 12.50 to card", "A refund of 12.05 to card"))] == [
        ["12.50"],
        ["12.05"],
    ]
    assert ["".join(piece.text for piece in side) for side in contrast("1", 1)] == ['"1"', "1"]


def test_trials_part_in_their_words_before_they_part_in_their_calls():
    def call(**arguments):
        return ToolUse(name="refund", arguments=arguments, result="done")

    hello = Speech(role="customer", text="Hello")
    left = [hello, Speech(role="agent", text="Hi"), call(order=1, to="card"), call(order=2)]
    right = [hello, Speech(role="agent", text="Hey"), call(to="card", order=1), call(order=3)]

    parting = part_turns(left, right)

    assert parting.shared == [hello]
    assert [pair.same_deed for pair in parting.pairs] == [True, True, False]
    assert (parting.pairs[parting.first_deed].left, parting.pairs[parting.first_deed].right) == (
        left[3],
        right[3],
    )


def test_steps_part_at_the_first_output_that_differs_whatever_they_cost():
    left = [StepRun(name="a", output=1, seconds=1), StepRun(name="b", output=1)]
    right = [StepRun(name="a", output=1, seconds=2), StepRun(name="b", output=True)]

    parting = part_steps(left, right)

    assert ([run.name for run in parting.shared], parting.first_deed) == (["a"], 0)


def test_an_estimate_is_drawn_at_its_place_on_the_axes():
    plot = Plot(count_axis(5), rate_axis())
    left, right, top, bottom = plot.edges

    dot = plot.dot(3, Share(value=0.5, low=0, high=1))

    assert dot == ((left + right) / 2, (top + bottom) / 2, bottom, top)
    assert list(rate_axis(0.83).ticks.values()) == ["100%", "95%", "90%", "85%", "80%"]


def test_a_trend_dates_its_nights_in_utc_as_their_table_does():
    nights = [
        Night.model_construct(
            created_at=datetime.fromisoformat(f"2026-03-0{day}T22:00-05:00"), pass_rate=None
        )
        for day in (1, 2)
    ]

    assert list(Trend(None, nights, []).plot(520, 190).across.ticks.values()) == ["Mar 02", "Mar 03"]
