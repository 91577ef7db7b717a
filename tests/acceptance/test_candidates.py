"""From a confirmed request to a case in a new version."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import media
from tests.service import jsonl, ok

ORDER = "Acme here. Please send two pallets of bolts to our Leeds site, and put it on the usual account."
FIRST = {"id": "first", "input": "Zenith wants 5 crates.", "expected": {"fields": {"supplier": "Zenith"}}}


class Desk:
    """A test set of its own, and the routes around it."""

    def __init__(self, service):
        self.service, self.http, self.name = service, service.http, f"set-{uuid.uuid4().hex[:8]}"

    def push(self, *cases, **files):
        return self.service.push(self.name, {"cases.jsonl": jsonl(cases or [FIRST])} | files)

    def post(self, text=ORDER, who=None, **body):
        return (who or self.http).post(f"/v1/test-sets/{self.name}/candidates", json={"input": text} | body)

    def ready(self, text=ORDER, **body):
        return ok(self.post(text, **{"expected": {"answer": "yes"}} | body))["id"]

    def act(self, candidate_id, action, **body):
        return self.http.post(f"/v1/candidates/{candidate_id}/{action}", json=body)

    def accept(self, *ids, who=None, **body):
        path = f"/v1/test-sets/{self.name}/candidates/accept"
        return (who or self.http).post(path, json={"candidates": ids} | body)

    def cases(self, version):
        path = f"/v1/test-sets/{self.name}/versions/{version}/cases"
        return ok(self.http.get(path, params={"limit": 1000}))["items"]

    def hashes(self, version):
        query = """SELECT case_id, input_hash, grading_hash FROM cases JOIN versions v ON v.id = version_id
                   WHERE name = %s AND number = %s ORDER BY position"""
        return self.service.sql(query, self.name, version)


@pytest.fixture
def desk(service):
    return Desk(service)


def test_flagged_values_must_be_resolved_and_then_the_case_is_in_a_new_version(desk):
    desk.push()
    before = desk.cases(1)
    confirmed = {"supplier": "Acme", "count": 2, "due": "2026-03-03", "site": "Hull", "total": 1250}
    posted = desk.post(confirmed=confirmed, proposed=confirmed | {"count": 3})
    candidate = ok(posted)
    assert (posted.status_code, candidate["unsupported"]) == (201, ["due", "site", "total"])
    again = desk.post(confirmed=confirmed, proposed=confirmed | {"count": 3})
    assert (again.status_code, again.json()["id"]) == (200, candidate["id"])

    refused = desk.accept(candidate["id"])
    assert refused.status_code == 409
    assert "due, site, total" in refused.text
    assert desk.act(candidate["id"], "resolve", fields={"due": "blank", "count": "blank"}).status_code == 422
    ways = {"due": "blank", "site": "uncertain", "total": "derived"}
    resolved = ok(desk.act(candidate["id"], "resolve", fields=ways))
    assert (resolved["unsupported"], resolved["blocked"]) == ([], None)
    assert {one["field"]: one["resolution"] for one in resolved["resolved"]} == ways

    version = ok(desk.accept(candidate["id"]))
    assert (version["version"], version["cases"], version["notices"]) == (2, 2, [])
    assert desk.cases(1) == before == desk.cases(2)[:1]
    assert desk.hashes(1) == desk.hashes(2)[:1]
    added = desk.cases(2)[1]
    assert added["id"] == f"candidate-{candidate['id']}"
    settled = {"due": None, "site": {"uncertain": ["Hull"]}, "total": {"derived": 1250}}
    assert added["expected"]["fields"] == confirmed | settled
    assert added["likely_wrong"]["output"]["count"] == 3
    repeated = desk.accept(candidate["id"])
    assert (repeated.status_code, repeated.json()["version"]) == (200, 2)
    assert desk.act(candidate["id"], "reject").status_code == 409


def test_a_rejected_candidate_stays_out_until_it_is_reopened(desk):
    desk.push()
    kept, dropped = desk.ready(id="first"), desk.ready("Something else.")
    assert ok(desk.act(dropped, "reject", reason="Spam"))["reason"] == "Spam"
    assert ok(desk.post("Something else.", expected={"answer": "yes"}))["status"] == "rejected"
    assert desk.accept(kept, dropped).status_code == 409
    assert ok(desk.http.get(f"/v1/candidates/{kept}"))["status"] == "open"
    ok(desk.act(dropped, "reopen"))
    ok(
        desk.http.put(
            f"/v1/candidates/{dropped}/case",
            json={"id": "e", "input": "Edited.", "expected": {"answer": "no"}},
        )
    )
    ok(desk.accept(kept, dropped))
    assert [case["id"] for case in desk.cases(2)] == ["first", f"first-{kept}", "e"]


def test_near_duplicates_are_flagged_and_held_out_ones_only_to_an_admin(desk, service):
    secret = "Borealis needs nine drums of resin at the Tromso depot before the ice closes the harbour."
    hidden = {"id": "hidden", "input": secret, "holdout": True, "expected": {"answer": "no"}}
    desk.push({"id": "known", "input": ORDER, "expected": {"answer": "yes"}}, hidden)
    first = ok(desk.post(ORDER.upper() + " Thanks!", confirmed={"site": "Leeds"}))
    second = ok(desk.post(ORDER + " Cheers", confirmed={"site": "Leeds"}))
    assert [(one["case_id"], one["candidate_id"]) for one in second["duplicates"]] == [
        ("known", None),
        (None, first["id"]),
    ]
    held = desk.ready(secret + " Urgent.", holdout=True)
    with service.client_with("runner") as runner:
        probe = ok(desk.post(secret, runner, confirmed={"site": "Tromso"}))
        assert probe["duplicates"] == []
        assert runner.get(f"/v1/candidates/{held}").status_code == 404
        assert desk.accept(held, who=runner).status_code == 404
        assert "Urgent" not in runner.get("/v1/candidates", params={"test_set": desk.name}).text
        seen = ok(desk.http.get(f"/v1/candidates/{probe['id']}"))["duplicates"]
        assert [(one["case_id"], one["holdout"]) for one in seen] == [("hidden", True), (None, True)]
        assert ok(desk.accept(first["id"], who=runner, holdout=True))["held_out"] == 2
        assert runner.get(f"/v1/candidates/{first['id']}").status_code == 404


def test_posting_a_held_out_candidate_again_shows_only_what_was_posted(desk, service):
    desk.push()
    with service.client_with("runner") as runner:
        posted = ok(desk.post(who=runner, confirmed={"site": "Hull"}))
        ok(desk.act(posted["id"], "resolve", fields={"site": "uncertain"}))
        edited = {"input": ORDER, "expected": {"answer": "SECRET"}}
        ok(desk.http.put(f"/v1/candidates/{posted['id']}/case", json=edited))
        ok(desk.accept(posted["id"], holdout=True))

        again = ok(desk.post(who=runner, confirmed={"site": "Hull"}))

    assert (again["id"], again["case"], again["resolved"]) == (posted["id"], posted["case"], [])
    assert "SECRET" in desk.post(confirmed={"site": "Hull"}).text


def test_accepts_and_pushes_at_once_lose_nothing(desk):
    desk.push()
    ids = [desk.ready(f"Question {n}?", id=f"q{n}") for n in range(6)]
    with ThreadPoolExecutor(9) as pool:
        accepts = [pool.submit(desk.accept, one) for one in [*ids, ids[0], ids[1]]]
        pushed = int(desk.push(FIRST, FIRST | {"id": "pushed"}).partition("@")[2])
        made = [ok(one.result())["version"] for one in accepts]
    assert made[6:] == made[:2]
    assert sorted([*made[:6], pushed]) == list(range(2, 9))
    for n, version in enumerate(made[:6]):
        assert [case["id"] for case in desk.cases(version)] == [
            *(case["id"] for case in desk.cases(version - 1)),
            f"q{n}",
        ]


def test_a_test_set_from_a_spreadsheet_with_attachments_keeps_its_cases_and_files(desk, service):
    manifest = "import: {file: März.csv, encoding: windows-1252, delimiter: ';', columns: {Text: input}}"
    table = "id;Text;attachments;fields.supplier\n007;Grüße von Müller;scan.pdf;Müller\n"
    files = {
        "test-set.yaml": manifest,
        "März.csv": table.encode("cp1252"),
        "scan.pdf": media.pdf(media.printed("Invoice from Acme")),
        "cases.jsonl": "not the cases",
    }
    service.push(desk.name, files)
    assert "attachments" in desk.post(attachments=["other.pdf"], confirmed={"supplier": "Acme"}).text
    confirmed = {"supplier": "Acme", "site": "Hull"}
    candidate = ok(desk.post("See the scan.", attachments=["scan.pdf"], confirmed=confirmed))
    assert candidate["unsupported"] == ["site"]
    ok(desk.act(candidate["id"], "resolve", fields={"site": "blank"}))
    ok(desk.accept(candidate["id"]))
    assert desk.cases(2)[:1] == desk.cases(1)
    assert desk.hashes(2)[:1] == desk.hashes(1)
    assert service.run(f"{desk.name}@2")["trials"]["failed"] == 2


def test_a_case_for_an_environment_is_checked_against_its_tools(desk, service):
    service.counter(name=desk.name)
    good, bad = (desk.ready(tool, expected={"actions": [{"name": tool}]}) for tool in ("add", "subtract"))
    assert ok(desk.accept(good))["tools"] == ["add", "look"]
    assert desk.hashes(2)[:1] == desk.hashes(1)
    unknown = desk.ready("Go.", expected={"required_calls": ["multiply"]})
    refused = desk.accept(bad, unknown)
    assert refused.status_code == 422
    assert f"candidate {unknown}" in refused.json()["detail"]
    assert ok(desk.http.get(f"/v1/candidates/{bad}"))["status"] == "open"


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ('{"input": "Hi"}', "confirmed"),
        ('{"confirmed": {"a": 1}}', "needs an `input`"),
        ('{"input": "Hi", "confirmed": {"total": "lots"}}', "confirmed.total"),
        ('{"input": "Hi", "confirmed": {"a": NaN}}', "NaN"),
        ('{"input": "Hi", "confirmed": {"a": 1}, "proposed": {"a": NaN}}', "NaN"),
        ('{"input": {"a": ' + "[" * 220 + "]" * 220 + '}, "confirmed": {"a": 1}}', ""),
    ],
    ids=["no-values", "no-input", "wrong-type", "nan", "proposed-nan", "deep"],
)
def test_a_bad_candidate_is_refused_with_its_cause(desk, body, complaint):
    desk.push(**{"test-set.yaml": "fields: {total: money}"})
    path = f"/v1/test-sets/{desk.name}/candidates"
    refused = desk.http.post(path, content=body, headers={"Content-Type": "application/json"})
    assert refused.status_code == 422
    assert complaint in refused.json()["detail"]


def test_odd_characters_survive_into_the_version(desk):
    desk.push()
    body = json.dumps(
        {"input": "a\0b\u2028c \ud800", "confirmed": {"x\0": "a\0b"}, "proposed": {"y": "\ud800"}}
    )
    path = f"/v1/test-sets/{desk.name}/candidates"
    candidate = ok(desk.http.post(path, content=body, headers={"Content-Type": "application/json"}))
    ok(desk.accept(candidate["id"]))
    assert desk.cases(2)[1]["input"] == "a\0b\u2028c \ufffd"


def test_what_was_learned_after_real_conversations_is_flagged(desk, reference_data):
    lines = (reference_data / "sgd-restaurants" / "requests.jsonl").read_text().splitlines()
    desk.push()

    def flagged(row, form):
        confirmed = {name: spellings and spellings[0] for name, spellings in row[form].items()}
        return set(ok(desk.post(row["transcript"], confirmed=confirmed))["unsupported"])

    lacking = caught = known = false_alarms = 0
    for row in (row for row in map(json.loads, lines) if row["is_table_booking"]):
        absent = {
            name
            for name, spellings in row["confirmed_later"].items()
            if not row["known_so_far"][name]
            and not any(one.lower() in row["transcript"].lower() for one in spellings)
        }
        lacking += len(absent)
        caught += len(absent & flagged(row, "confirmed_later"))
        known += sum(map(bool, row["known_so_far"].values()))
        false_alarms += len(flagged(row, "known_so_far"))
    print(f"flagged {caught} of {lacking} learned later, and {false_alarms} of {known} known")
    assert (lacking, known) == (143, 278)
    assert caught >= 130
    assert false_alarms <= 5
