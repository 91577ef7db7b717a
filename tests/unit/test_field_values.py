"""When two values are the same, and when an input supports one."""

import pytest

from orchestrator.grading.fields.form import FieldType, Form
from orchestrator.grading.fields.verdicts import mark_fields, unsupported
from orchestrator.grading.source import Source


def form(kind, order=None):
    return Form(fields={"f": FieldType.model_validate(kind)}, date_order=order)


def same(kind, expected, actual):
    [mark] = mark_fields({"f": {"derived": expected}}, {"f": actual}, Source(), form(kind))
    return mark.verdict == "right"


def supports(kind, text, value, order=None):
    return not list(unsupported({"f": value}, Source(text), form(kind, order)))


SAME = {
    "number": [
        (1250, "1,250.00", "1.250,00", "1 250", "1'250", 1250.0, "1,250", "1.25k", "١٢٥٠"),
        (125000, "1,25,000", "one hundred and twenty-five thousand"),
        (2, "two", "2.0", "+2", "2nd", "02"),
        (-5, "\u22125", "minus five", "(5)", "5-"),
        (12.5, "12,5", "12.50", "12.5%", "twelve and a half", "twelve point five"),
        (0.00001, "0.00001"),
        ("2-4", "2 to 4", "between two and four"),
        (9007199254740993, "9007199254740993"),
    ],
    "money": [
        ("$1,250.00", 1250, "1250 USD", "US$ 1250", "1,250 dollars"),
        ("1.250,00 €", "EUR 1250", "€1,250"),
        ("-$50", "($50.00)", "$-50", "50.00 CR"),
        ("$1.5m", "1.5 million dollars"),
    ],
    "date": [
        ("2026-03-03", "3 March 2026", "March 3rd, 2026", "Tue, 3 Mar 2026", "03/03/2026", "3-Mar-26"),
        ("2026-03-03", "3. März 2026", "3 de marzo de 2026", "2026年3月3日", "2026-03-03T00:00:00Z"),
        ("2026-03-21", "21/03/2026", "3/21/26", "21.03.2026", "the twenty-first of March 2026"),
        ("14th of March", "March 14", "14/3"),
        ("2026-03-03T19:00:00", "3 March 2026 at 7 pm"),
        ("next Tuesday", "Next tuesday."),
    ],
    "time": [
        (
            "19:00",
            "7 pm",
            "7PM",
            "7:00 p.m.",
            "seven in the evening",
            "evening 7",
            "19h",
            "19 Uhr",
            "19:00:00",
        ),
        ("19:30", "half past seven in the evening", "7.30pm", "seven thirty pm", "19h30"),
        ("07:45", "7:45", "quarter to eight", "7:45 am"),
        ("12:00", "noon", "12 pm"),
        ("00:00", "midnight", "12 am", "24:00"),
        ("11:45", "quarter to noon"),
    ],
    "boolean": [(True, "TRUE", "yes", "Y", 1), (False, "FALSE", "No", 0)],
    "text": [
        ("Acme Ltd", " acme  LTD. ", "Acme, Ltd", "**Acme Ltd**"),
        ("O'Neil", "O\u2019Neil"),
        ("Straße", "STRASSE"),
        ("12345", 12345, 12345.0),
        (None, "", " ", "N/A", "none", "Not provided.", "-", [], {}, {"value": None, "quote": None}),
    ],
}
DIFFERENT = [
    ("number", 5, "25"),
    ("number", -5, "5"),
    ("number", 3.14, "33.14"),
    ("number", 0, None),
    ("number", 1, True),
    ("number", 2, "2-4"),
    ("number", 5_000_000, "5m"),
    ("number", 9007199254740993, "9007199254740992"),
    ("money", "$50", "€50"),
    ("money", "50 CAD", "50 USD"),
    ("date", "2026-04-03", "03/04/2026"),
    ("date", "2026-03-04", "03/04/2026"),
    ("date", "2026-03-03", "3 March"),
    ("date", "2026-03-03T19:00", "2026-03-03T20:00"),
    ("time", "19:30", "7:30"),
    ("time", "12 am", "12 pm"),
    ("boolean", False, None),
    ("text", "007", 7),
    ("text", "C++", "C"),
    ("text", "1.10", "1.1"),
    ("text", "Müller", "Muller"),
    ("any", "007", "7"),
]
SUPPORTED = [
    ("number", "a table for two", 2),
    ("number", "Twenty-five boxes", 25),
    ("number", "two hundred and five", 205),
    ("number", "half a dozen", 6),
    ("number", "two dozen", 24),
    ("number", "on the third floor", 3),
    ("number", "two or three", 3),
    ("number", "2-4 people", 4),
    ("number", "2-4 people", "2 to 4"),
    ("number", "3x bolts, nuts x12, 5kg", 12),
    ("number", "3x bolts, nuts x12, 5kg", 5),
    ("number", "sizes 8,10,12", 10),
    ("number", "it is (42).", 42),
    ("number", "INV-1042", 1042),
    ("number", "VAT 20%", 0.2),
    ("number", "a gap of .5 mm", 0.5),
    ("number", "it was -5 outside", -5),
    ("number", "Einen Tisch für zwei Personen", 2),
    ("number", "une table pour quatre", 4),
    ("number", "我们有十二个人", 12),
    ("number", "人数は4名です", 4),
    ("money", "Total: $1,250.00.", 1250),
    ("money", "Summe 1.250,00 €", 1250),
    ("money", "Summe 1.250 €", "EUR 1250"),
    ("money", "1\u202f250,50 €", 1250.5),
    ("money", "EUR1250", 1250),
    ("money", "20 pounds of nails for 50", "$50"),
    ("money", "between one hundred and two hundred", 200),
    ("money", "about $2.5k", 2500),
    ("money", "1.2 million", 1_200_000),
    ("money", "twelve dollars and fifty cents", 12.5),
    ("money", "Discount (50.00)", -50),
    ("money", "Discount -$50.00", 50),
    ("date", "due 3 March 2026.", "2026-03-03"),
    ("date", "on March the third", "2026-03-03"),
    ("date", "for 2 on 3 March", "2026-03-03"),
    ("date", "3-5 March 2026", "2026-03-03"),
    ("date", "March 3 to 5, 2026", "2026-03-05"),
    ("date", "3 March - 5 April 2026", "2026-04-05"),
    ("date", "am 25.03.2026", "2026-03-25"),
    ("date", "le 1er août 2026", "2026-08-01"),
    ("date", "sent 2026-03-03T10:00:00Z", "3 March 2026"),
    ("date", "3 March, 10:30", "2026-03-03"),
    ("time", "at 7pm", "19:00"),
    ("time", "on March 3 11 am", "11:00"),
    ("time", "at 19:00", "7 pm"),
    ("time", "say half past seven", "19:30"),
    ("time", "we arrive at eight", "20:00"),
    ("time", "tonight at 8", "20:00"),
    ("time", "7-9 pm", "19:00"),
    ("time", "from 10 to 12", "10:00"),
    ("time", "ten to eight", "7:50"),
    ("time", "um 19.30 Uhr", "19:30"),
    ("time", "sent 2026-03-03T10:15:00Z", "10:15"),
    ("text", "From ACME\nLtd.", "Acme Ltd"),
    ("text", "Acme's order", "Acme"),
    ("text", "1 High St\nLeeds", "1 High St, Leeds"),
    ("text", "call (925) 691 6009", "925-691-6009"),
    ("text", "agent zero zero seven", "007"),
    ("text", "東京都に行きます", "東京"),
    ("text", "Café Rouge", "Cafe Rouge"),
]
UNSUPPORTED = [
    ("number", "25 boxes", 5),
    ("number", "twenty-five boxes", 5),
    ("number", "rated 4.1", 4),
    ("number", "1,250 boxes", 250),
    ("number", "at 12:30", 12),
    ("number", "on 2026-03-04 or 03/04/2026", 4),
    ("number", "call 925-691-6009", 691),
    ("number", "A4 paper", 4),
    ("number", "it was -5 outside", 5),
    ("number", "2-4 people", -4),
    ("number", "2-4 people", 3),
    ("number", "someone wants that one", 1),
    ("number", "payment is due at once", 2),
    ("money", "Total $50", "€50"),
    ("money", "Total $50", -50),
    ("date", "13 March 2026", "2026-03-03"),
    ("date", "13 March 2026", "3 March 2026"),
    ("date", "3 March 2025", "2026-03-03"),
    ("date", "March 2026", "2026-03-20"),
    ("date", "tomorrow", "2026-03-03"),
    ("date", "03/04/2026", "2026-04-03"),
    ("time", "at 7 am", "19:00"),
    ("time", "7 people", "19:00"),
    ("time", "at 11:30 am", "1:30 am"),
    ("time", "at half past seven", "7:00"),
    ("time", "it costs 7.30", "7:30"),
    ("text", "Hullbridge", "Hull"),
    ("text", "order 1007", "007"),
    ("text", "order 7", "007"),
    ("text", "किताबें", "किताब"),
]


@pytest.mark.parametrize(("kind", "spellings"), [(kind, row) for kind, rows in SAME.items() for row in rows])
def test_spellings_of_one_value_are_the_same(kind, spellings):
    assert [other for other in spellings if not same(kind, spellings[0], other)] == []


@pytest.mark.parametrize(("kind", "expected", "actual"), DIFFERENT)
def test_other_values_are_not(kind, expected, actual):
    assert not same(kind, expected, actual)


@pytest.mark.parametrize(("kind", "text", "value"), SUPPORTED)
def test_an_input_supports_a_value_however_it_is_put(kind, text, value):
    assert supports(kind, text, value)


@pytest.mark.parametrize(("kind", "text", "value"), UNSUPPORTED)
def test_an_input_does_not_support_what_only_resembles_it(kind, text, value):
    assert not supports(kind, text, value)


@pytest.mark.parametrize(("order", "meant"), [("day_first", "2026-04-03"), ("month_first", "2026-03-04")])
def test_an_ambiguous_date_follows_the_declared_order(order, meant):
    days = ("2026-04-03", "2026-03-04")
    assert [day for day in days if supports("date", "due 03/04/2026", day, order)] == [meant]
