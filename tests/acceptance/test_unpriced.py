"""A model with no price runs only in work that asks for no money limit."""

import json
import tomllib
from datetime import UTC, datetime

import pytest

from api.web.job_form import JobForm
from orchestrator.database.engine import connect
from orchestrator.jobs.repeating import whole_job
from orchestrator.jobs.views import Job
from orchestrator.schedules.firing import fire_due
from tests.acceptance.test_graders import JUDGE, PASS, graded_by, judging
from tests.model_server import Raw
from tests.service import eventually, ok

UNPRICED = "local/next-4.5:8b"


def job_on(service, **fields):
    return {"test_set": service.questions(1), "models": {"default": UNPRICED}} | fields


def refusal(response):
    assert response.status_code == 422, response.text
    (problem,) = response.json()["errors"]
    return problem


@pytest.mark.parametrize("path", ["jobs", "jobs/dry-run", "schedules"])
@pytest.mark.parametrize("fields", [{}, {"budget_usd": 5}])
def test_it_is_refused_with_the_lines_that_give_its_price(service, model, path, fields):
    job = job_on(service, **fields)
    body = {"name": "unpriced", "cron": "@daily", "job": job} if path == "schedules" else job
    problem = refusal(service.http.post(f"/v1/{path}", json=body))
    _, *lines, otherwise = problem["message"].splitlines()
    settings = tomllib.loads("\n".join(lines).replace("PRICE", "1.5"))
    assert settings == {"providers": {"local": {"prices": {"next-4.5:8b": {"input": 1.5, "output": 1.5}}}}}
    assert "`budget_usd: unlimited`" in otherwise
    assert problem["field"].endswith("models.default")


def test_a_job_with_no_money_limit_shows_none_and_is_repeated_with_none(service, model, trialyard):
    job = job_on(service, budget_usd="unlimited")
    assert refusal(service.http.post("/v1/jobs", json=job | {"caps": {"usd": 1}}))["field"] == "caps.usd"
    assert ok(service.http.post("/v1/jobs/dry-run", json=job))["worst_case_usd"] is None
    report = service.run(**job)
    assert (report["trials"]["passed"], report["cost_usd"]) == (1, None)
    assert (report["plan"]["budget_usd"], report["plan"]["caps"]["usd"]) == ("unlimited", "unlimited")
    assert "no money limit applies" in report["notes"][0]
    assert "budget unlimited" in trialyard("regrade", report["job_id"])

    form = JobForm.of(whole_job(Job.model_validate(service.job(report["job_id"]))))
    assert (form.budget_usd, form.more) == ("unlimited", "")
    again = form.spec()
    assert ok(service.http.post("/v1/jobs", json=again.model_dump(mode="json")))["budget_usd"] == "unlimited"


def test_a_priced_job_with_no_budget_keeps_its_cap(service, model):
    job = job_on(service, models={"default": "claude/m"}, budget_usd="unlimited", trials=3)
    assert ok(service.http.post("/v1/jobs/dry-run", json=job))["worst_case_usd"] == "6.00"
    assert service.run(**job)["trials"]["passed"] == 3


@pytest.mark.parametrize("budget", ["none", "Infinity", "NaN", True])
def test_a_budget_is_an_amount_or_the_one_word(service, budget):
    problem = refusal(service.http.post("/v1/jobs", json=job_on(service, budget_usd=budget)))
    assert (problem["field"], "`unlimited`" in problem["message"]) == ("budget_usd", True)


def test_a_regrade_with_such_a_judge_must_lift_the_budget(service, model):
    model.handler = judging(PASS)
    test_set = graded_by(service, JUDGE)
    job_id = service.run(test_set, models={"default": "local/m", "judge": "claude/m"})["job_id"]
    asked = {"test_set": test_set, "models": {"judge": UNPRICED}}
    assert refusal(service.http.post(f"/v1/jobs/{job_id}/regrade", json=asked))["field"] == "models.judge"
    service.act(job_id, "regrade", budget_usd="unlimited", **asked)
    report = service.finish(job_id)
    assert (report["complete"], report["cost_usd"], report["plan"]["caps"]["usd"]) == (True, None, "2.00")


def test_a_job_that_was_stored_under_the_default_budget_is_retried_only_with_none(service, model):
    model.handler = lambda seen: Raw(400)
    report = service.run(**job_on(service, budget_usd="unlimited"))
    job_id, plan = report["job_id"], report["plan"] | {"budget_usd": "100.00"}
    service.sql("UPDATE jobs SET plan = %s WHERE id = %s", json.dumps(plan), job_id)
    service.sql("UPDATE budgets SET limit_usd = 100 WHERE job_id = %s", job_id)
    assert refusal(service.http.post(f"/v1/jobs/{job_id}/retry"))["field"] == "budget_usd"
    model.handler = lambda seen: "yes"
    assert service.act(job_id, "retry", budget_usd="unlimited")["budget_usd"] == "unlimited"
    assert service.finish(job_id)["complete"]


def test_a_schedule_keeps_the_word_and_one_stored_without_it_raises_an_alert(service, model):
    schedule = {"name": "priceless", "cron": "@daily", "job": job_on(service, budget_usd="unlimited")}
    ok(service.http.post("/v1/schedules", json=schedule))
    engine = connect(service.database_url)
    try:
        night = ok(service.http.post("/v1/schedules/priceless/run"))
        assert (night["budget_usd"], service.finish(night["id"])["complete"]) == ("unlimited", True)
        service.sql("UPDATE schedules SET spec = spec::jsonb #- '{job,budget_usd}' WHERE name = 'priceless'")

        def missed():
            fire_due(engine, datetime(2090, 1, 1, tzinfo=UTC))
            return ok(service.http.get("/v1/alerts", params={"schedule": "priceless", "kind": "missed"}))[
                "items"
            ]

        (alert,) = eventually(missed)
        assert "[providers.local.prices." in alert["summary"]
        assert "budget_usd: unlimited" in alert["summary"]
        assert len(model.requests) == 1
    finally:
        engine.dispose()
        service.http.delete("/v1/schedules/priceless")
