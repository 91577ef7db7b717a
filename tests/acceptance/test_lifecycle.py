import calendar
import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.model_server import ModelServer, Raw
from tests.scrapes import Scrape
from tests.service import TOKEN, eventually, ok

pytestmark = pytest.mark.slow


def trialyard(service, *arguments):
    environment = os.environ | {"TRIALYARD_URL": service.url, "TRIALYARD_TOKEN": TOKEN, "COLUMNS": "200"}
    command = [sys.executable, "-m", "trialyard", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def firing(service):
    alerts = ok(service.http.get("/v1/alerts", params={"state": "firing"}))["items"]
    return {(alert["kind"], alert["subject"]) for alert in alerts}


def test_a_model_is_warned_of_replaced_and_refused(own_service):
    soon = datetime.now(UTC).date() + timedelta(days=30)
    listing = Raw(200, {"data": [{"id": "withdrawn", "lifecycle": "retired"}]})
    with (
        ModelServer(lambda seen: listing) as listed,
        ModelServer(lambda seen: (hung.closing.wait(), listing)[1]) as hung,
    ):
        settings = f"""
            [providers.local.lifecycle]
            m = {{retires_on = {soon}, replacement = "claude/m"}}
            gone = {{retires_on = 2020-01-01, replacement = "claude/m"}}
            unused = {{retires_on = {soon}}}
        """
        for name, server in (("listed", listed), ("hung", hung)):
            settings += (
                f'[providers.{name}]\nkind = "openai"\nbase_url = "{server.url}"\nlist_models = true\n'
            )
        model, service = own_service(
            lambda seen: "yes" if seen.wire == "openai" or seen.case != "q0" else "no", settings
        )
        test_set = service.questions(3)

        def refusal(name):
            response = service.http.post(
                "/v1/jobs/dry-run",
                json={"test_set": test_set, "models": {"default": name}, "budget_usd": "unlimited"},
            )
            return response.json()["detail"] if response.is_client_error else None

        assert "local/gone was retired on 2020-01-01; its replacement is claude/m" in refusal("local/gone")
        assert "listed/withdrawn is retired" in eventually(lambda: refusal("listed/withdrawn"))
        assert refusal("listed/left-out") is None
        assert model.requests == []

    job = {"test_set": test_set, "models": {"default": {"model": "local/m", "max_tokens": 77}}, "trials": 2}
    ok(service.http.post("/v1/schedules", json={"name": "nightly", "cron": "0 0 29 2 *", "job": job}))
    report = service.finish(ok(service.http.post("/v1/schedules/nightly/run"))["id"])
    assert any(f"local/m retires on {soon}" in note for note in report["notes"])
    eventually(lambda: firing(service) == {("model_retiring", "local/m")})
    ends = Scrape.of(service.http).by("model", "model_retirement_timestamp_seconds")
    assert ends == {"local/m": calendar.timegm(soon.timetuple())}
    assert "trialyard models compare local/m\n" in trialyard(service, "models", "list").stdout

    compared = trialyard(service, "models", "compare", "local/m", "--json")
    assert compared.returncode == 0, compared.stderr
    assert json.loads(compared.stdout)["cases"]["lost"] == ["q0"]
    assert [(seen.wire, seen.max_tokens) for seen in model.requests[6:]] == [("anthropic", 77)] * 6
    for arguments, words in (
        (["claude/m"], "--with: claude/m has no replacement on record"),
        (["local/gone"], "no complete job has used local/gone"),
        (["local/m", "--with", "m"], "--with: a model is written provider/model"),
    ):
        refused = trialyard(service, "models", "compare", *arguments)
        assert (refused.returncode, words in refused.stderr) == (2, True), refused.stderr

    job["models"] = {"default": "claude/m"}
    ok(service.http.put("/v1/schedules/nightly", json={"name": "nightly", "cron": "0 0 29 2 *", "job": job}))
    eventually(lambda: not firing(service))
