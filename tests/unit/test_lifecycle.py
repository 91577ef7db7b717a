from datetime import date, timedelta

import pytest

from orchestrator.errors import BadInputError
from orchestrator.lifecycle.standing import settle
from orchestrator.lifecycle.views import Notice
from tests.model_server import ModelServer, Raw
from workers import model_lists
from workers.settings import ProviderSettings, load_settings

TODAY = date(2030, 3, 1)
KEY = "sk-list-7d1c9a7e2b6d8035"


def after(days, **more):
    return Notice(retires_on=TODAY + timedelta(days=days), **more)


@pytest.mark.parametrize(
    ("notices", "state", "days_left", "ending"),
    [
        ({"settings": after(61)}, "deprecated", 61, False),
        ({"settings": after(60, state="legacy")}, "legacy", 60, True),
        ({"settings": after(0, state="deprecated")}, "retired", 0, True),
        ({"model list": after(-3, state="deprecated")}, "deprecated", -3, True),
        ({"model list": Notice(state="retired")}, "retired", None, True),
        (
            {"settings": Notice(state="active"), "model list": after(-3, state="retired")},
            "active",
            None,
            False,
        ),
        ({"settings": Notice(replacement="a/b"), "SDK": after(9, state="deprecated")}, "deprecated", 9, True),
        ({"model list": after(90), "SDK": after(9, state="deprecated")}, "deprecated", 90, False),
        ({"model list": Notice(), "SDK": after(9, state="deprecated")}, "deprecated", 9, True),
    ],
)
def test_the_more_trusted_source_decides(notices, state, days_left, ending):
    standing = settle("a/m", notices, TODAY)
    assert (standing.state, standing.days_left, standing.ending) == (state, days_left, ending)


@pytest.mark.parametrize(
    ("line", "field"),
    [
        ('state = "gone"', "state"),
        ("retires_on = 0", "retires_on"),
        ('retires_on = "86400"', "retires_on"),
        ('retires_on = "2030-02-30"', "retires_on"),
        ('replacement = "no-provider"', "replacement"),
        ("retires = 2030-01-01", "retires"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, line, field):
    path = tmp_path / "trialyard.toml"
    path.write_text(f'[providers.a]\nkind = "openai"\nbase_url = "http://127.0.0.1:1"\nlifecycle.m.{line}')
    with pytest.raises(BadInputError, match=rf"trialyard\.toml: providers\.a\.lifecycle\.m\.{field}: "):
        load_settings(path)


def test_every_date_in_the_sdks_table_is_read():
    from anthropic.resources.messages import DEPRECATED_MODELS

    notices = model_lists.sdk_notices(ProviderSettings(kind="anthropic", base_url="http://127.0.0.1:1"))
    assert notices.keys() == DEPRECATED_MODELS.keys()
    for name, notice in notices.items():
        assert DEPRECATED_MODELS[name].startswith(f"{notice.retires_on:%B} {notice.retires_on.day}")
    assert model_lists.sdk_notices(ProviderSettings(kind="openai", base_url="http://127.0.0.1:1")) == {}


@pytest.mark.parametrize(
    ("url", "wanted", "listed"),
    [
        ("https://api.openai.com/v1", None, True),
        ("https://api.openai.com/v1", False, False),
        ("https://api.openai.com.example/v1", None, False),
        ("http://127.0.0.1:1", None, False),
        ("http://127.0.0.1:1", True, True),
    ],
)
def test_only_a_vendor_or_a_provider_that_opts_in_is_asked(url, wanted, listed):
    assert model_lists.is_listed(ProviderSettings(kind="openai", base_url=url, list_models=wanted)) == listed


def fetch(monkeypatch, kind, handler):
    monkeypatch.setenv("LIST_KEY", KEY)
    with ModelServer(handler) as server:
        url = server.url + ("/v1" if kind == "openai" else "")
        notices = model_lists.fetch_list(ProviderSettings(kind=kind, base_url=url, api_key_env="LIST_KEY"))
    return notices, server.requests


def test_anthropics_list_is_read_to_its_end_with_the_retired(monkeypatch):
    first = {"id": "a", "lifecycle": "deprecated", "retires_at": "2030-05-01T00:00:00Z"}
    pages = [
        {"data": [first], "has_more": True, "last_id": "a"},
        {"data": [{"id": "b", "lifecycle": "retired", "retires_at": None}], "has_more": False},
    ]
    notices, requests = fetch(
        monkeypatch, "anthropic", lambda seen: Raw(200, pages["after_id=a" in seen.path])
    )
    assert notices == {"a": Notice(state="deprecated", retires_on="2030-05-01"), "b": Notice(state="retired")}
    assert requests[0].path.startswith("/v1/models?")
    assert "=retired" in requests[0].path
    assert requests[0].headers["x-api-key"] == KEY


def test_what_makes_no_sense_in_a_list_is_left_out(monkeypatch):
    entries = [
        {"id": "a", "shutdown_date": "2030-05-01"},
        {"id": "b", "shutdown_date": "soon", "lifecycle": {"is": "odd"}},
        {"id": "c\0"},
        {"id": 7},
        None,
    ]
    notices, requests = fetch(monkeypatch, "openai", lambda seen: Raw(200, {"data": entries}))
    assert notices == {"a": Notice(retires_on="2030-05-01"), "b": Notice()}
    assert [(r.path, r.headers["authorization"]) for r in requests] == [("/v1/models", f"Bearer {KEY}")]


@pytest.mark.parametrize(
    "answer", [Raw(401, KEY), Raw(200, f"<html>{KEY}"), Raw(200, []), Raw(200, {"data": 1})]
)
def test_a_failed_listing_says_so_without_the_key(monkeypatch, answer):
    with pytest.raises(model_lists.UnlistedError) as raised:
        fetch(monkeypatch, "openai", lambda seen: answer)
    assert KEY not in str(raised.value)
