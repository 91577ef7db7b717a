"""What stands before a page, tried on an application with one page and one form."""

import json
from typing import Annotated

import pytest
import sqlalchemy as sa
from fastapi import FastAPI, Form
from fastapi.responses import RedirectResponse
from fastapi.testclient import TestClient

from api.auditing import Concluding
from api.problems import answer_with_problems
from api.web.sessions import SESSION_COOKIE, Visitor, protect
from orchestrator.access import sessions, tokens
from orchestrator.database import migrate
from orchestrator.database.engine import connect
from orchestrator.errors import ForbiddenError


@pytest.fixture(scope="module")
def engine(postgres):
    postgres.start()
    url = postgres.create_database()
    migrate.upgrade(url)
    engine = connect(url)
    tokens.install(engine, "root", "root-secret")
    tokens.install(engine, "reader", "reader-secret", project="billing", role="viewer")
    yield engine
    engine.dispose()


@pytest.fixture(scope="module")
def app(engine):
    app = FastAPI()
    app.state.engine = engine
    app.add_middleware(Concluding, engine=engine)
    answer_with_problems(app)
    protect(app)

    @app.get("/pages/{rest:path}")
    def page(visitor: Visitor):
        return visitor

    @app.post("/notes")
    def add_note(visitor: Visitor, text: Annotated[str, Form()]):
        return RedirectResponse("/notes/7", 303)

    return app


def browser(app, token):
    with app.state.engine.begin() as db:
        secret = sessions.open_with_token(db, token)
    return TestClient(app, cookies={SESSION_COOKIE: secret}, follow_redirects=False)


def sql(engine, query):
    with engine.begin() as db:
        result = db.execute(sa.text(query))
        return result.all() if result.returns_rows else None


def test_a_stranger_is_sent_to_sign_in_and_then_back(app):
    stranger = TestClient(app, follow_redirects=False)

    page = stranger.get("/pages/a%2Fb?tag=x%26y")
    form = stranger.post("/notes", data={"text": "x"}, headers={"Referer": "http://testserver/pages/1?a=b"})

    assert page.headers["location"] == "/sign-in?next=%2Fpages%2Fa%252Fb%3Ftag%3Dx%2526y"
    assert (form.status_code, form.headers["location"]) == (303, "/sign-in?next=%2Fpages%2F1%3Fa%3Db")


def test_the_address_chooses_among_the_projects_that_a_token_reaches(app):
    root, reader = browser(app, "root-secret"), browser(app, "reader-secret")

    visitor = root.get("/pages/?project=billing").json()

    assert (visitor["name"], visitor["projects"]) == ("root", ["billing", "default"])
    assert (visitor["caller"]["project"], visitor["caller"]["name"]) == ("billing", "default/root")
    assert root.get("/pages/?project=none").status_code == 404
    assert reader.get("/pages/").json()["projects"] == ["billing"]
    assert reader.get("/pages/?project=default").status_code == 403
    assert reader.get("/pages/?project=%00").status_code == 422


def test_only_a_form_of_the_same_session_is_taken_and_logged(app, engine):
    mine, other = browser(app, "root-secret"), browser(app, "root-secret")
    csrf, others = (one.get("/pages/").json()["csrf_token"] for one in (mine, other))

    for wrong in ({}, {"csrf": ""}, {"csrf": "é"}, {"csrf": others}):
        assert mine.post("/notes", data={"text": "no"} | wrong).status_code == 403
    assert mine.post("/notes", data={"csrf": csrf, "text": "x" * 2**20}).status_code == 413
    assert mine.post("/notes", data={"csrf": csrf, "text": "yes", "tag": ["a", "b"]}).status_code == 303

    logged = "SELECT actor, action, status, result, request FROM audit_log WHERE action <> 'sign_in'"
    ((*entry, request),) = sql(engine, logged)
    assert entry == ["root", "add_note", 303, "/notes/7"]
    assert json.loads(request) == {"text": "yes", "tag": ["a", "b"]}


@pytest.mark.parametrize(
    "ending",
    [
        "UPDATE sessions SET expires_at = now()",
        "UPDATE tokens SET expires_at = now() WHERE name = 'brief'",
        "UPDATE tokens SET revoked_at = now() WHERE name = 'brief'",
        "DELETE FROM tokens WHERE name = 'brief'",
    ],
)
def test_a_session_ends_in_time_or_with_its_token(app, engine, ending):
    tokens.install(engine, "brief", secret := tokens.new_secret(), role="viewer")
    visitor = browser(app, secret)
    assert visitor.get("/pages/").status_code == 200
    assert visitor.cookies[SESSION_COOKIE] not in str(sql(engine, "SELECT * FROM sessions"))

    sql(engine, ending)

    assert visitor.get("/pages/").status_code == 303


def test_a_scrape_token_opens_no_session(app, engine):
    tokens.install(engine, "scraper", "scraper-secret", role="scraper")

    with pytest.raises(ForbiddenError):
        browser(app, "scraper-secret")


def test_every_answer_forbids_inline_script_and_keeps_out_of_caches(app):
    visitor = browser(app, "reader-secret")

    for path in ("/pages/", "/nothing", "/pages/%00"):
        headers = visitor.get(path).headers
        assert "script-src 'self';" in headers["content-security-policy"]
        assert "unsafe" not in headers["content-security-policy"]
        assert headers["cache-control"] == "no-store"
