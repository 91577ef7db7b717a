"""The client's conduct when the way to the service is unreliable. The acceptance tests cover its routes."""

import contextlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from orchestrator.errors import Problem
from orchestrator.jobs.spec import JobSpec
from trialyard import Client, NoServiceError, ServiceError

SPEC = JobSpec(test_set="quiz", models={"default": "local/m"})
HANG_UP = None
BAD_GATEWAY = (502, "<h1>Bad Gateway</h1>")


def page(*names, next_cursor=None):
    items = [
        {"name": name, "kind": "openai", "models": None, "priced_models": [], "workers": 1} for name in names
    ]
    return 200, json.dumps({"items": items, "next_cursor": next_cursor})


def problem(status, detail, *errors):
    return status, json.dumps({"status": status, "detail": detail, "errors": errors})


@contextlib.contextmanager
def answering(*answers):
    """A client of a server that gives these answers in turn, and the requests that it got."""
    seen, pending = [], list(answers)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append((self.path, self.headers))
            if answer := pending.pop(0):
                self.send_response(answer[0])
                for header in answer[2:]:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(answer[1].encode())

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            with Client(f"http://127.0.0.1:{server.server_port}", "secret") as client:
                yield client, seen
        finally:
            server.shutdown()


def test_a_list_is_read_to_its_end_through_an_outage():
    outage = (HANG_UP, BAD_GATEWAY, (*problem(503, "the database is away"), ("Retry-After", "1")))
    with answering(page("a", next_cursor="x&y"), *outage, page("b")) as (client, seen):
        assert [provider.name for provider in client.providers()] == ["a", "b"]
    assert seen[-1][0].endswith("cursor=x%26y")
    assert seen[-1][1]["Authorization"] == "Bearer secret"


def test_a_job_whose_reply_was_lost_is_sent_again_under_the_same_key():
    refusal = problem(422, "models.default: unknown", {"message": "unknown", "field": "models.default"})
    with answering(HANG_UP, refusal) as (client, seen), pytest.raises(ServiceError) as caught:
        client.submit(SPEC)
    first, second = (headers["Idempotency-Key"] for _, headers in seen)
    assert first
    assert first == second
    assert (caught.value.status, caught.value.detail) == (422, "models.default: unknown")
    assert caught.value.problems == (Problem(message="unknown", field="models.default"),)


def test_a_retry_that_may_have_arrived_is_not_sent_twice():
    with answering(HANG_UP) as (client, seen), pytest.raises(NoServiceError):
        client.retry("j1")
    assert len(seen) == 1


def test_having_no_worker_is_reported_at_once():
    with answering(problem(503, "no worker")) as (client, _), pytest.raises(ServiceError, match="no worker"):
        client.submit(SPEC)


@pytest.mark.parametrize("answer", [(200, "<html>Sign in</html>"), (404, "Not Found"), (302, "")])
def test_another_kind_of_server_is_no_service(answer):
    with answering(answer) as (client, _), pytest.raises(NoServiceError, match="Trialyard"):
        client.job("j1")


def test_a_closed_port_is_no_service():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        with Client(url, "secret", patience=0) as client, pytest.raises(NoServiceError, match=url):
            client.job("j1")


@pytest.mark.parametrize(("job_id", "sent"), [("a/b?c#d", "a%2Fb%3Fc%23d"), ("..", "%2E%2E")])
def test_an_id_stays_one_part_of_the_path(job_id, sent):
    with answering(problem(404, "no such job")) as (client, seen), pytest.raises(ServiceError):
        client.report(job_id)
    assert seen[0][0] == f"/v1/jobs/{sent}/report"


@pytest.mark.parametrize(
    ("url", "token"),
    [("localhost:8000", "secret"), ("http://me:secret@localhost", "t"), ("http://localhost", "secret\nx")],
)
def test_an_unusable_address_or_token_is_refused_without_being_repeated(url, token):
    with pytest.raises(ValueError, match="must") as caught:
        Client(url, token)
    assert "secret" not in str(caught.value)
