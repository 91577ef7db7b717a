"""The commands and settings of signing in, on a running service."""

import httpx2
import pytest
from typer.testing import CliRunner

from orchestrator.errors import BadInputError
from tests.service import TOKEN, ok
from trialyard.cli.app import app
from workers.settings import load_alerting, load_settings, load_sign_in

SETTINGS = """
public_url = "https://evals.example.com"
[oidc]
issuer = "https://login.example.com"
client_id = "yard"
client_secret_env = "CLIENT_SECRET"
groups.staff = {"*" = "viewer"}
"""


def test_open_prints_a_link_into_the_callers_project(service):
    ok(service.http.put("/v1/projects/linked"))
    variables = {"TRIALYARD_URL": service.url, "TRIALYARD_TOKEN": TOKEN, "TRIALYARD_PROJECT": "linked"}

    link = CliRunner().invoke(app, ["open"], env=variables).stdout.strip()

    assert TOKEN not in link
    assert httpx2.get(link).headers["location"] == "/?project=linked"
    assert service.http.post("/v1/sign-in-links", json={"next": "//a.test"}).status_code == 422


def test_only_the_api_needs_the_clients_secret(tmp_path, monkeypatch):
    (file := tmp_path / "trialyard.toml").write_text(SETTINGS)
    assert load_settings(file).public_url == load_alerting(file).public_url
    with pytest.raises(BadInputError, match="client_secret_env: the variable CLIENT_SECRET is not set"):
        load_sign_in(file)

    monkeypatch.setenv("CLIENT_SECRET", "hush")

    assert load_sign_in(file).oidc.role(["staff"], "any") == "viewer"


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("https://login", "http://login", "oidc.issuer: must be an https URL"),
        ("https://evals", "http://evals", "needs public_url, which must be an https URL"),
        ('"viewer"', '"owner"', r"oidc.groups.staff.\*: Input should be 'viewer'"),
        ('"*"', '"a b"', "must be the name of a project"),
        ('"CLIENT_SECRET"', '"pasted-secret"', "client_secret_env: must be the name of an environment"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, right, wrong, words):
    (file := tmp_path / "trialyard.toml").write_text(SETTINGS.replace(right, wrong))

    with pytest.raises(BadInputError, match=words):
        load_sign_in(file)
