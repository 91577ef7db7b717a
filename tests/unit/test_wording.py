import pytest

from orchestrator.grading.wording import is_answer, says


@pytest.mark.parametrize(
    ("wanted", "reply"),
    [
        ("42", "It is 42!"),
        ("42", "(42)."),
        ("42", "142, or rather _42_"),
        ("42", "答案是42。"),
        ("1786", "$1,786"),
        ("1,786", "1786, all told"),
        ("327", "$327.00."),
        ("$5.50", "$5.5"),
        ("5", "in 3-5 days"),
        ("5", "- 5 bags"),
        ("5", "Done.5 are left"),
        ("-5", "it is \u22125"),
        ("5 days", "within **5**\xa0DAYS"),
        ("can't", "I can\u2019t"),
        ("café", "Cafe\u0301!"),
        ("10:30", "at 10:30:00"),
        ("北京", "我在北京市"),
        ("a.b (c)", "A.B (C)"),
    ],
)
def test_a_reply_says_it_however_it_is_typed(wanted, reply):
    assert says(reply, wanted)


@pytest.mark.parametrize(
    ("wanted", "reply"),
    [
        *(("5", reply) for reply in ("25", "50", "-5", "-$5", "5.5", "0.5", ".5", "5,5", "5,000", "5\xb2")),
        *(("5", reply) for reply in ("HAT5", "card_5", "5th", "5:30", "1/5", "")),
        ("-5", "5"),
        ("-5", "3-5"),
        ("$5", "-$5"),
        ("5 days", "2.5 days"),
        ("3.14", "33.14"),
        ("3.14", "3.141"),
        ("786", "1,786"),
        ("12", "1,2"),
        ("cat", "concatenate"),
        ("a.b", "axb"),
        ("कम", "कमी"),
    ],
)
def test_a_part_of_a_longer_word_or_number_is_not_said(wanted, reply):
    assert not says(reply, wanted)


@pytest.mark.parametrize(
    ("answer", "output"),
    [
        ("Hansen's disease", '  **"hansen\u2019s\n DISEASE."** '),
        ("café", "CAFE\u0301."),
        ("Straße", "STRASSE"),
        (42, "\uff14\uff12"),
        (1000, "1,000.0"),
        ("0.50", ".5"),
        (0.1, "0.10"),
        ("$5", "$5.00"),
        (5, 5.0),
        (True, "True."),
        ({"a": 1, "b": ["X", None]}, '```json\n{"b": ["x", null], "a": 1.0}\n```'),
        ({"a": False}, {"a": False}),
    ],
)
def test_an_answer_is_accepted_however_it_is_typed(answer, output):
    assert is_answer(output, answer)


@pytest.mark.parametrize(
    ("answer", "output"),
    [
        (5, "25"),
        (-5, "5"),
        (3.14, "33.14"),
        (5, "It is 5"),
        (5, "5%"),
        (22, "2\xb2"),
        (15, "1,5"),
        ("007", "7"),
        (9007199254740993, "9007199254740992"),
        (True, "1"),
        (1, True),
        ("A*", "A"),
        ("*", ""),
        ("none", None),
        ({"a": None}, "{}"),
        ({"a": 1}, '{"a": 1, "b": 2}'),
        ({"a": 1}, "not JSON"),
        ([1, 2], "[2, 1]"),
    ],
)
def test_a_near_miss_is_not_the_answer(answer, output):
    assert not is_answer(output, answer)
