"""Field verdicts on real conversations, cut before the booking was settled."""

import json

import pytest

from orchestrator.grading.fields.form import infer_form
from orchestrator.grading.fields.verdicts import unsupported
from orchestrator.grading.source import Source
from tests.service import jsonl

DECLARED = "fields: {restaurant_name: text, location: text, date: date, time: time, number_of_seats: number}"


@pytest.fixture
def bookings(reference_data):
    lines = (reference_data / "sgd-restaurants" / "requests.jsonl").read_text().splitlines()
    return {row["id"]: row for row in map(json.loads, lines) if row["is_table_booking"]}


def expected(form):
    return {name: spellings and {"any_of": spellings} for name, spellings in form.items()}


@pytest.fixture
def answering(service, model, bookings):
    def run(answer, manifest="name: restaurants"):
        cases = [
            {"id": name, "input": row["transcript"], "expected": {"fields": expected(row["known_so_far"])}}
            for name, row in bookings.items()
        ]
        model.handler = lambda seen: json.dumps(answer(bookings[seen.case]))
        files = {"cases.jsonl": jsonl(cases), "test-set.yaml": manifest}
        return service.run(service.push("restaurants", files))

    return run


def filled(form):
    return {name: spellings and spellings[-1] for name, spellings in form.items()}


def test_answering_what_is_known_is_right_throughout(answering):
    report = answering(lambda row: filled(row["known_so_far"]))
    assert report["fields"] == {"right": 450, "wrong": 0, "missing": 0, "guessed": 0, "invented": 0}
    assert report["trials"]["passed"] == 90


def test_answering_nothing_misses_what_is_known(answering):
    report = answering(lambda row: dict.fromkeys(row["known_so_far"]))
    assert report["fields"] == {"right": 172, "wrong": 0, "missing": 278, "guessed": 0, "invented": 0}


@pytest.mark.parametrize("manifest", ["name: restaurants", DECLARED], ids=["inferred", "declared"])
def test_what_was_settled_later_is_never_right_and_nearly_always_invented(answering, service, manifest):
    report = answering(lambda row: filled(row["confirmed_later"]), manifest)
    marks = [mark for trial in service.details(report["job_id"]) for mark in trial["grades"][-1]["fields"]]
    later = [mark["verdict"] for mark in marks if mark["expected"] is None]
    assert (len(later), later.count("right")) == (172, 0)
    assert later.count("invented") >= 155
    assert report["fields"]["invented"] == sum(field["invented"] for field in report["by_field"].values())
    assert report["fields"]["invented"] == [mark["verdict"] for mark in marks].count("invented")


def test_values_that_the_transcript_lacks_are_flagged_and_those_that_it_gives_are_not(bookings):
    form = infer_form({}, None, (expected(row["known_so_far"]) for row in bookings.values()))
    lacking = flagged = false_alarms = 0
    for row in bookings.values():
        source, known = Source(row["transcript"]), row["known_so_far"]
        absent = {
            name: spellings[0]
            for name, spellings in row["confirmed_later"].items()
            if not known[name] and not any(one.lower() in source.text.lower() for one in spellings)
        }
        lacking += len(absent)
        flagged += len(list(unsupported(absent, source, form)))
        false_alarms += len(list(unsupported(filled(known), source, form)))
    assert (lacking, false_alarms) == (143, 0)
    assert flagged >= 130
