"""The graders that need a model or a sandbox."""

import json
from collections import Counter
from decimal import Decimal

import pytest

from tests.model_server import Raw, Say
from tests.service import adding, billed, jsonl

PASS = {
    "reason": "Fine.",
    "verdict": "pass",
    "category": None,
    "field": None,
    "expected": None,
    "actual": None,
}
FAIL = PASS | {
    "verdict": "fail",
    "category": "invented_value",
    "field": "date",
    "expected": "none",
    "actual": "May",
}
JUDGE = {"type": "judge", "condition": "It invents no date."}
MODELS = {"default": "local/m", "judge": "claude/m"}


def graded_by(service, *graders, count=1, name="graded", **files):
    cases = [{"id": f"q{n}", "input": "When is it?", "expected": {"graders": graders}} for n in range(count)]
    return service.push(
        name, {"cases.jsonl": jsonl(cases)} | {f"{stem}.py": code for stem, code in files.items()}
    )


def judging(verdict, answer="In May."):
    reply = json.dumps(verdict) if isinstance(verdict, dict) else verdict
    return lambda seen: reply if seen.step == "judge" else answer


def test_a_judge_names_the_category_the_field_and_both_values(service, model):
    model.handler = judging(FAIL)
    report = service.run(graded_by(service, JUDGE), models=MODELS)
    (trial,) = service.details(report["job_id"])
    difference = trial["grades"][0]["differences"][0]
    assert trial["category"] == "invented_value"
    assert (difference["path"], difference["expected"], difference["actual"]) == ("date", "none", "May")
    asked = model.requests[-1].body
    assert "It invents no date." in json.dumps(asked["system"])
    assert "In May." not in json.dumps(asked["system"])
    assert asked["output_config"]["format"]["type"] == "json_schema"
    assert (report["steps"]["judge"]["calls"], trial["record"]["steps"]) == (1, 1)
    assert Decimal(report["cost_usd"]) == billed(model.requests)


@pytest.mark.parametrize("reply", ["PASS", json.dumps(PASS) + json.dumps(FAIL)])
def test_a_verdict_that_cannot_be_read_is_an_error_and_only_the_grading_is_repeated(service, model, reply):
    model.handler = judging(reply)
    report = service.run(graded_by(service, JUDGE), models=MODELS)
    assert (report["errors"], report["failures"]) == ({"grader": 1}, {})
    assert Counter(seen.step for seen in model.requests) == {"answer": 1, "judge": 3}

    model.handler = judging(PASS)
    service.act(report["job_id"], "retry")
    assert service.finish(report["job_id"])["trials"]["passed"] == 1
    assert Counter(seen.step for seen in model.requests) == {"answer": 1, "judge": 4}


@pytest.mark.parametrize("recorded", [True, False], ids=["with_settings", "stored_without_settings"])
def test_a_regrade_asks_the_judge_again_only_at_settings_that_it_has_not_had(service, model, recorded):
    def stricter_with_effort(seen):
        return judging(FAIL if seen.body.get("reasoning_effort") == "high" else PASS)(seen)

    def judge(effort):
        return {"judge": {"model": "local/m", "reasoning_effort": effort}}

    def regrade(**fields):
        service.act(job_id, "regrade", **fields)
        passed = service.finish(job_id)["trials"]["passed"]
        return passed, sum(seen.step == "judge" for seen in model.requests)

    model.handler = stricter_with_effort
    job_id = service.run(graded_by(service, JUDGE, count=2), models=MODELS | judge("low"))["job_id"]
    if not recorded:
        forget_settings(service, job_id)
    assert regrade(models=judge("high")) == (0, 4)
    assert regrade() == (0, 4)
    assert regrade(models=judge("low")) == (2, 4)


def test_a_judge_that_ran_at_an_earlier_default_limit_is_not_paid_again_for_being_named(service, model):
    model.handler = judging(PASS)
    job_id = service.run(graded_by(service, JUDGE), models=MODELS)["job_id"]
    forget_settings(service, job_id)
    plan = service.job(job_id)["plan"]
    assert plan["models"]["judge"]["settings"]["max_tokens"] != 4096
    plan["models"]["judge"]["settings"]["max_tokens"] = 4096
    service.sql("UPDATE jobs SET plan = %s WHERE id = %s", json.dumps(plan), job_id)
    service.sql("DELETE FROM reports WHERE job_id = %s", job_id)
    service.act(job_id, "regrade", models={"judge": MODELS["judge"]})
    assert (service.finish(job_id)["trials"]["passed"], len(model.requests)) == (1, 2)


def test_a_retry_is_answered_by_calls_that_were_stored_without_their_settings(service, model):
    model.handler = lambda seen: Raw(400) if len(model.requests) > 2 else adding(seen, looks=2)
    job_id = service.run(service.counter())["job_id"]
    forget_settings(service, job_id)
    model.requests.clear()
    model.handler = lambda seen: adding(seen, looks=2)
    service.act(job_id, "retry")
    assert (service.finish(job_id)["trials"]["passed"], len(model.requests)) == (1, 2)


def forget_settings(service, job_id):
    its_trials = "SELECT id FROM trials WHERE job_id = %s"
    service.sql(f"UPDATE calls SET settings_hash = NULL WHERE trial_id IN ({its_trials})", job_id)


def test_a_judges_outage_is_not_a_failure(service, model):
    model.handler = judging(Raw(400, {"error": {"message": "not today"}}))
    report = service.run(graded_by(service, JUDGE))
    assert report["errors"] == {"provider": 1}
    assert "favour their own work" in report["notes"][0]


def test_a_judge_sees_what_an_agent_did_and_never_what_it_says(service, model):
    def handler(seen):
        said = adding(seen)
        return json.dumps(PASS) if seen.step == "judge" else Say("I did it all perfectly.", said.tool_calls)

    model.handler = handler
    assert service.run(service.counter(expected={"graders": [JUDGE]}))["trials"]["passed"] == 1
    shown = json.loads(model.requests[-1].messages[-1]["content"])
    assert shown["record"] == {
        "actions": [{"tool": "add", "arguments": {}, "refused": False, "changes": {"/count": 1}}]
    }
    assert shown["source"] == {"input": "Add one.", "heard": [{"tool": "add", "result": "added"}]}
    assert "perfectly" not in json.dumps(model.requests[-1].body)


def test_a_judge_is_outside_the_trials_cap_and_inside_the_budget(service, model):
    model.handler = lambda seen: (
        Say(json.dumps(PASS), output_tokens=4000) if seen.step == "judge" else "Soon."
    )
    settings = {"model": "local/m", "max_tokens": 4096}
    report = service.run(graded_by(service, JUDGE, count=5), settings, caps={"usd": "0.01"}, budget_usd="0.1")
    assert (report["trials"]["passed"], report["trials"]["failed"], report["stop"]["kind"]) == (
        2,
        0,
        "budget",
    )
    assert billed(model.requests) <= Decimal("0.1")


def test_a_judge_can_be_added_afterwards_and_its_verdicts_replay(service, model):
    model.handler = judging(FAIL)
    job_id = service.run(graded_by(service, {"type": "contains", "value": "May"}, name="later"))["job_id"]
    judged = graded_by(service, JUDGE, name="later")
    refused = service.http.post(f"/v1/jobs/{job_id}/regrade")
    assert refused.json()["errors"][0]["field"] == "models.judge"
    for _ in range(2):
        service.act(job_id, "regrade", models={"judge": "claude/m"})
        assert service.finish(job_id)["failures"] == {"invented_value": 1}
    assert [seen.step for seen in model.requests] == ["answer", "judge"]

    lines = service.http.get(f"/v1/jobs/{job_id}/recording").text
    recording = service.push("judged", {"r.jsonl": lines}, "recordings")
    assert service.run(judged, f"replay/{recording}")["failures"] == {"invented_value": 1}


def test_similarity_by_embeddings_is_a_priced_call(service, model):
    vectors = {"Next spring.": [1, 0], "In May.": [0.8, 0.6], "Never.": [0, 1]}
    model.handler = lambda seen: (
        [vectors[t] for t in seen.texts] if seen.texts else ["In May.", "Never."][seen.trial]
    )
    grader = {"type": "similarity", "reference": "Next spring.", "threshold": 0.75, "method": "embeddings"}
    job = {"test_set": graded_by(service, grader), "models": {"default": "local/m"}}
    assert service.http.post("/v1/jobs", json=job).json()["errors"][0]["field"] == "models.embeddings"

    report = service.run(job["test_set"], models={"default": "local/m", "embeddings": "local/m"}, trials=2)
    marks = [trial["grades"][0]["graders"][0] for trial in service.details(report["job_id"])]
    assert [(mark["passed"], mark["score"]) for mark in marks] == [(True, 0.8), (False, 0)]
    assert Decimal(report["cost_usd"]) == billed(model.requests)


def test_a_teams_grader_that_raises_on_the_second_of_three_cases_spoils_only_that_one(service, model):
    code = (
        "import os\n"
        "def check(output, input, word):\n"
        "    print('looking at', output)\n"
        "    assert 'TEST_MODEL_KEY' not in os.environ\n"
        "    ratio = 1 / len(output.strip('?'))\n"
        "    return {'pass': word in output, 'score': ratio, 'reason': input}\n"
    )
    model.handler = lambda seen: {"q0": "May.", "q1": "?", "q2": "June"}[seen.case]
    grader = {"type": "python", "function": "checks.py:check", "arguments": {"word": "May"}}
    trials = service.trials(service.run(graded_by(service, grader, count=3, checks=code))["job_id"])
    assert [trial["status"] for trial in trials] == ["passed", "error", "failed"]
    assert (trials[1]["category"], trials[2]["cause"]) == ("grader", "When is it?")
    assert "checks.py:5: ZeroDivisionError" in trials[1]["cause"]


@pytest.mark.parametrize("body", ["return 0.9", "return None", "raise SystemExit(0)", "bytearray(2**33)"])
def test_a_teams_grader_that_gives_no_verdict_is_an_error(service, body):
    grader = {"type": "python", "function": "checks.py:check"}
    assert service.run(graded_by(service, grader, checks=f"def check(): {body}"))["errors"] == {"grader": 1}


@pytest.mark.parametrize(
    ("grader", "words"),
    [
        ({"type": "python", "function": "checks.py:chek"}, "did you mean 'check'"),
        ({"type": "python", "function": "check.py:check"}, "did you mean 'checks.py'"),
        ({"type": "json_schema", "schema": {"$ref": "https://example.invalid/s"}}, "a part of this file"),
        ({"type": "regex", "pattern": "("}, "not a valid regular expression"),
        ({"type": "regexp", "pattern": "a"}, "'regex'"),
    ],
)
def test_a_grader_that_cannot_work_is_refused_with_its_line(service, grader, words):
    case = {"id": "a", "input": "Is it?", "expected": {"graders": [grader]}}
    response = service.upload("bad", {"cases.jsonl": jsonl([case]), "checks.py": "def check(): pass"})
    problem = response.json()["errors"][0]
    assert (problem["file"], problem["line"]) == ("cases.jsonl", 1)
    assert problem["field"].startswith("expected.graders.0")
    assert words in problem["message"]
