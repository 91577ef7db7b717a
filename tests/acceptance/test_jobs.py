"""A job's life over REST: order, progress, cancelling, grading again and replaying."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

from tests.model_server import Say
from tests.service import adding, billed, eventually, jsonl, ok


def test_a_key_submits_one_job_however_often_and_concurrently_it_is_sent(service):
    job = {"test_set": service.questions(1), "models": {"default": "local/m"}}

    def submit(body):
        return service.http.post("/v1/jobs", json=body, headers={"Idempotency-Key": "nightly-1"})

    with ThreadPoolExecutor(6) as pool:
        assert len({ok(response)["id"] for response in pool.map(submit, [job] * 6)}) == 1
    refused = submit(job | {"trials": 2})
    assert (refused.status_code, refused.json()["errors"][0]["field"]) == (422, "Idempotency-Key")


def test_cancelling_cuts_off_calls_in_flight_and_keeps_what_had_finished(service, model):
    model.handler = lambda seen: "yes" if seen.trial == 0 else model.closing.wait() and "late"
    job_id = service.submit(service.questions(3), trials=2)
    eventually(lambda: model.in_flight == 3 and service.job(job_id)["progress"]["passed"] == 3)
    assert service.job(job_id)["progress"]["running"] == 3

    assert service.act(job_id, "cancel")["status"] == "cancelled"
    eventually(lambda: not service.sandboxes())
    report = service.finish(job_id)
    assert report["trials"] == {"total": 6, "passed": 3, "failed": 0, "error": 0, "skipped": 3}
    assert not report["complete"]
    assert Decimal(report["cost_usd"]) - Decimal(report["estimated_usd"]) == billed(model.requests)


def test_a_small_job_does_not_wait_behind_a_large_one_whose_cases_all_go_once_first(service, model):
    turns = threading.Semaphore(0)
    model.handler = lambda seen: (seen.case == "c0" and adding(seen)) or (turns.acquire(timeout=60) and "yes")
    small = service.counter()
    large = service.submit(service.questions(50), trials=20)
    eventually(lambda: model.in_flight == 32)
    assert {seen.trial for seen in model.requests} == {0}

    job_id = service.submit(small, trials=3)
    turns.release()
    assert service.finish(job_id)["trials"]["passed"] == 3
    assert service.act(large, "cancel")["progress"]["passed"] == 1
    turns.release(100)


def test_two_workers_share_one_concurrency_limit(service, model):
    model.handler = lambda seen: time.sleep(0.05) or "yes"
    assert service.run(service.questions(30), "narrow/m")["trials"]["passed"] == 30
    assert model.peak == 2


def test_grading_again_calls_no_model_and_keeps_the_old_grade(service, model):
    def version(answer, question="Is it?"):
        case = {"id": "a", "input": question, "expected": {"answer": answer}}
        return service.push("regraded", {"cases.jsonl": jsonl([case])})

    first = service.run(version("no"), trials=2)
    job_id = first["job_id"]
    service.act(job_id, "regrade", test_set=version("yes"))
    second = service.finish(job_id)
    assert (first["trials"]["passed"], second["trials"]["passed"], len(model.requests)) == (0, 2, 2)
    assert (second["graded_against"]["version"], second["cost_usd"]) == (2, first["cost_usd"])
    assert [grade["status"] for grade in service.details(job_id)[0]["grades"]] == ["failed", "passed"]

    refused = service.http.post(f"/v1/jobs/{job_id}/regrade", json={"test_set": version("yes", "Really?")})
    assert refused.status_code == 422
    assert "case 'a' has another input" in refused.json()["detail"]


def test_an_exported_job_replays_to_the_same_verdicts_for_nothing(service, model):
    def handler(seen):
        if seen.step == "customer":
            return "###STOP###"
        return adding(seen, looks=[0, 99, 1][seen.trial]) if seen.case == "c0" else "No."

    model.handler = handler
    test_set = service.counter(2, customer="You want one more.")
    live = service.run(test_set, "claude/m", trials=3, caps={"steps": 3})
    lines = service.http.get(f"/v1/jobs/{live['job_id']}/recording").text
    recording = service.push("monday", {"monday.jsonl": lines}, "recordings")

    model.requests.clear()
    replayed = service.run(test_set, f"replay/{recording}", trials=3, caps={"steps": 3})
    assert live["failures"] == replayed["failures"] == {"no_change": 3, "capped": 1}
    assert (replayed["pass_hat_k"], replayed["cost_usd"], model.requests) == (live["pass_hat_k"], "0.00", [])
    assert "Replayed" in replayed["notes"][0]

    longer = service.run(test_set, f"replay/{recording}", trials=3)
    assert (longer["errors"], longer["caps_hit"]) == ({"recording": 1}, {})

    changed = service.counter(2, customer="You want one more.", input="Add two.")
    assert service.run(changed, f"replay/{recording}")["errors"] == {"recording": 2}


def test_a_failure_shows_its_exact_differences_and_the_model_never_saw_the_answers(service, model):
    model.handler = lambda seen: "###STOP###" if seen.step == "customer" else adding(seen)
    expected = {"changes": {"/count": 90210}}
    (trial,) = service.details(
        service.run(service.counter(customer="Your secret.", expected=expected))["job_id"]
    )
    assert trial["grades"][0]["differences"] == [
        {"path": "/count", "step": None, "kind": "different", "expected": 90210, "actual": 1}
    ]
    to_the_agent = json.dumps([seen.body for seen in model.requests if seen.step == "agent"])
    assert "90210" not in to_the_agent
    assert "Your secret." not in to_the_agent


def test_a_message_is_stored_once_however_long_the_conversation(service, model):
    model.handler = lambda seen: adding(seen, looks=10)
    (trial,) = service.details(service.run(service.counter())["job_id"])
    assert [len(call["added"]) for call in trial["calls"]] == [1] * 12
    assert [call["tools"] is not None for call in trial["calls"]] == [True] + [False] * 11


def test_a_job_records_what_it_takes_to_run_it_again(service, model):
    model.handler = lambda seen: Say('"yes"', model="m-2026-11")
    files = {"pipeline.yaml": "steps: [{name: decide, system: Be brief., schema: s.json}]", "s.json": "{}"}
    pipeline = service.push("brief", files, "pipelines")
    settings = {"model": "local/m", "temperature": 0.5}
    report = service.run(service.questions(1), settings, pipeline=pipeline, labels={"commit": 1234567})
    plan = report["plan"]
    assert report["trials"]["passed"] == 1
    assert plan["pipeline"]["hash"].startswith("1:")
    assert plan["models"]["decide"]["settings"]["temperature"] == model.requests[0].body["temperature"] == 0.5
    assert Decimal(plan["models"]["decide"]["price"]["rates"]["output"]) == 10
    assert (plan["labels"], report["steps"]["decide"]["served_models"]) == (
        {"commit": "1234567"},
        ["m-2026-11"],
    )


def test_follow_ups_go_to_the_cases_that_vary_within_the_budget_and_move_no_rate(service, model):
    def handler(seen):
        passes = {"q0": True, "q1": False, "q2": seen.trial != 1}[seen.case]
        return Say("yes" if passes else "no", input_tokens=1, output_tokens=1000)

    model.handler = handler
    settings = {"model": "local/m", "max_tokens": 1000}
    report = service.run(service.questions(3), settings, trials=2, follow_up=10, budget_usd="0.105")
    assert (report["status"], report["complete"], report["stop"]) == ("finished", True, None)
    assert (report["trials"]["total"], report["pass_hat_k"]["1"]["value"], len(report["pass_hat_k"])) == (
        6,
        0.5,
        2,
    )
    ((case_id, extra),) = report["follow_ups"]["cases"].items()
    assert (case_id, extra["rate"]["value"]) == ("q2", 1)
    assert extra["trials"] == {"total": 10, "passed": 4, "failed": 0, "error": 0, "skipped": 6}
    assert Decimal(report["cost_usd"]) == billed(model.requests) <= Decimal("0.105")

    service.act(report["job_id"], "regrade")
    assert service.finish(report["job_id"])["follow_ups"] == report["follow_ups"]
    assert len(model.requests) == 10


def test_lists_come_in_pages_with_nothing_twice_or_missing(service):
    job_id = service.run(service.questions(7))["job_id"]
    seen, cursor = [], ""
    while cursor is not None:
        page = ok(service.http.get(f"/v1/jobs/{job_id}/trials", params={"limit": 3, "cursor": cursor}))
        seen, cursor = [*seen, [trial["case_id"] for trial in page["items"]]], page["next_cursor"]
    assert seen == [["q0", "q1", "q2"], ["q3", "q4", "q5"], ["q6"]]
