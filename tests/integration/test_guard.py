"""A request is refused for its token, role or size before any of its body is read."""

import asyncio
import re

import pytest
from fastapi.routing import iter_route_contexts

from api.app import create_app
from api.web.sessions import SESSION_COOKIE
from orchestrator.access import sessions, tokens
from tests.acceptance.test_every_route import ROLES, needed_by
from tests.integration.test_sessions import engine, sql  # noqa: F401

JSON, FORM, UPLOAD = (
    "application/json",
    "application/x-www-form-urlencoded",
    "multipart/form-data; boundary=b",
)
MB = 2**20


@pytest.fixture(scope="module")
def app(engine):  # noqa: F811
    for role in ROLES:
        tokens.install(engine, role, f"{role}-secret", project="billing", role=role)
    return create_app(engine)


def send(app, method, path, content_type, *, size=MB // 2, declared=True, **headers):
    """Gives the status, and the bytes of the body that the application took."""
    headers |= {"content-type": content_type} | ({"content-length": str(size)} if declared else {})
    scope = {"type": "http", "method": method, "path": path, "raw_path": path.encode(), "query_string": b""}
    scope |= {"scheme": "http", "client": ("127.0.0.1", 1), "asgi": {"spec_version": "2.4"}}
    scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]
    taken, statuses = 0, []

    async def receive():
        nonlocal taken
        taken += MB // 4
        return {"type": "http.request", "body": b" " * (MB // 4), "more_body": taken < size}

    async def answer(message):
        statuses.append(message.get("status"))

    asyncio.run(app(scope, receive, answer))
    return statuses[0], taken


def routes(app, *, pages):
    for route in iter_route_contexts(app.routes):
        if route.methods and route.path.startswith("/v1/") is not pages:
            yield from ((route.name, method, re.sub(r"\{.*?}", "1", route.path)) for method in route.methods)


def test_no_route_reads_a_body_for_a_token_or_role_that_it_refuses(app):
    for action, method, path in routes(app, pages=False):
        assert send(app, method, path, JSON, authorization="Bearer wrong") == (401, 0), action
        for role in ROLES[: (*ROLES, "operator").index(needed_by(action, method))]:
            status, taken = send(app, method, path, JSON, authorization=f"Bearer {role}-secret")
            assert (status in ((403, 422) if method == "GET" else (403,)), taken) == (True, 0), (action, role)


def test_no_page_reads_a_form_without_a_session_and_its_role(app):
    with app.state.engine.begin() as db:
        cookie = f"{SESSION_COOKIE}={sessions.open_with_token(db, 'viewer-secret')}"
    forms = [route for route in routes(app, pages=True) if route[1] == "POST" and "sign" not in route[0]]
    assert len(forms) > 10
    for action, method, path in forms:
        assert send(app, method, path, FORM) == (303, 0), action
        assert send(app, method, path, FORM, cookie=cookie) == (403, 0), action
    assert send(app, "POST", "/sign-in", FORM, size=2 * MB) == (413, 0)


def test_only_an_upload_by_a_runner_may_be_large(app):
    runner, scraper = ({"authorization": f"Bearer {role}-secret"} for role in ("runner", "scraper"))
    path = "/v1/recordings/large/versions"
    assert send(app, "POST", path, JSON, size=90 * MB, **scraper) == (403, 0)
    assert send(app, "POST", path, UPLOAD, size=90 * MB, **scraper) == (403, 0)
    assert send(app, "POST", path, JSON, size=90 * MB, **runner) == (413, 0)
    assert send(app, "POST", path, UPLOAD, size=300 * MB, **runner) == (413, 0)
    assert send(app, "PUT", "/v1/schedules/versions", UPLOAD, size=90 * MB, **runner) == (413, 0)
    assert send(app, "POST", path, JSON, size=90 * MB, declared=False, **runner) == (413, 1.25 * MB)
    logged = "SELECT actor, status FROM audit_log WHERE path LIKE '%large%' AND status = 403"
    assert sql(app.state.engine, logged) == [("scraper", 403)] * 2
