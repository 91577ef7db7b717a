"""What Compose and Kubernetes ask of a role: a token for Prometheus, a probe, and a bounded exit."""

import socket
import threading
from contextlib import closing

import httpx2
import psycopg
import pytest
from typer.testing import CliRunner

from orchestrator.database import migrate
from orchestrator.database.engine import connect
from tests.service import eventually, ok
from trialyard.cli.app import app
from workers import pulse
from workers.scheduler import Scheduler
from workers.wakeups import Wakeups

pytestmark = pytest.mark.slow


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def health(port):
    try:
        answer = httpx2.get(f"http://127.0.0.1:{port}/healthz", trust_env=False)
    except httpx2.TransportError:
        return None
    return answer.status_code, answer.text.strip()


def test_the_scrape_token_reads_every_projects_metrics_and_nothing_else(own_service, monkeypatch):
    monkeypatch.setenv("TRIALYARD_SCRAPE_TOKEN", "for-prometheus")
    _, service = own_service(lambda seen: "yes", workers=0)
    ok(service.http.put("/v1/projects/support", json={}))
    with service.client("for-prometheus") as scraper:
        assert 'project="support"' in scraper.get("/metrics").text
        assert scraper.get("/v1/jobs").status_code == 403
    assert "for-prometheus" not in service.everything_kept()


@pytest.mark.parametrize(("token", "complaint"), [("same", "must differ"), ("a b", "goes in a header")])
def test_a_bad_scrape_token_is_refused_by_name(token, complaint):
    variables = {"TRIALYARD_DATABASE_URL": "postgresql://", "TRIALYARD_TOKEN": "same"}
    result = CliRunner().invoke(app, ["api"], env=variables | {"TRIALYARD_SCRAPE_TOKEN": token})
    assert result.exit_code == 2
    assert f"TRIALYARD_SCRAPE_TOKEN {complaint}" in result.stderr


def test_a_health_port_that_is_taken_is_named():
    variables = {"TRIALYARD_DATABASE_URL": "postgresql://", "TRIALYARD_REDIS_URL": "redis://"}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = CliRunner().invoke(app, ["scheduler", f"--health-port={port}"], env=variables)
    assert result.exit_code == 4
    assert f"cannot listen on port {port}" in result.stderr


def test_a_worker_answers_its_probe_and_hands_back_a_call_that_outlasts_its_grace(own_service):
    model, service = own_service(lambda seen: model.closing.wait() and "yes", workers=0)
    port = free_port()
    worker = service.start("worker", f"--health-port={port}", "--grace-seconds=0")
    eventually(lambda: health(port) == (200, "ok"))
    job_id = service.submit(service.questions(1))
    eventually(lambda: model.requests)
    worker.terminate()
    # Less than the usual grace.
    assert worker.wait(19) == 0
    assert [trial["status"] for trial in service.trials(job_id)] == ["queued"]


def test_a_scheduler_is_unhealthy_while_it_is_stuck_but_not_while_postgres_is_down(
    postgres, database_url, redis_url, monkeypatch
):
    monkeypatch.setattr(pulse, "STALE_SECONDS", 1)
    migrate.upgrade(database_url)
    port, leaving, engine = free_port(), threading.Event(), connect(database_url)
    with pulse.serving("127.0.0.1", port) as beating, closing(Wakeups(redis_url)) as broker:
        assert health(port) == (503, "starting")
        thread = threading.Thread(target=Scheduler(engine, broker, 15, beating).run_until, args=[leaving])
        thread.start()
        try:
            eventually(lambda: health(port) == (200, "ok"))
            with closing(psycopg.connect(database_url)) as blocker:
                blocker.execute("LOCK jobs")
                eventually(lambda: health(port) == (503, "stuck"))
                postgres.stop()
            eventually(lambda: health(port) == (200, "ok"))
        finally:
            leaving.set()
            thread.join()
            engine.dispose()
