"""From examples of completed work to model-labelled candidates, and on to cases."""

import json
from decimal import Decimal

import pytest

from tests.model_server import Raw, Say
from tests.service import billed, eventually, jsonl, ok

REPLY = {
    "declined": None,
    "input": "",
    "must": ["Order W1 is cancelled."],
    "must_not": ["Order W2 changes.", " "],
    "wrong_result": "I cancelled W2.",
    "why_wrong": "It is the other order.",
}
GAPS = {"missing": [{"kind": "An order that has \x1b[2Jshipped", "why": "It cannot be cancelled."}]}


def replying(by_example=None, **usage):
    def handler(seen):
        reply = GAPS if seen.step == "gaps" else (by_example or {}).get(seen.case, {})
        if not isinstance(reply, dict):
            return reply
        return Say(json.dumps(reply if seen.step == "gaps" else REPLY | reply), **usage)

    return handler


def candidates_of(service, test_set):
    found = ok(service.http.get("/v1/candidates", params={"test_set": test_set}))["items"]
    return {one["case"]["id"]: one for one in found}


def test_good_replies_become_candidates_and_each_bad_one_is_explained(service, model, trialyard, tmp_path):
    transcript = "Customer: Cancel  W1,\nplease.\nClerk: Done."
    replies = {
        "given": {"input": "The model's own words."},
        "quoted": {"input": "Cancel W1, please."},
        "reworded": {"input": "Kindly drop order W1."},
        "open": {"declined": "It has no outcome."},
        "prose": "Here is a case for you!",
        "lax": {"input": "Cancel", "must_not": []},
        "cut": Say('{"declined": null, "inp', stop="length"),
        "outage": Raw(500),
    }
    examples = [{"id": "given", "input": {"ask": "Cancel {{ W1 }}."}, "done": "Cancelled."}]
    examples += [{"id": name, "chat": transcript} for name in list(replies)[1:]]
    (path := tmp_path / "tickets.jsonl").write_text(jsonl(examples))
    model.handler = replying(replies)

    printed = trialyard("draft", "till", path, "--model=local/m", "--about=Returns.", "--json", code=3)

    result = json.loads(printed[printed.index("{") :])
    drafts = {one["example"]: one for one in result["drafts"]}
    assert [one["status"] for one in drafts.values()] == [*["drafted"] * 3, "declined", *["failed"] * 4]
    causes = {"prose": "not JSON", "lax": "must not change", "cut": "output limit", "outage": "HTTP 500"}
    assert {name: words for name, words in causes.items() if words in drafts[name]["cause"]} == causes
    assert result["missing"] == GAPS["missing"]
    assert (result["job"]["budget_usd"], Decimal(result["job"]["cost_usd"])) == (
        "5.00",
        billed(model.requests),
    )
    asked = {seen.case: seen for seen in model.requests}
    assert json.loads(asked["given"].messages[-1]["content"]) == {"about": "Returns.", "example": examples[0]}
    assert json.loads(asked["(all examples)"].messages[-1]["content"])["examples"] == examples
    assert all(seen.body["response_format"]["json_schema"]["strict"] for seen in asked.values())

    made = candidates_of(service, "till")
    assert {name: (one["case"]["input"], one["case"]["origin"]) for name, one in made.items()} == {
        "given": (examples[0]["input"], "real"),
        "quoted": ("Cancel W1, please.", "real"),
        "reworded": ("Kindly drop order W1.", "synthetic"),
    }
    assert all(one["model_labelled"] and one["drafted_by"] == "local/m" for one in made.values())
    case = made["given"]["case"]
    assert case["expected"]["graders"][0]["condition"] == (
        "All of these must hold:\n- Order W1 is cancelled.\nNone of these may happen:\n- Order W2 changes."
    )
    assert case["likely_wrong"]["output"] == "I cancelled W2."

    ok(service.http.post("/v1/test-sets/till/candidates/accept", json={"candidates": [made["given"]["id"]]}))
    ok(service.http.post(f"/v1/candidates/{made['reworded']['id']}/reject"))
    calls = len(model.requests)
    text = trialyard("draft", "--collect", result["job"]["id"], code=3)
    assert "Drafted 3 candidates for till from 8 examples" in text
    assert "\x1b" not in text
    assert len(model.requests) == calls
    states = {
        name: (one["status"], one["model_labelled"]) for name, one in candidates_of(service, "till").items()
    }
    assert states == {"given": ("accepted", False), "quoted": ("open", True), "reworded": ("rejected", True)}


def test_a_spent_budget_keeps_its_drafts_and_the_job_is_in_no_measure(service, model, trialyard, tmp_path):
    rows = "".join(f"Cancel order {number}.;Cancelled.\n" for number in range(4))
    (path := tmp_path / "done.csv").write_text(f"Input;What was done\n{rows}")
    model.handler = replying(output_tokens=4000)

    text = trialyard(
        "draft", "sparing", path, "--model=claude/m", "--max-tokens=4096", "--budget-usd=0.1", code=3
    )

    assert billed(model.requests) <= Decimal("0.1")
    assert "skipped: the budget was spent" in text
    assert len(candidates_of(service, "sparing")) == sum(seen.step == "draft" for seen in model.requests) > 0
    job_id = model.requests[0].job
    assert f"trialyard retry {job_id} --skipped --budget-usd" in text

    service.act(job_id, "retry", skipped=True, budget_usd=1)
    assert service.finish(job_id)["complete"]
    trialyard("draft", "--collect", job_id)
    assert (len(candidates_of(service, "sparing")), len(model.requests)) == (4, 5)

    def series():
        return [line for line in service.http.get("/metrics").text.splitlines() if "sparing" in line]

    eventually(lambda: not service.sql("SELECT 1 FROM uncounted_jobs WHERE job_id = %s", job_id))
    assert eventually(lambda: [line for line in series() if line.startswith("trialyard_cost_usd_total")])
    assert not [line for line in series() if line.startswith(("trialyard_pass", "trialyard_trials"))]


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"model": "nowhere/m"}, 422, "model: no worker has the provider"),
        ({"model": "local/unpriced"}, 422, "model: the price of local/unpriced is unknown"),
        ({"examples": [{"input": "Only asked."}]}, 422, "examples.0: does not show what the person did"),
        ({"examples": [{"id": 1, "a": "b"}, {"id": "1", "a": "c"}]}, 422, "has the id '1', which is taken"),
        ({"test_set": "x" * 92}, 422, "test_set: "),
        ({"test_set": "mine"}, 409, "a test set of your own"),
    ],
)
def test_a_draft_that_cannot_run_stores_nothing(service, fields, status, words):
    service.questions(1, "mine.examples")
    stored = service.sql("SELECT count(*) FROM versions")
    body = {"test_set": "refused", "examples": ["Asked, and done."], "model": "local/m"} | fields

    answer = service.http.post("/v1/drafts", json=body)

    assert (answer.status_code, words in answer.json()["detail"]) == (status, True), answer.text
    assert service.sql("SELECT count(*) FROM versions") == stored


def test_a_repeated_request_starts_one_job_and_long_examples_are_shortened_only_together(service, model):
    model.handler = replying()
    examples = [f"Start {number} {'word ' * 9000}end {number}" for number in range(3)]
    body = {"test_set": "long", "examples": examples, "model": "local/unpriced", "budget_usd": "unlimited"}

    first, second = (
        ok(service.http.post("/v1/drafts", json=body, headers={"Idempotency-Key": "long"}))["id"]
        for _ in "12"
    )

    assert first == second
    service.finish(first)
    sent = {seen.case: json.loads(seen.messages[-1]["content"]) for seen in model.requests}
    assert sent["example-3"] == {"example": examples[2]}
    together = sent["(all examples)"]["examples"]
    assert [(text[:7], text[-5:]) for text in together] == [(f"Start {n}", f"end {n}") for n in range(3)]
    assert sum(map(len, together)) < 101_000
    result = ok(service.http.post(f"/v1/jobs/{first}/drafts"))
    assert {one["cause"] for one in result["drafts"]} == {"the model's reply has no input"}
    assert "price of local/unpriced is unknown" in result["notes"][0]
