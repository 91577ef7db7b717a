"""Caps and budgets, measured where the money is spent: at the model server."""

import time
from collections import Counter, defaultdict
from decimal import Decimal

import pytest

from tests.model_server import Drop, Say
from tests.service import adding, billed, eventually, ok

GREEDY = 10**6
"""A reply that takes all the tokens that it is allowed."""


def limited(max_tokens, model="local/m"):
    return {"model": model, "max_tokens": max_tokens}


def by_trial(requests):
    groups = defaultdict(list)
    for seen in requests:
        groups[seen.case, seen.trial].append(seen)
    return groups


def test_five_trials_of_one_prompt_are_five_calls_each_priced_exactly(service, model):
    model.handler = lambda seen: Say("yes", input_tokens=11, output_tokens=7)
    report = service.run(service.questions(1), trials=5)
    assert sorted(seen.trial for seen in model.requests) == [0, 1, 2, 3, 4]
    assert {(seen.job, seen.case, seen.step) for seen in model.requests} == {
        (report["job_id"], "q0", "answer")
    }
    assert report["cost_usd"] == "0.00046"
    assert report["cost_per_passed_usd"] == "0.000092"


def test_an_agent_that_never_ends_gets_exactly_its_steps(service, model):
    model.handler = lambda seen: adding(seen, looks=99)
    report = service.run(service.counter(), trials=3, caps={"steps": 4})
    assert Counter(seen.trial for seen in model.requests) == {0: 4, 1: 4, 2: 4}
    assert (report["failures"], report["caps_hit"]) == ({"capped": 3}, {"steps": 3})


@pytest.mark.parametrize("provider", ["local", "claude"])
def test_no_trial_spends_past_its_cap(service, model, provider):
    model.handler = lambda seen: adding(seen, looks=99, output_tokens=400)
    report = service.run(service.counter(4), limited(500, f"{provider}/m"), trials=4, caps={"usd": "0.02"})
    spent = [billed(requests) for requests in by_trial(model.requests).values()]
    assert len(spent) == 16
    assert Decimal("0.015") < min(spent) <= max(spent) <= Decimal("0.02")
    assert min(seen.max_tokens for seen in model.requests) < 400
    assert report["caps_hit"] == {"usd": 16}
    assert Decimal(report["cost_usd"]) == sum(spent)


def test_the_customers_calls_count_towards_the_cap_but_are_not_steps(service, model):
    model.handler = lambda seen: Say("Go on.", output_tokens=400 if seen.step == "customer" else 1)
    test_set = service.counter(customer="You never stop.")
    report = service.run(test_set, limited(500), caps={"usd": "0.02", "steps": 100})
    assert report["caps_hit"] == {"usd": 1}
    assert billed(model.requests) <= Decimal("0.02")

    model.requests.clear()
    assert service.run(test_set, caps={"steps": 3})["caps_hit"] == {"steps": 1}
    assert Counter(seen.step for seen in model.requests) == {"agent": 3, "customer": 3}


def test_many_trials_at_once_never_pass_the_budget_and_a_larger_one_finishes_the_job(service, model):
    def slow_and_greedy(seen):
        time.sleep(0.2)
        return Say("yes", output_tokens=seen.max_tokens)

    model.handler = slow_and_greedy
    report = service.run(service.questions(40), limited(1000), budget_usd="0.2")
    assert Decimal("0.18") < billed(model.requests) <= Decimal("0.2")
    assert model.peak > 4
    assert (report["status"], report["stop"]["kind"], report["complete"]) == ("stopped", "budget", False)
    assert report["trials"] == {"total": 40, "passed": 19, "failed": 0, "error": 0, "skipped": 21}

    service.act(report["job_id"], "retry", skipped=True, budget_usd="1")
    finished = service.finish(report["job_id"])
    assert (finished["status"], finished["complete"], len(model.requests)) == ("finished", True, 40)
    assert Decimal(finished["cost_usd"]) == billed(model.requests)
    assert finished["plan"]["budget_usd"] == "1.00"


def test_a_call_that_only_others_reservations_block_waits_its_turn(service, model):
    report = service.run(service.questions(12), limited(4000), budget_usd="0.05")
    assert report["trials"]["passed"] == 12
    assert model.peak == 1


def test_a_tight_budget_buys_whole_trials_rather_than_the_start_of_many(service, model):
    model.handler = lambda seen: adding(seen, looks=3, output_tokens=500)
    report = service.run(service.counter(20), limited(500), budget_usd="0.15")
    assert billed(model.requests) <= Decimal("0.15")
    assert report["trials"]["passed"] == 5
    assert len(by_trial(model.requests)) <= 6


def test_a_lost_call_is_charged_its_reservation_and_its_cap_is_an_error(service, model):
    model.handler = lambda seen: Drop(Say("yes", output_tokens=GREEDY))
    report = service.run(service.questions(1), limited(1000), caps={"usd": "0.015"})
    assert report["errors"] == {"lost_calls": 1}
    assert report["failures"] == {}
    assert billed(model.requests) <= Decimal(report["cost_usd"]) <= Decimal("0.015")
    assert report["estimated_usd"] == report["cost_usd"]
    assert "needs a new job" in service.http.post(f"/v1/jobs/{report['job_id']}/retry").json()["detail"]


def test_a_report_gives_what_lost_calls_likely_cost_beside_what_the_budget_counts(
    service, model, trialyard, tmp_path
):
    def first_try_is_cut(seen):
        reply = Say("yes", input_tokens=50, output_tokens=90 if seen.case == "q0" else 290)
        return Drop(reply) if [each.case for each in model.requests].count(seen.case) == 1 else reply

    model.handler = first_try_is_cut
    report = service.run(service.questions(2), limited(8000), gate={"max_cost_usd": "0.05"})
    job_id = report["job_id"]
    assert Decimal(report["likely_cost_usd"]) == billed(model.requests) == Decimal("0.008")
    assert (report["likely_cost_per_passed_usd"], report["steps"]["answer"]["likely_cost_usd"]) == (
        "0.004",
        "0.008",
    )
    assert Decimal(report["cost_usd"]) == Decimal(service.job(job_id)["cost_usd"]) > Decimal("0.16")
    assert "Cost: likely $0.008 (at most $0.165)" in trialyard("report", job_id)
    trialyard("report", job_id, "--html", tmp_path / "report.html")
    assert "likely $0.008 (at most $0.165) in all" in (tmp_path / "report.html").read_text()
    (rule,) = ok(service.http.get(f"/v1/jobs/{job_id}/gate"))["rules"]
    assert (rule["status"], "likely $0.008 and at most $0.16" in rule["detail"]) == ("unmeasured", True)


def test_a_call_that_was_never_answered_likely_cost_what_its_step_usually_does(service, model):
    def last_one_hangs(seen):
        if seen.case == "q2":
            model.closing.wait()
        return Say("yes", input_tokens=50, output_tokens=90 if seen.case == "q0" else 290)

    model.handler = last_one_hangs
    job_id = service.submit(service.questions(3), limited(8000))
    eventually(lambda: service.job(job_id)["progress"]["passed"] == 2 and len(model.requests) == 3)
    service.act(job_id, "cancel")
    report = service.finish(job_id)
    assert (report["likely_cost_usd"], Decimal(report["cost_usd"]) > Decimal("0.08")) == ("0.006", True)


def test_usage_above_the_reservation_is_recorded_and_stops_the_job(service, model):
    model.handler = lambda seen: Say("yes", input_tokens=500_000)
    report = service.run(service.questions(100), limited(10))
    assert (report["status"], report["stop"]["kind"]) == ("stopped", "overrun")
    assert Decimal(report["cost_usd"]) == billed(model.requests)
    assert len(model.requests) <= 32


def test_grading_again_does_not_hide_an_overrun(service, model):
    def last_one_overruns(seen):
        if seen.case == "q0":
            return "yes"
        eventually(lambda: service.job(seen.job)["progress"]["passed"])
        return Say("yes", input_tokens=500_000)

    model.handler = last_one_overruns
    job_id = service.run(service.questions(2), limited(10))["job_id"]
    service.act(job_id, "regrade")
    assert service.finish(job_id)["stop"]["kind"] == "overrun"


def test_the_right_answer_after_the_time_cap_fails_and_is_paid_for(service, model):
    model.handler = lambda seen: time.sleep(1.5) or "yes"
    report = service.run(service.questions(1), caps={"seconds": 0.5})
    assert report["caps_hit"] == {"seconds": 1}
    assert Decimal(report["cost_usd"]) == billed(model.requests) > 0


def test_waiting_for_the_customer_is_not_the_trials_time(service, model):
    def slow_customer(seen):
        return time.sleep(3) or "###STOP###" if seen.step == "customer" else adding(seen)

    model.handler = slow_customer
    report = service.run(service.counter(customer="You are slow."), caps={"seconds": 2.5})
    assert report["trials"]["passed"] == 1


def test_a_tool_that_loops_and_ignores_sigterm_ends_at_the_cap_and_leaves_no_process(service, model):
    tools = (
        "import signal\n"
        "def add(state):\n"
        "    signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
        "    while True: pass\n"
    )
    model.handler = adding
    assert service.run(service.counter(tools=tools), caps={"seconds": 1})["caps_hit"] == {"seconds": 1}
    assert service.sandboxes() == []


def test_a_dry_run_spends_nothing_and_learns_the_likely_cost_from_history(service, model):
    model.handler = lambda seen: Say("yes", input_tokens=100, output_tokens=10)
    test_set = service.questions(3, "costed")
    job = {"test_set": test_set, "models": {"default": "local/m"}, "trials": 4, "caps": {"usd": "0.5"}}
    first = ok(service.http.post("/v1/jobs/dry-run", json=job))
    assert (first["total_trials"], first["worst_case_usd"], first["likely_usd"]) == (12, "6.00", None)
    assert model.requests == []
    assert ok(service.http.get("/v1/jobs", params={"test_set": "costed"}))["items"] == []

    service.run(test_set)
    assert ok(service.http.post("/v1/jobs/dry-run", json=job))["likely_usd"] == "0.0036"


def test_a_default_output_limit_leaves_room_in_a_small_budget(service, model):
    report = service.run(service.questions(2), budget_usd="0.1")
    assert (report["trials"]["passed"], {seen.max_tokens for seen in model.requests}) == (2, {4096})
