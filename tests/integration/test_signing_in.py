"""Signing in and out, with a token, a link, and an OpenID provider on loopback."""

import base64
import html
import json
import re
import socket

import httpx2
import pytest
from fastapi.testclient import TestClient
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet, OctKey

from api.app import create_app
from api.web.sessions import Visitor
from orchestrator.access import sessions, tokens
from orchestrator.access.settings import SignIn
from tests.identity_provider import IdentityProvider
from tests.integration.test_sessions import engine, sql  # noqa: F401

# The provider is built on parts of Authlib that it has since deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:(authlib|oidc_provider_mock).*")

SITE = "http://localhost:8400"
DISCOVERY = "/.well-known/openid-configuration"
GROUPS = {"staff": {"*": "viewer"}, "payers": {"billing": "admin"}, "ops": {"*": "admin"}}
KEY = ECKey.generate_key("P-256", {"kid": "ours"})


@pytest.fixture(scope="module")
def app(engine):  # noqa: F811
    app = create_app(engine)

    @app.get("/me")
    def me(visitor: Visitor):
        return visitor

    return app


@pytest.fixture(scope="module")
def _provider():
    with IdentityProvider() as provider:
        yield provider


@pytest.fixture
def provider(_provider, app, monkeypatch):
    monkeypatch.setenv("CLIENT_SECRET", "hush")
    _provider.rewrite.clear()
    configure(app, _provider)
    return _provider


@pytest.fixture
def browser(app):
    yield TestClient(app, SITE, follow_redirects=False)
    app.state.sign_in = SignIn()


def configure(app, provider, **changes):
    oidc = {
        "issuer": provider.url,
        "client_id": "yard",
        "client_secret_env": "CLIENT_SECRET",
        "groups": GROUPS,
    }
    app.state.sign_in = SignIn(public_url=SITE, oidc=oidc | changes)


def begin(browser):
    page = browser.get("/sign-in", params={"next": "/me?a=b%26c"}).text
    return browser.get(html.unescape(re.search(r'href="([^"]*/sign-in/oidc[^"]*)"', page)[1]))


def sign_in(browser, provider, **claims):
    return browser.get(provider.approve(begin(browser).headers["location"], **claims))


def assert_refused(browser, answer, words, status=401):
    assert answer.status_code == status
    assert words in html.unescape(answer.text)
    assert browser.get("/me").status_code == 303


def test_a_token_signs_in_and_signing_out_ends_the_session_on_the_server(browser, app):
    assert_refused(browser, browser.post("/sign-in", data={"token": "wrong"}), "the token is not valid")

    entered = browser.post("/sign-in", data={"token": " reader-secret\n", "next": "/me?project=billing"})

    assert entered.headers["location"] == "/me?project=billing"
    assert re.search("HttpOnly.*SameSite=lax", entered.headers["set-cookie"])
    copy = TestClient(app, SITE, cookies=dict(browser.cookies), follow_redirects=False)
    assert browser.post("/sign-out").status_code == 403
    browser.post("/sign-out", data={"csrf": copy.get("/me").json()["csrf_token"]})
    assert (dict(browser.cookies), copy.get("/me").status_code) == ({}, 303)


@pytest.mark.parametrize("onward", ["//a.test", "/\\a.test", "https://a.test", "/\t/a.test", "a.test", "/\n"])
def test_signing_in_leads_only_to_this_site(browser, onward):
    assert browser.post("/sign-in", data={"token": "root-secret", "next": onward}).headers["location"] == "/"


@pytest.mark.parametrize("headers", [{"Sec-Fetch-Site": "same-site"}, {"Origin": "null"}, {"Origin": "//["}])
def test_another_site_cannot_sign_a_browser_in(browser, headers):
    answer = browser.post("/sign-in", data={"token": "root-secret"}, headers=headers)

    assert_refused(browser, answer, "another site", 403)


def test_behind_https_the_cookie_is_secure_and_the_hosts_own(browser):
    answer = browser.post("/sign-in", data={"token": "root-secret"}, headers={"X-Forwarded-Proto": "https"})

    assert re.fullmatch("__Host-trialyard_session=.*Path=/;.*Secure", answer.headers["set-cookie"])


def test_a_link_works_once_and_briefly(browser, app):
    with app.state.engine.begin() as db:
        link, late = (sessions.make_link(db, "reader-secret", onward).path for onward in ("/me", "/late"))
    sql(app.state.engine, "UPDATE sign_in_links SET expires_at = now() WHERE next = '/late'")
    assert link.rpartition("/")[2] not in str(sql(app.state.engine, "SELECT * FROM sign_in_links"))

    assert_refused(browser, browser.get(late), "has expired")
    assert_refused(browser, browser.get(link, headers={"Sec-Fetch-Site": "cross-site"}), "paste it", 403)
    assert browser.get(link, follow_redirects=True).json()["name"] == "reader"
    browser.cookies.clear()
    assert_refused(browser, browser.get(link), "has been used")


def test_a_link_ends_with_its_token(browser, app):
    tokens.install(app.state.engine, "gone", "gone-secret", role="viewer")
    with app.state.engine.begin() as db:
        link = sessions.make_link(db, "gone-secret", "/").path
    sql(app.state.engine, "UPDATE tokens SET revoked_at = now() WHERE name = 'gone'")

    assert_refused(browser, browser.get(link), "the token is revoked")


def test_groups_give_each_project_its_highest_role_as_the_settings_now_stand(browser, provider, app):
    answer = sign_in(browser, provider, email="a@example.com", groups=["staff", "payers", "other"])

    assert (answer.headers["location"], list(browser.cookies)) == ("/me?a=b%26c", ["trialyard_session"])
    home, billing = (browser.get("/me", params={"project": name}).json() for name in ("", "billing"))
    assert (home["name"], home["projects"]) == ("a@example.com", ["billing", "default"])
    assert (home["caller"]["project"], home["caller"]["role"]) == ("default", "viewer")
    assert (billing["caller"]["role"], billing["caller"]["all_projects"]) == ("admin", False)
    logged = sql(app.state.engine, "SELECT actor, action FROM audit_log ORDER BY id DESC LIMIT 1")
    assert logged == [("a@example.com", "sign_in")]

    configure(app, provider, groups={"payers": {"billing": "runner"}})
    assert browser.get("/me").json()["caller"]["role"] == "runner"
    assert browser.get("/me?project=default").status_code == 403
    for change in ({"groups": {"ops": {"*": "admin"}}}, {"issuer": "https://another.test"}):
        configure(app, provider, **change)
        assert browser.get("/me").status_code == 303


def test_groups_may_be_nested_or_only_in_the_user_info(browser, provider, app):
    configure(app, provider, groups_claim="realm.roles")
    provider.rewrite["/userinfo"] = lambda info: info | {"realm": {"roles": "ops"}}

    sign_in(browser, provider, email="boss@example.com", email_verified=False)

    caller = {"project": "default", "role": "admin", "name": "u1@127.0.0.1", "all_projects": True}
    assert browser.get("/me").json()["caller"] == caller


@pytest.mark.parametrize(
    ("claims", "words"),
    [
        ({"groups": ["other"]}, "in no group"),
        ({"groups": "staffers"}, "in no group"),
        ({}, "no claim 'groups'"),
    ],
)
def test_a_person_with_no_role_is_told_so(browser, provider, claims, words):
    assert_refused(browser, sign_in(browser, provider, **claims), words)


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(browser, provider, app):
    other = TestClient(app, SITE, follow_redirects=False)
    begin(other)
    answer = provider.approve(begin(browser).headers["location"], groups=["staff"])
    kept = dict(browser.cookies)

    assert_refused(other, other.get(answer), "began elsewhere")
    assert_refused(browser, browser.get(re.sub(r"(state=\w+)", r"\1x", answer)), "began elsewhere")
    assert browser.get(answer).status_code == 303
    other.cookies = kept
    assert_refused(other, other.get(answer), "refused: invalid_grant")


def test_a_refusal_or_a_mix_up_at_the_provider_is_shown(browser, provider):
    denied = httpx2.post(asked := begin(browser).headers["location"], data={"action": "deny"})
    state = httpx2.URL(asked).params["state"]
    assert_refused(browser, browser.get(f"{denied.headers['location']}&state={state}"), "access_denied")

    answer = provider.approve(begin(browser).headers["location"], groups=["staff"])
    assert_refused(browser, browser.get(f"{answer}&iss=https://another.test"), "another identity provider")


def reissuing(provider, changes, key=KEY, algorithm="ES256"):
    def reissue(grant):
        claims = json.loads(base64.urlsafe_b64decode(grant["id_token"].split(".")[1] + "=="))
        claims = {name: value for name, value in (claims | changes).items() if value is not None}
        return grant | {"id_token": jwt.encode({"alg": algorithm, "kid": "ours"}, claims, key)}

    provider.rewrite |= {"/oauth2/token": reissue, "/jwks": lambda _: KeySet([KEY]).as_dict()}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"nonce": "earlier"}, "'nonce'"),
        ({"nonce": None}, "'nonce'"),
        ({"aud": "another"}, "'aud'"),
        ({"aud": ["yard", "another"]}, "several audiences"),
        ({"azp": "another"}, "'azp'"),
        ({"iss": "https://another.test"}, "'iss'"),
        ({"exp": 1}, "expired"),
        ({"sub": "u2", "groups": None}, "someone else"),
    ],
)
def test_an_id_token_must_be_for_this_very_sign_in(browser, provider, changes, words):
    reissuing(provider, changes)

    assert_refused(browser, sign_in(browser, provider, groups=["staff"]), words)


def test_only_the_providers_present_key_counts(browser, provider):
    reissuing(provider, {}, ECKey.generate_key("P-256"))
    assert_refused(browser, sign_in(browser, provider, groups=["staff"]), "bad_signature")
    reissuing(provider, {}, OctKey.generate_key(256), "HS256")
    assert_refused(browser, sign_in(browser, provider, groups=["staff"]), "not allowed")

    reissuing(provider, {})
    assert sign_in(browser, provider, groups=["staff"]).status_code == 303
    provider.rewrite.clear()
    assert sign_in(browser, provider, groups=["staff"]).status_code == 303


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post", "none"])
def test_a_registered_client_proves_itself_as_the_provider_asks(browser, provider, app, monkeypatch, method):
    monkeypatch.setattr(
        "oidc_provider_mock._app.AuthorizationCodeGrant.TOKEN_ENDPOINT_AUTH_METHODS", [method]
    )
    client = provider.register(f"{SITE}/sign-in/callback", method)
    provider.rewrite[DISCOVERY] = lambda found: found | {"token_endpoint_auth_methods_supported": [method]}
    configure(app, provider, client_id=client["client_id"])
    assert_refused(browser, sign_in(browser, provider, groups=["staff"]), "invalid_client")

    monkeypatch.setenv("CLIENT_SECRET", client["client_secret"])
    if method == "none":
        configure(app, provider, client_id=client["client_id"], client_secret_env=None)

    assert sign_in(browser, provider, groups=["staff"]).status_code == 303


@pytest.mark.parametrize(
    ("served", "words"),
    [
        (lambda _: "<html>", "answered 200"),
        (lambda _: ("", 502), "answered 502"),
        (lambda found: found | {"issuer": found["issuer"] + "/"}, "as the provider spells it"),
        (lambda found: found | {"token_endpoint": "http://a.test"}, "token_endpoint: must be an https URL"),
    ],
)
def test_a_provider_that_is_set_up_wrongly_is_named(browser, provider, served, words):
    provider.rewrite[DISCOVERY] = served

    assert_refused(browser, begin(browser), words, 503)


def test_a_token_still_works_while_the_provider_is_down(browser, provider, app):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        configure(app, provider, issuer=f"http://127.0.0.1:{deaf.getsockname()[1]}")

        assert_refused(browser, begin(browser), "cannot be reached", 503)
        assert browser.post("/sign-in", data={"token": "root-secret"}).status_code == 303
