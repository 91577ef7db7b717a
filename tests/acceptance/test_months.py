"""Spend counts in the month in which its call was made."""

from decimal import Decimal

import pytest

from tests.acceptance.test_teams import in_project
from tests.model_server import Say
from tests.service import eventually, ok

CALL = Decimal("0.0102")
MODEL = {"model": "local/m", "max_tokens": 1100}


def reply(seen):
    return Say("yes", input_tokens=100, output_tokens=1000)


def age(service, project):
    """Make all that the project has done so far two months older."""
    ago = "- interval '2 months'"
    service.sql(
        f"""
        WITH job AS (
            UPDATE jobs SET created_at = created_at {ago}, finished_at = finished_at {ago}
            WHERE project = %s RETURNING id
        ), night AS (
            UPDATE nights SET created_at = created_at {ago} WHERE job_id IN (TABLE job)
        ), fund AS (
            UPDATE funds SET month = month {ago} WHERE project = %s
        )
        UPDATE calls SET started_at = started_at {ago}
        WHERE trial_id IN (SELECT id FROM trials WHERE job_id IN (TABLE job))
        """,
        project,
        project,
    )


def spent(service, project):
    projects = ok(service.http.get("/v1/projects", params={"limit": 1000}))["items"]
    return next(Decimal(each["spent_this_month_usd"]) for each in projects if each["name"] == project)


def test_a_free_regrade_of_an_old_job_adds_nothing_to_this_month(service, model):
    model.handler = reply
    with in_project(service, "regraded"):
        test_set = service.questions(5)
        job_id = service.run(test_set, MODEL)["job_id"]
        age(service, "regraded")
        service.act(job_id, "regrade")
        service.finish(job_id)
    assert spent(service, "regraded") == 0
    with in_project(service, "regraded", monthly_budget_usd="0.07"):
        assert service.run(test_set, MODEL)["complete"]
    assert spent(service, "regraded") == 5 * CALL


@pytest.mark.parametrize("ending", ["answered", "cancelled"])
def test_a_job_that_runs_over_the_end_of_the_month_draws_on_each_month(service, model, ending):
    model.handler = lambda seen: model.closing.wait() and reply(seen)
    project = f"midnight-{ending}"
    with in_project(service, project, monthly_budget_usd="0.015"):
        job_id = service.submit(service.questions(6), MODEL)
        eventually(lambda: model.in_flight == 1)
        age(service, project)
        eventually(lambda: model.in_flight == 2)
        if ending == "cancelled":
            service.act(job_id, "cancel")
        else:
            model.closing.set()
        report = service.finish(job_id)
    each = Decimal(report["cost_usd"]) / 2
    funds = "SELECT reserved_usd, spent_usd FROM funds WHERE project = %s"
    assert service.sql(funds, project) == [(0, each), (0, each)]
    assert spent(service, project) == each >= CALL
    assert ending == "cancelled" or "the project's monthly budget of $0.015" in report["stop"]["cause"]


def test_a_schedules_new_budget_counts_and_limits_the_retry_of_an_old_run(service, model):
    model.handler = reply
    with in_project(service, "nightly"):
        job = {"test_set": service.questions(8), "models": {"default": MODEL}, "budget_usd": "0.025"}
        schedule = {"name": "old", "cron": "0 2 * * *", "job": job, "paused": True}
        ok(service.http.post("/v1/schedules", json=schedule))
        job_id = ok(service.http.post("/v1/schedules/old/run"))["id"]
        assert service.finish(job_id)["trials"]["passed"] == 2
        age(service, "nightly")

        service.act(job_id, "retry", skipped=True, budget_usd="0.035")
        assert service.finish(job_id)["trials"]["passed"] == 3
        assert Decimal(ok(service.http.get("/v1/schedules/old"))["spent_this_month_usd"]) == CALL

        ok(service.http.put("/v1/schedules/old", json=schedule | {"monthly_budget_usd": "0.035"}))
        service.act(job_id, "retry", skipped=True, budget_usd="1")
        report = service.finish(job_id)
        assert (report["trials"]["passed"], "schedule's monthly" in report["stop"]["cause"]) == (5, True)
        assert Decimal(ok(service.http.get("/v1/schedules/old"))["spent_this_month_usd"]) == 3 * CALL
        service.http.delete("/v1/schedules/old")
    assert spent(service, "nightly") == 3 * CALL
