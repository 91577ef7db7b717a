"""What goes wrong outside the pipeline is never scored against it."""

from collections import Counter
from decimal import Decimal

import pytest

from tests.model_server import Raw, Say
from tests.service import KEY, adding, billed, ok

UNREADABLE = Raw(200, {"choices": []})
REJECTION = Raw(400, {"error": {"message": "not today"}})


def test_one_pass_and_three_outages_are_incomplete_until_only_those_three_are_retried(service, model):
    model.handler = lambda seen: REJECTION if seen.trial else "yes"
    first = service.run(service.questions(1), trials=4)
    assert first["trials"] == {"total": 4, "passed": 1, "failed": 0, "error": 3, "skipped": 0}
    assert not first["complete"]
    assert "not today" in first["error_causes"]["provider"]

    model.requests.clear()
    model.handler = lambda seen: "no" if seen.trial == 3 else "yes"
    job_id = service.act(first["job_id"], "retry")["id"]
    second = service.finish(job_id)
    assert sorted(seen.trial for seen in model.requests) == [1, 2, 3]
    assert (second["revision"], second["complete"], second["pass_hat_k"]["2"]["value"]) == (2, True, 0.5)
    assert ok(service.http.get(f"/v1/jobs/{job_id}/report", params={"revision": 1})) == first
    assert service.http.post(f"/v1/jobs/{job_id}/retry").status_code == 409


def test_a_later_attempt_pays_only_for_what_the_earlier_one_never_got(service, model):
    def failing_at_the_third(seen):
        return UNREADABLE if 3 <= len(model.requests) <= 5 else adding(seen, looks=2)

    model.handler = failing_at_the_third
    report = service.run(service.counter())
    (trial,) = service.details(report["job_id"])
    assert (trial["status"], trial["attempts"], trial["record"]["steps"]) == ("passed", 2, 4)
    assert Counter(call["state"] for call in trial["calls"]) == {"answered": 4, "lost": 3}
    answered = (Decimal(call["cost_usd"]) for call in trial["calls"] if call["state"] == "answered")
    assert sum(answered) == billed(model.requests)


@pytest.mark.parametrize("provider", ["local", "claude"])
def test_a_reply_that_always_ends_in_an_unknown_way_is_an_error_at_its_real_cost(service, model, provider):
    model.handler = lambda seen: Say("ye", stop="network_error")
    report = service.run(service.questions(4), f"{provider}/m")
    assert (report["status"], report["errors"]) == ("finished", {"provider": 4})
    assert Decimal(report["cost_usd"]) == billed(model.requests)


def test_a_call_that_hangs_is_a_fault_of_the_provider_and_not_the_time_cap(service, model):
    model.handler = lambda seen: (len(model.requests) == 1 and model.closing.wait() and "late") or "yes"
    report = service.run(service.questions(1), "hasty/m", caps={"seconds": 0.45})
    assert (report["trials"]["passed"], report["steps"]["answer"]["faults"]) == (1, 1)


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("bad_key", Raw(401, {"error": {"message": f"Incorrect API key provided: {KEY}"}})),
        ("quota", Raw(429, {"error": {"message": "no quota", "code": "insufficient_quota"}})),
        ("unknown_model", Raw(404, {"error": {"message": "no such model", "code": "model_not_found"}})),
    ],
)
def test_what_no_trial_can_survive_stops_the_job_and_the_key_is_kept_nowhere(service, model, kind, answer):
    model.handler = lambda seen: answer
    report = service.run(service.questions(100))
    assert (report["status"], report["stop"]["kind"], report["trials"]["failed"]) == ("stopped", kind, 0)
    assert len(model.requests) <= 40
    assert model.requests[0].headers["authorization"] == f"Bearer {KEY}"
    if kind == "bad_key":
        exported = service.http.get(f"/v1/jobs/{report['job_id']}/recording").text
        shown = str((report, service.details(report["job_id"]), exported))
        assert "Incorrect API key" in shown
        assert KEY not in shown + service.everything_kept()


@pytest.mark.parametrize(
    ("answer", "category"),
    [
        (Say("yes", stop="refusal"), "refused"),
        (Raw(400, {"error": {"message": "too long", "code": "context_length_exceeded"}}), "context_overflow"),
        (Say(tool_calls=[("add", "{")], stop="length"), "truncated"),
    ],
)
def test_what_the_model_itself_does_is_a_failure(service, model, answer, category):
    model.handler = lambda seen: answer
    report = service.run(service.counter())
    assert report["failures"] == {category: 1}
    assert report["conversation"]["tool_calls"]["max"] == 0


def test_a_customer_who_writes_nothing_is_an_error(service, model):
    model.handler = lambda seen: " " if seen.step == "customer" else adding(seen)
    assert service.run(service.counter(customer="You are shy."))["errors"] == {"customer": 1}


def test_a_runaway_tool_ends_its_own_trial_alone(service, model):
    tools = "def add(state):\n    state['count'] += 1\ndef look(state):\n    return len(bytearray(2**32))\n"
    model.handler = lambda seen: adding(seen, looks=seen.case == "c1")
    trials = service.trials(service.run(service.counter(3, tools=tools))["job_id"])
    assert [trial["status"] for trial in trials] == ["passed", "error", "passed"]
    assert "memory" in trials[1]["cause"]


def test_a_bug_in_a_tool_is_not_the_agents_failure(service, model):
    model.handler = adding
    report = service.run(service.counter(tools="def add(state):\n    state['count'] = one\n"))
    assert report["errors"] == {"environment": 1}
    assert "environment/tools.py:2: NameError" in report["error_causes"]["environment"]


def test_a_case_whose_expected_actions_are_refused_is_broken_and_costs_nothing(service, model):
    tools = "def add(state):\n    raise ValueError('the shop is shut')\n"
    report = service.run(service.counter(tools=tools, expected={"actions": [{"name": "add"}]}))
    assert report["errors"] == {"broken_case": 1}
    assert "the shop is shut" in report["broken_cases"][0]["cause"]
    assert model.requests == []


@pytest.mark.parametrize("provider", ["local", "claude"])
def test_a_reply_with_nul_or_a_lone_surrogate_is_stored_with_its_cost(service, model, provider):
    model.handler = lambda seen: "a\0b \ud800 \\u0000"
    (trial,) = service.details(service.run(service.questions(1), f"{provider}/m")["job_id"])
    assert trial["status"] == "failed"
    assert (
        trial["record"]["output"] == trial["calls"][0]["reply"]["message"]["content"] == "a\0b \ufffd \\u0000"
    )
    assert Decimal(trial["cost_usd"]) == billed(model.requests)
