"""Our own load, a rate limit and an outage cost a job time, and nothing else."""

import threading
import time
from collections import Counter
from contextlib import ExitStack
from decimal import Decimal

import pytest

from tests.busy_servers import BROKEN, THROTTLED, UNAVAILABLE, one_at_a_time, provider, with_quota
from tests.model_server import Drop, ModelServer, Raw
from tests.people import Person
from tests.service import adding, billed, eventually, ok


def parked(service, job_id):
    """The job, once it waits out an outage with no trial running."""

    def found():
        job = service.job(job_id)
        return job["waiting"] and job["waiting"]["stops_at"] and not job["progress"]["running"] and job

    return eventually(found)


@pytest.mark.slow
def test_a_server_that_takes_one_call_at_a_time_is_not_blamed_for_our_queue(own_service):
    handler = one_at_a_time(0.3, lambda seen: adding(seen, looks=1))
    model, service = own_service(handler, workers=2)
    # Alone, a trial takes 0.9 s. Behind the 31 others it would take 29 s.
    report = service.run(service.counter(32), caps={"seconds": 6})
    assert report["trials"]["passed"] == 32
    assert len(model.requests) == 32 * 3
    # Behind even one other call, it would be 600 ms.
    assert report["steps"]["agent"]["latency_ms"]["p50"] < 450
    assert model.peak < 32


def test_a_slow_model_with_room_for_all_gets_all_its_calls_and_is_still_capped(service, model):
    model.handler = lambda seen: time.sleep(1) or "yes"
    report = service.run(service.questions(40), caps={"seconds": 0.9})
    assert report["caps_hit"] == {"seconds": 40}
    assert model.peak > 8
    # Each worker ran at most two of them again alone, to be sure.
    assert len(model.requests) <= 40 + 4


def test_a_trial_that_our_queue_may_have_capped_is_run_again_alone(service, model):
    # Three calls are too few to show a queue, and the later two would be over the cap.
    model.handler = one_at_a_time(1, lambda seen: "yes")
    report = service.run(service.questions(3), "impatient/m", caps={"seconds": 1.7})
    assert report["trials"]["passed"] == 3
    assert Decimal(report["cost_usd"]) == billed(model.requests)
    assert report["steps"]["answer"]["latency_ms"]["max"] < 1700


@pytest.mark.slow
@pytest.mark.parametrize("fault", [UNAVAILABLE, BROKEN, THROTTLED, Drop()], ids=["503", "500", "429", "drop"])
def test_an_outage_parks_the_trials_and_loses_none(service, model, fault):
    over = threading.Event()

    def down_in_the_middle(seen):
        is_down = len(model.requests) > 20 and not over.is_set()
        return fault if is_down else adding(seen, looks=1)

    model.handler = down_in_the_middle
    job_id = service.submit(service.counter(40))
    waiting = parked(service, job_id)["waiting"]
    assert waiting["kind"] == ("rate_limit" if fault is THROTTLED else "outage")
    assert waiting["cause"].startswith("local/m: ")
    tried = len(model.requests)
    eventually(lambda: len(model.requests) >= tried + 3)
    assert len(model.requests) < tried + 20
    lost = (
        "SELECT count(*) FROM calls JOIN trials ON trials.id = trial_id WHERE job_id = %s AND state = 'lost'"
    )
    assert max(service.sql(f"{lost} GROUP BY trial_id", job_id), default=(0,)) <= (2,)
    over.set()

    report = service.finish(job_id)
    assert (report["trials"]["passed"], report["complete"]) == (40, True)
    assert service.job(job_id)["waiting"] is None
    calls = [call for trial in service.details(job_id) for call in trial["calls"]]
    assert Counter(call["state"] for call in calls)["answered"] == 40 * 3


def test_an_outage_shows_in_the_page_the_terminal_and_the_metrics(service, model, trialyard):
    model.handler = lambda seen: UNAVAILABLE
    job_id = service.submit(service.questions(3))
    parked(service, job_id)
    said = "local/m: HTTP 503: down for repairs. It goes on by itself"
    assert said in trialyard("report", job_id, code=3)
    with ExitStack() as stack:
        assert said in Person(service, stack, "viewer", "default").read(f"/jobs/{job_id}")
    metrics = service.http.get("/metrics").text
    assert 'trialyard_jobs_waiting{kind="outage",project="default"} 1.0' in metrics
    assert 'trialyard_queue_demand{project="default"} 3.0' not in metrics


def test_what_a_server_says_of_a_held_out_case_is_not_shown_with_the_wait(service, model):
    model.handler = lambda seen: Raw(500, {"error": {"message": f"cannot read {seen.messages}"}})
    job_id = service.submit(service.counter(name="hidden", holdout=True), holdout="only")
    assert parked(service, job_id)["waiting"]["cause"] == "local/m: HTTP 500"


def test_an_outage_that_lasts_stops_the_job_which_resumes_from_its_journal(service, model):
    model.handler = lambda seen: THROTTLED if len(seen.messages) > 2 else adding(seen)
    report = service.run(service.counter(2), "impatient/m")
    assert (report["status"], report["stop"]["kind"], report["complete"]) == ("stopped", "outage", False)
    assert "no call got through for 1 s" in report["stop"]["cause"]
    assert "slow down" in report["stop"]["cause"]
    assert (report["trials"]["skipped"], report["failures"], report["pass_hat_k"]) == (2, {}, {})

    model.handler = adding
    service.act(report["job_id"], "retry", skipped=True)
    resumed = service.finish(report["job_id"])
    assert (resumed["trials"]["passed"], resumed["stop"]) == (2, None)
    assert sum(bool(seen.output_tokens) for seen in model.requests) == 2 * 2
    assert Decimal(resumed["cost_usd"]) == billed(model.requests)


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "bad"), [(BROKEN, "q0"), (BROKEN, "q59"), (UNAVAILABLE, "q0")])
def test_one_request_that_always_breaks_the_server_is_an_error_and_no_outage(service, model, fault, bad):
    model.handler = lambda seen: fault if seen.case == bad else "yes"
    report = service.run(service.questions(60))
    assert (report["status"], report["trials"]["passed"]) == ("finished", 59)
    assert report["errors"] == {"provider": 1}


@pytest.mark.parametrize("fault", [BROKEN, UNAVAILABLE, THROTTLED], ids=["500", "503", "429"])
def test_a_job_whose_last_requests_are_always_turned_away_finishes_in_the_end(service, model, fault):
    def last_ones_break_it(seen):
        if int(seen.case[1:]) < 4:
            return "yes"
        eventually(lambda: len(model.requests) >= 8 and service.job(seen.job)["progress"]["passed"] == 4)
        return fault

    model.handler = last_ones_break_it
    report = service.run(service.questions(8), "impatient/m")
    assert (report["status"], report["trials"]["passed"], report["errors"]) == (
        "finished",
        4,
        {"provider": 4},
    )


@pytest.mark.slow
def test_with_no_time_allowed_for_an_outage_its_trials_are_errors(own_service):
    with ModelServer(lambda seen: UNAVAILABLE) as down:
        more = "max_outage_seconds = 0\nmax_retries = 1\nretry_seconds = 0.01"
        _, service = own_service(lambda seen: "yes", provider("down", down.url, more))
        report = service.run(service.questions(2), "down/m")
    assert (report["status"], report["errors"], report["cost_usd"]) == ("finished", {"provider": 2}, "0.00")


@pytest.mark.slow
def test_a_quota_that_is_not_stated_is_found_by_all_workers(own_service):
    with ModelServer(with_quota(15, 5, lambda seen: "yes")) as limited:
        _, service = own_service(lambda seen: "yes", provider("limited", limited.url), workers=2)
        report = service.run(service.questions(75), "limited/m")
    assert report["trials"]["passed"] == 75
    assert len(limited.requests) - 75 < 75


@pytest.mark.slow
@pytest.mark.parametrize("begun", [0, 8], ids=["not started", "in mid-trial"])
def test_a_throttled_job_gives_its_slots_to_other_jobs_and_pushes(own_service, begun):
    def first_calls_only(seen):
        """With `begun`, each trial has one answer before the server asks for a pause."""
        if begun and len(seen.messages) < 2:
            eventually(lambda: len(limited.requests) >= begun)
            return adding(seen)
        return Raw(429, {"error": {"message": "slow down"}}, {"Retry-After": "15"})

    with ModelServer(first_calls_only) as limited:
        more = "max_concurrency = 8\nmax_retries = 100"
        _, service = own_service(lambda seen: "yes", provider("limited", limited.url, more), concurrency=8)
        small = service.questions(1)
        throttled = service.submit(service.counter(200), "limited/m")
        eventually(lambda: (job := service.job(throttled))["waiting"] and job["progress"]["running"] == 8)
        assert service.run(small)["trials"]["passed"] == 1
        service.counter(name="pushed", tools="def add(state):\n    state['count'] += 1\n")
        job = service.job(throttled)
        assert (job["waiting"]["kind"], job["progress"]["queued"] + job["progress"]["running"]) == (
            "rate_limit",
            200,
        )
        # Only as many as were needed gave way, unless they had nothing to lose.
        assert (4 if begun else 0) <= job["progress"]["running"] < 8
        ok(service.http.post(f"/v1/jobs/{throttled}/cancel"))
