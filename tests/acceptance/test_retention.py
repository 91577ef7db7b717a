"""Old transcripts go, and every number stays."""

import pytest

from orchestrator.database.engine import connect
from orchestrator.retention import dropping
from tests.acceptance.test_erasure import columns_with
from tests.migration.reading import api_on, read_everything
from tests.service import eventually, ok

SAID = "Marzipan"
TRANSCRIPTS = ("/v1/trials/", "/trials", "/recording", "/exports/results", "/report/html")
CHANGE_BY_THEMSELVES = ("/readyz", "/metrics", "/v1/audit", "/v1/retention", "/v1/tokens")


def figures(service):
    with api_on(service.database_url) as client:
        answers = read_everything(client)
    assert not [one.url for found in answers.values() for one in found.values() if one.is_server_error]
    return {
        address: answer.text
        for route, found in answers.items()
        for address, answer in found.items()
        if not (
            route in CHANGE_BY_THEMSELVES
            or any(part + "\n" in route + "\n" or route.startswith(part) for part in TRANSCRIPTS)
        )
    }


def age(service, days, *job_ids):
    service.sql(
        "UPDATE jobs SET finished_at = now() - make_interval(days => %s) WHERE id = ANY(%s)", days, [*job_ids]
    )


@pytest.mark.slow
def test_retention_drops_transcripts_and_no_number_changes(own_service, monkeypatch):
    _, service = own_service(lambda seen: "yes" if seen.case != "q0" else f"{SAID} {seen.job}")
    service.questions(3)
    service.push("two", {"pipeline.yaml": "steps: [{name: first}, {name: second}]"}, "pipelines")
    job = {"test_set": "questions", "pipeline": "two", "models": {"default": "local/m"}}
    baseline = service.run("questions", pipeline="two")["job_id"]
    gated = job | {"gate": {"baseline": baseline, "min_pass_hat_k": {"1": 1.0}}}
    ok(service.http.post("/v1/schedules", json={"name": "nightly", "cron": "0 3 * * *", "job": gated}))
    night = service.finish(ok(service.http.post("/v1/schedules/nightly/run"))["id"])["job_id"]
    wanted = {"candidates": {"second": ["claude/m"]}, "requirements": {"min_accuracy": 0.1}, "budget_usd": 5}
    comparing = wanted | {"baseline": baseline}
    comparison = f"/v1/comparisons/{ok(service.http.post('/v1/comparisons', json=comparing))['id']}"
    eventually(lambda: ok(service.http.get(comparison))["status"] == "finished")
    heir = ok(service.http.get(comparison))["jobs"][1]["id"]
    engine = connect(service.database_url)

    def recording(job_id):
        return service.http.get(f"/v1/jobs/{job_id}/recording")

    age(service, 31, baseline, night)
    age(service, 29, heir)
    dropping.drop_due(engine)
    assert recording(night).is_success, "there is no policy yet"
    ok(service.http.put("/v1/projects/other"))
    ok(
        service.http.put(
            "/v1/retention", json={"transcript_days": 1}, headers={"X-Trialyard-Project": "other"}
        )
    )
    dropping.drop_due(engine)
    assert recording(night).is_success, "the policy is another project's"
    service.scheduler.terminate()
    service.scheduler.wait()
    assert ok(service.http.put("/v1/retention", json={"transcript_days": 30}))["jobs_due"] == 2

    monkeypatch.setattr(dropping, "TRIALS_AT_ONCE", 2)
    assert dropping.drop_batch(engine, night)
    assert [trial["record"] is None for trial in service.details(night)] == [True, True, False]
    assert recording(night).status_code == 409
    dropping.drop_due(engine)
    assert [trial["removed_by"] for trial in service.details(night) if not trial["record"]] == [
        "retention"
    ] * 3
    assert baseline in recording(heir).text, "a job that is kept inherits this one's replies"
    engine.dispose()

    everything = [job_id for (job_id,) in service.sql("SELECT id FROM jobs")]
    age(service, 31, *everything)
    before = figures(service)
    trials = [trial | {"cause": None} for trial in service.trials(baseline)]
    assert {table for table, _ in columns_with(service.database_url, SAID)} == {"calls", "grades", "trials"}
    for _ in range(2):  # A baseline goes in the turn after its heirs, and a scheduler starts with a turn.
        due = ok(service.http.get("/v1/retention"))["jobs_due"]
        service.start("scheduler")
        eventually(lambda due=due: ok(service.http.get("/v1/retention"))["jobs_due"] < max(due, 1))
    eventually(lambda: not columns_with(service.database_url, SAID))

    assert figures(service) == before
    assert service.trials(baseline) == trials
    service.sql("DELETE FROM reports")
    service.sql("DELETE FROM results")
    assert figures(service) == before
    for refusal in (
        recording(baseline),
        service.http.post(f"/v1/jobs/{baseline}/regrade"),
        service.http.post(f"/v1/jobs/{baseline}/retry"),
        service.http.post("/v1/comparisons", json=comparing),
    ):
        assert refusal.status_code == 409
        assert f"retention dropped the transcripts of job {baseline}" in refusal.json()["detail"]
    later = ok(service.http.post("/v1/jobs", json=gated))["id"]
    service.finish(later)
    assert ok(service.http.get(f"/v1/jobs/{later}/gate"))["baseline"]["job_id"] == baseline
