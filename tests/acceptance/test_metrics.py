import threading

import pytest

from tests.model_server import Drop, Raw, Say
from tests.scrapes import Scrape
from tests.service import adding, billed, eventually, jsonl, ok


def counted(service):
    """A scrape, once the scheduler has counted all that other tests left."""
    eventually(lambda: not service.sql("SELECT 1 FROM uncounted_jobs"))
    return Scrape.of(service.http)


def test_the_gauges_and_counters_agree_with_the_report_and_the_provider(service, model):
    model.handler = lambda seen: "no" if seen.case == "q0" or (seen.case, seen.trial) == ("q1", 0) else "yes"
    job_id = service.submit(service.questions(4, "measured"), trials=3)
    report = service.finish(job_id)
    scrape, mine = counted(service), {"project": "default", "test_set": "measured", "model": "local/m"}

    for name, end in (("pass_hat_k", "value"), ("pass_hat_k_low", "low"), ("pass_hat_k_high", "high")):
        assert scrape.by("k", name, **mine) == {k: rate[end] for k, rate in report["pass_hat_k"].items()}
    assert scrape.sum("pass_hat_k", k="3", **mine) == 0.5
    assert scrape.by("category", "failures", **mine) == {"wrong_answer": 4}
    assert scrape.sum("cost_usd_total", step="answer", **mine) == float(billed(model.requests))
    assert scrape.sum("tokens_total", kind="input", **mine) == sum(r.input_tokens for r in model.requests)
    assert scrape.sum("call_duration_seconds_count", **mine) == 12
    assert scrape.sum("call_duration_seconds_bucket", le="+Inf", **mine) == 12
    seconds = report["steps"]["answer"]["latency_ms"]["mean"] * 12 / 1000
    assert scrape.sum("call_duration_seconds_sum", **mine) == pytest.approx(seconds)
    assert job_id not in scrape.text
    assert not {"q0", "q1"} & {value for sample in scrape.samples for value in sample.labels.values()}


def test_an_outage_moves_no_gauge_and_its_retry_counts_each_call_once(service, model):
    test_set, mine = service.questions(2, "weathered"), {"test_set": "weathered"}
    service.run(test_set)
    model.handler = lambda seen: "no" if seen.case == "q0" else Raw(400, {"error": {"message": "down"}})
    job_id = service.submit(test_set)
    assert not service.finish(job_id)["complete"]
    during = counted(service)
    assert during.sum("pass_hat_k", **mine) == 1
    assert during.sum("provider_errors_total", kind="request", **mine) == 1

    model.handler = lambda seen: "yes"
    for action in ("retry", "regrade"):
        service.act(job_id, action)
        service.finish(job_id)
        after = counted(service)
        assert after.sum("pass_hat_k", **mine) == 0.5
        assert after.sum("call_duration_seconds_count", **mine) == 4
        assert after.sum("cost_usd_total", **mine) == float(billed(model.requests))


def test_a_job_on_chosen_cases_does_not_replace_the_whole_test_sets_result(service, model):
    model.handler = lambda seen: "no" if seen.case == "q0" else "yes"
    test_set = service.questions(2, "sampled")
    service.run(test_set)
    service.run(test_set, cases=["q0"])
    assert counted(service).sum("pass_hat_k", test_set="sampled") == 0.5


def test_provider_errors_are_counted_by_kind(service, model):
    faults = {
        "q0": [Raw(429, {"error": {"message": "slow down"}})],
        "q1": [Raw(503, "busy"), Raw(200, "<html>")],
        "q2": [Drop()],
    }
    model.handler = lambda seen: faults[seen.case].pop() if faults[seen.case] else "yes"
    report = service.run(service.questions(3, "stormy"))
    hung = []
    model.handler = lambda seen: "yes" if hung else (hung.append(seen), model.closing.wait(), "late")[-1]
    service.run(service.questions(1, "stormy"), "hasty/m")
    scrape = counted(service)
    kinds = scrape.by("kind", "provider_errors_total", test_set="stormy", model="local/m")
    assert kinds == {"rate_limit": 1, "server": 2, "connection": 1, "timeout": 0, "request": 0}
    assert scrape.sum("provider_errors_total", test_set="stormy", kind="timeout") >= 1
    assert scrape.sum("cost_usd_total", test_set="stormy", model="local/m") == float(report["cost_usd"])


def test_a_cap_is_counted_once_however_often_its_job_is_graded(service, model):
    model.handler = lambda seen: adding(seen, looks=5)
    job_id = service.submit(service.counter(2, "capped"), caps={"steps": 2})
    service.finish(job_id)
    counted(service)
    service.act(job_id, "regrade")
    service.finish(job_id)
    caps = counted(service).by("cap", "caps_hit_total", test_set="capped", step="agent", model="local/m")
    assert caps == {"steps": 2, "seconds": 0, "usd": 0}


def test_an_unknown_price_is_not_zero(service):
    service.run(service.questions(2, "priceless"), "local/unheard-of", budget_usd="unlimited")
    scrape = counted(service)
    assert scrape.sum("cost_usd_total", test_set="priceless") is None
    assert scrape.sum("unpriced_calls_total", test_set="priceless") == 2


def test_field_verdicts_are_counted_even_beside_a_nul(service, model):
    model.handler = lambda seen: Say('{"name": "Acme", "site": "Hull", "x\\u0000": "y"}')
    case = {"id": "a", "input": "Acme, of Leeds.", "expected": {"fields": {"name": "Acme", "site": None}}}
    service.run(service.push("fielded", {"cases.jsonl": jsonl([case])}), trials=2)
    verdicts = counted(service).by("verdict", "field_verdicts", test_set="fielded")
    assert verdicts == {"right": 2, "invented": 2, "wrong": 0, "missing": 0, "guessed": 0}


def test_the_queue_shows_what_waits_and_what_runs(service, model):
    release = threading.Event()
    model.handler = lambda seen: (release.wait(60), "yes")[1]
    before = Scrape.of(service.http)
    slots = before.sum("worker_slots")
    job_id = service.submit(service.questions(int(slots) + 3, "queued"))
    eventually(lambda: model.in_flight == slots)
    busy = Scrape.of(service.http)
    release.set()
    service.finish(job_id)
    figures = [
        busy.sum(f"queue_{name}", project="default") for name in ("depth", "running", "demand", "unserved")
    ]
    assert figures == [3, slots, slots + 3, 0]
    assert busy.sum("queue_age_seconds", project="default") > 0
    assert (busy.sum("workers"), busy.sum("schedulers")) == (2, 1)
    assert Scrape.of(service.http).sum("queue_demand", project="default") == 0
    starts = before.sum("sandbox_start_seconds_count") + slots + 3
    eventually(lambda: Scrape.of(service.http).sum("sandbox_start_seconds_count") >= starts)


def test_a_schedule_shows_its_times_and_its_budget_until_it_is_deleted(service, model):
    job = {"test_set": service.questions(2, "timed"), "models": {"default": "local/m"}}
    spec = {"name": "metered", "cron": "0 0 29 2 *", "job": job, "monthly_budget_usd": "5"}
    ok(service.http.post("/v1/schedules", json=spec))
    service.finish(ok(service.http.post("/v1/schedules/metered/run"))["id"])
    scrape, mine = counted(service), {"schedule": "metered"}
    assert scrape.sum("pass_hat_k", **mine) == 1
    assert scrape.sum("drift_firing", **mine) == 0
    assert scrape.sum("schedule_next_due_timestamp_seconds", **mine) % 86_400 == 0
    assert scrape.sum("budget_limit_usd", **mine) == 5
    assert scrape.sum("budget_spent_usd", **mine) == float(billed(model.requests))
    assert scrape.sum("cost_usd_total", **mine) == float(billed(model.requests))
    assert service.http.delete("/v1/schedules/metered").is_success
    assert Scrape.of(service.http).sum("pass_hat_k", **mine) is None


def test_only_a_scraper_or_an_admin_reads_the_metrics_and_only_of_their_project(service):
    service.run(service.questions(1, "private"))
    counted(service)
    assert service.http.get("/metrics", headers={"Authorization": ""}).status_code == 401
    for role in ("viewer", "runner"):
        with service.client_with(role) as client:
            assert client.get("/metrics").status_code == 403
    with service.client_with("scraper") as ours, service.client_with("scraper", "neighbours") as theirs:
        assert Scrape.of(ours).sum("pass_hat_k", test_set="private") == 1
        assert ours.get("/v1/models").status_code == 403
        assert {sample.labels.get("project", "") for sample in Scrape.of(theirs).samples} == {
            "",
            "neighbours",
        }
