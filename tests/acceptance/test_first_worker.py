"""Requests that come after the API is ready, and before the first worker is."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from api.app import create_app
from api.first_worker import PLANNING_ROUTES
from orchestrator.access import tokens
from orchestrator.database import migrate
from orchestrator.database.engine import connect
from orchestrator.providers import queries
from tests.service import TOKEN, eventually, freeze, jsonl, ok

pytestmark = pytest.mark.slow


def test_requests_wait_for_the_first_worker_and_hold_no_connection(own_service):
    _, service = own_service(lambda seen: "yes", lease_seconds=4)
    # A frozen worker of which nothing is known stands for one that is starting, however slow the machine is.
    freeze(worker := service.workers[0])
    eventually(lambda: ok(service.http.get("/readyz"))["workers"] == 0)
    service.sql("DELETE FROM processes WHERE role = 'worker'")
    job = {"test_set": service.questions(1), "models": {"default": "local/m"}}
    # More than the API has connections or threads.
    asked = [("/v1/jobs", job)] * 45 + [
        ("/v1/schedules", {"name": "nightly", "cron": "0 3 * * *", "job": job}),
        ("/v1/jobs/dry-run", job),
    ]
    with ThreadPoolExecutor(len(asked)) as pool:
        key = {"Idempotency-Key": "one"}
        answers = [pool.submit(service.http.post, path, json=body, headers=key) for path, body in asked]
        eventually(lambda: len(service.sql("SELECT FROM audit_log WHERE action = 'submit_job'")) == 45)
        assert ok(service.http.get("/readyz"))["workers"] == 0
        assert not any(answer.done() for answer in answers)
        worker.send_signal(signal.SIGCONT)
    [submitted, *_] = [ok(answer.result()) for answer in answers]
    assert service.finish(submitted["id"])["trials"]["passed"] == 1


def test_with_no_worker_coming_a_job_is_refused_with_the_cause(database_url, monkeypatch):
    monkeypatch.setattr(queries, "FIRST_WORKER_SECONDS", 0.3)
    migrate.upgrade(database_url)
    engine = connect(database_url)
    tokens.install(engine, "admin", TOKEN)
    app = create_app(engine)
    with TestClient(app, headers={"Authorization": f"Bearer {TOKEN}"}) as client:
        cases = jsonl([{"input": "Is it?", "expected": {"answer": "yes"}}]).encode()
        ok(client.post("/v1/test-sets/quiz/versions", files=[("files", ("cases.jsonl", cases))]))
        refused = client.post("/v1/jobs", json={"test_set": "quiz", "models": {"default": "local/m"}})
    engine.dispose()
    assert (refused.status_code, "run `trialyard worker`" in refused.text) == (503, True)
    named = {how["operationId"] for path in app.openapi()["paths"].values() for how in path.values()}
    assert PLANNING_ROUTES - named == {"dry_run_job_form"}
