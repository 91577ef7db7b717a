"""Firing, with the time given so that nothing sleeps."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from orchestrator.database.engine import connect
from orchestrator.schedules.firing import fire_due
from tests.service import TOKEN, eventually, jsonl, ok
from trialyard.cli.app import app


@pytest.fixture
def fire(service):
    engine = connect(service.database_url)

    def tick(now):
        """Whether nothing is left due. A schedule that is being judged is passed over until the next tick."""
        fire_due(engine, now)
        return not service.sql("SELECT 1 FROM schedules WHERE next_due_at <= %s", now)

    yield lambda day: eventually(lambda: tick(datetime(2090, 1, day, 12, tzinfo=UTC)))
    engine.dispose()
    for schedule in items(service, "schedules"):
        service.http.delete(f"/v1/schedules/{schedule['name']}")


def items(service, path, **query):
    return ok(service.http.get(f"/v1/{path}", params=query))["items"]


def spec(service, name, **fields):
    job = {"test_set": service.questions(2), "models": {"default": "local/m"}}
    return {"name": name, "cron": "0 2 * * *", "timezone": "Europe/Paris", "job": job} | fields


def create(service, name, **fields):
    return ok(service.http.post("/v1/schedules", json=spec(service, name, **fields)))


def test_many_schedulers_make_one_job_for_all_that_fell_due_in_their_downtime(service, fire):
    create(service, "once")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fire, [5] * 8))
    (night,) = items(service, "schedules/once/nights")
    assert service.finish(night["job_id"])["complete"]
    fire(5)
    schedule = ok(service.http.get("/v1/schedules/once"))
    assert (schedule["next_due_at"], schedule["history_nights"]) == ("2090-01-06T01:00:00Z", 1)
    service.http.post("/v1/schedules/once/pause")
    service.http.post("/v1/schedules/once/resume")
    fire(5)
    assert [each["job_id"] for each in items(service, "schedules/once/nights")] == [night["job_id"]]
    assert ok(service.http.get("/v1/schedules/once"))["firing"] == []


def test_the_scheduler_fires_what_is_due_by_itself(service, fire):
    create(service, "overdue")
    service.sql("UPDATE schedules SET next_due_at = now() - interval '3 days' WHERE name = 'overdue'")
    (night,) = eventually(lambda: items(service, "schedules/overdue/nights"))
    assert night["trigger"] == "cron"


def test_a_run_that_is_still_going_is_not_doubled_and_is_reported_if_it_goes_on(service, model, fire):
    release = threading.Event()
    model.handler = lambda seen: release.wait(120) and "yes"
    create(service, "slow")
    job_id = ok(service.http.post("/v1/schedules/slow/run"))["id"]
    assert ok(service.http.post("/v1/schedules/slow/run"))["id"] == job_id
    fire(1)
    assert items(service, "alerts", schedule="slow") == []
    fire(2)
    assert [alert["kind"] for alert in items(service, "alerts", schedule="slow")] == ["missed"]
    release.set()
    service.finish(job_id)
    fire(3)
    assert [night["trigger"] for night in items(service, "schedules/slow/nights")] == ["cron", "manual"]
    assert [alert["state"] for alert in items(service, "alerts", schedule="slow", kind="missed")] == [
        "resolved"
    ]


def test_a_budget_counts_the_whole_month_and_a_firing_that_it_stops_is_an_alert(service, fire):
    create(service, "thrifty")
    spent = service.finish(ok(service.http.post("/v1/schedules/thrifty/run"))["id"])["cost_usd"]
    ok(service.http.put("/v1/schedules/thrifty", json=spec(service, "thrifty", monthly_budget_usd=spent)))
    fire(1)
    (alert,) = items(service, "alerts", schedule="thrifty")
    assert alert["kind"] == "missed"
    assert f"has spent ${spent} of its monthly budget" in alert["summary"]
    assert service.http.post("/v1/schedules/thrifty/run").status_code == 409

    too_little = spec(service, "thrifty", monthly_budget_usd="0.001")
    ok(service.http.put("/v1/schedules/thrifty", json=too_little))
    fire(2)
    report = service.finish(items(service, "schedules/thrifty/nights")[0]["job_id"])
    assert (report["status"], report["stop"]["kind"]) == ("stopped", "budget")
    schedule = ok(service.http.get("/v1/schedules/thrifty"))
    assert (schedule["spent_this_month_usd"], schedule["firing"]) == (spent, ["incomplete"])


def test_a_paused_schedule_stays_paused_when_applied_and_catches_nothing_up(service, fire):
    create(service, "resting")
    ok(service.http.post("/v1/schedules/resting/pause"))
    assert ok(service.http.put("/v1/schedules/resting", json=spec(service, "resting", cron="@daily")))[
        "paused"
    ]
    fire(1)
    resumed = ok(service.http.post("/v1/schedules/resting/resume"))
    assert datetime.fromisoformat(resumed["next_due_at"]) > datetime.now(UTC)
    assert items(service, "schedules/resting/nights") == []


def test_what_could_never_run_is_refused_and_another_project_sees_nothing(service, fire):
    good = spec(service, "mine")
    for field, change in {
        "job.test_set": {"job": good["job"] | {"test_set": "absent"}},
        "monthly_budget_usd": {
            "monthly_budget_usd": 5,
            "job": good["job"] | {"models": {"default": "local/x"}, "budget_usd": "unlimited"},
        },
        "timezone": {"timezone": "Mars/Olympus"},
    }.items():
        assert service.http.post("/v1/schedules", json=good | change).json()["errors"][0]["field"] == field
    create(service, "mine")
    assert service.http.post("/v1/schedules", json=good).status_code == 409
    with service.client_with("viewer") as viewer, service.client_with("admin", "elsewhere") as stranger:
        for action in ("run", "pause", "resume", "seed", "accept"):
            assert viewer.post(f"/v1/schedules/mine/{action}").status_code == 403
            assert stranger.post(f"/v1/schedules/mine/{action}").status_code == 404
        assert ok(stranger.get("/v1/schedules"))["items"] == ok(stranger.get("/v1/alerts"))["items"] == []


def test_a_schedule_is_kept_in_a_file_and_its_alerts_are_read_from_the_command(
    service, model, fire, tmp_path
):
    def trialyard(*words, code=0):
        environment = {"TRIALYARD_URL": service.url, "TRIALYARD_TOKEN": TOKEN}
        result = CliRunner().invoke(app, list(map(str, words)), env=environment)
        assert result.exit_code == code, result.output
        return result

    cases = [{"id": f"q{n}", "input": "Well?" * (n + 1), "expected": {"answer": "yes"}} for n in range(10)]
    (tmp_path / "filed.jsonl").write_text(jsonl(cases))
    path = tmp_path / "nightly.yaml"
    text = "name: filed\ncron: 0 2 * * *\njob:\n  test_set: filed.jsonl\n  models: {default: %s/m}\n"
    path.write_text(text % "nowhere")
    assert "nightly.yaml:5: job.models" in trialyard("schedule", "apply", path, code=2).stderr
    path.write_text(text % "local")
    assert "warming up" in trialyard("schedule", "apply", path).stdout
    trialyard("schedule", "run", "filed")
    model.handler = lambda seen: "no"
    trialyard("schedule", "run", "filed")
    (applied,) = json.loads(trialyard("schedule", "apply", path, "--json").stdout)
    assert (applied["job"]["test_set"], applied["history_nights"]) == ("filed@1", 1)
    assert "drift alert" in trialyard("schedule", "show", "filed").stdout
    (alert,) = json.loads(trialyard("alert", "list", "--schedule=filed", "--kind=drift", "--json").stdout)
    shown = trialyard("alert", "acknowledge", alert["id"]).stdout
    assert "q0 from 100.0% to 0.0%" in shown
    assert "10" in trialyard(*shown.rpartition("Compare it: trialyard ")[2].split()).stdout
    trialyard("schedule", "delete", "filed")
    assert "deleted the schedule" in " ".join(trialyard("alert", "show", alert["id"]).stdout.split())
    assert "no schedule 'filed'" in trialyard("schedule", "pause", "filed", code=2).stderr
