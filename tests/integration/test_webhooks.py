import base64
import hashlib
import hmac
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import sqlalchemy as sa
from structlog.testing import capture_logs

from orchestrator.access.caller import Caller
from orchestrator.alerts import outbox
from orchestrator.alerts.store import get_alert, raise_alert, resolve_alert
from orchestrator.alerts.views import CaseShift, Explanation
from orchestrator.database import migrate
from orchestrator.database.engine import connect
from orchestrator.errors import BadInputError
from tests.service import eventually
from workers.settings import load_alerting
from workers.webhooks import deliver

KEY = b"a key that signs"
SETTINGS = """
public_url = "https://evals.example/"
[providers.keyless]
kind = "openai"
base_url = "http://127.0.0.1:1/v1"
api_key_env = "NOT_SET_HERE"
[webhooks.pager]
url_env = "HOOK_URL"
secret_env = "HOOK_SECRET"
kinds = ["drift"]
[webhooks.chat]
url_env = "HOOK_URL"
format = "slack"
projects = ["default"]
[webhooks.others]
url_env = "HOOK_URL"
format = "slack"
projects = ["another"]
"""


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("HOOK_URL", f"http://127.0.0.1:{server.server_port}/private-path")
        monkeypatch.setenv("HOOK_SECRET", "whsec_" + base64.b64encode(KEY).decode())
        yield server
        server.shutdown()


@pytest.fixture
def config(receiver, tmp_path):
    (tmp_path / "trialyard.toml").write_text(SETTINGS)
    return tmp_path / "trialyard.toml"


@pytest.fixture
def engine(database_url):
    migrate.upgrade(database_url)
    engine = connect(database_url)
    cases = [
        CaseShift(case_id="<!channel>", before=1, after=0),
        CaseShift(case_id="kept-back", holdout=True, before=1, after=0),
    ]
    with engine.begin() as db:
        explanation = Explanation(cases=cases, comparison="/v1/jobs/b/compare/a")
        raise_alert(db, "default", "drift", "nightly", "It fell <@all>.", explanation=explanation)
    yield engine
    engine.dispose()


def execute(engine, statement):
    with engine.begin() as db:
        db.execute(sa.text(statement))


def deliveries(engine, webhook):
    with engine.connect() as db:
        alert = get_alert(db, Caller("default", "viewer", "test"), 1)
    return [(each.event, each.state, each.fault) for each in alert.deliveries if each.webhook == webhook]


def test_several_schedulers_send_an_event_once_signed_and_without_held_out_cases(engine, config, receiver):
    with engine.begin() as db:
        raise_alert(db, "default", "incomplete", "nightly", "Not of a kind that the pager wants.")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: deliver(load_alerting(config), name, engine), ["pager", "others"] * 4))
    ((headers, body),) = receiver.received
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    mac = hmac.new(KEY, signed, hashlib.sha256).digest()
    assert headers["webhook-signature"] == "v1," + base64.b64encode(mac).decode()
    event = json.loads(body)
    assert (event["type"], event["alert"]["explanation"]["held_out_cases"]) == ("alert.firing", 1)
    assert event["links"]["comparison"] == "https://evals.example/jobs/b/compare/a"
    assert b"kept-back" not in body


def test_a_failed_event_is_sent_again_before_its_resolution_and_the_url_is_not_kept(engine, config, receiver):
    receiver.status = 503
    with engine.begin() as db:
        resolve_alert(db, "default", "drift", "nightly", "It is back.")
    with capture_logs() as logs:
        deliver(load_alerting(config), "pager", engine)
    assert deliveries(engine, "pager") == [("firing", "pending", "HTTP 503"), ("resolved", "pending", None)]
    assert "HTTP 503" in str(logs)
    assert "private-path" not in str(logs)
    receiver.status = 204
    execute(engine, "UPDATE deliveries SET next_attempt_at = now()")
    deliver(load_alerting(config), "pager", engine)
    *firing, resolved = [
        (headers["webhook-id"], json.loads(body)["type"]) for headers, body in receiver.received
    ]
    assert set(firing) == {("event_1", "alert.firing")}
    assert resolved == ("event_2", "alert.resolved")
    assert [state for _, state, _ in deliveries(engine, "pager")] == ["delivered"] * 2


def test_a_dead_senders_event_is_taken_over_and_one_a_day_old_is_given_up(engine, config, receiver):
    deliver(load_alerting(config), "others", engine)
    with engine.begin() as db:
        assert outbox.claim(db, "pager")
    deliver(load_alerting(config), "pager", engine)
    assert receiver.received == []
    execute(engine, "UPDATE deliveries SET next_attempt_at = now()")
    deliver(load_alerting(config), "pager", engine)
    execute(engine, "UPDATE alert_events SET created_at = now() - interval '25 hours'")
    deliver(load_alerting(config), "chat", engine)
    assert len(receiver.received) == 1
    assert deliveries(engine, "chat") == [("firing", "abandoned", None)]


def test_in_slack_a_users_text_mentions_nobody(engine, config, receiver):
    deliver(load_alerting(config), "chat", engine)
    ((_, body),) = receiver.received
    *texts, links = (block["text"] for block in json.loads(body)["blocks"])
    assert {text["type"] for text in texts} == {"plain_text"}
    assert "<" not in json.loads(body)["text"] + str(texts)
    assert "&lt;!channel&gt; from 100.0% to 0.0%" in str(texts)
    assert "<https://evals.example/jobs/b/compare/a|comparison>" in links["text"]


def test_the_scheduler_sends_them_with_no_providers_key(
    engine, config, receiver, database_url, redis_url, monkeypatch
):
    monkeypatch.setenv("TRIALYARD_DATABASE_URL", database_url)
    monkeypatch.setenv("TRIALYARD_REDIS_URL", redis_url)
    with subprocess.Popen([sys.executable, "-m", "trialyard", "scheduler", "--config", config]) as scheduler:
        try:
            eventually(lambda: len(receiver.received) == 2)
        finally:
            scheduler.terminate()


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('url = "http://127.0.0.1:1/private-path"', "webhooks.x: needs secret_env"),
        ('format = "slack"', "either url or url_env"),
        ('format = "slack"\nurl = "ftp://127.0.0.1/private-path"', "webhooks.x.url: must be an http"),
        ('format = "slack"\nurl_env = "http://127.0.0.1:1/private-path"', "name of an environment variable"),
        ('format = "slack"\nurl_env = "HOOK_SECRET"', "the variable HOOK_SECRET must be an http"),
        (
            'url_env = "HOOK_URL"\nsecret_env = "NOT_SET_HERE"',
            "secret_env: the variable NOT_SET_HERE is not set",
        ),
        ('url_env = "HOOK_URL"\nformat = "slack"\nkinds = ["drfit"]', "webhooks.x.kinds.0"),
    ],
)
def test_a_bad_webhook_is_refused_at_the_start_without_repeating_a_secret(config, table, words):
    config.write_text(f"[webhooks.x]\n{table}\n")
    with pytest.raises(BadInputError, match=words) as refusal:
        load_alerting(config)
    assert "private-path" not in str(refusal.value)
    assert "whsec" not in str(refusal.value)
