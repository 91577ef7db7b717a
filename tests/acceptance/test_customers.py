"""The simulated customer, through the whole service."""

import json
from pathlib import Path

from tests import phones
from tests.model_server import Say

RECORDINGS = Path(__file__).parent / "recordings"


def test_the_customer_has_the_same_tools_on_every_call_and_cannot_use_them_to_open(service, model):
    def eager(seen):
        if seen.step == "agent":
            return "Goodbye."
        opening = [Say(tool_calls=[("toggle_airplane", {})]), "No signal.", "###STOP###"]
        return opening[[message["role"] for message in seen.messages].count("assistant")]

    model.handler = eager
    report = service.run(service.push("eager", phones.files(phones.CASES[:1])))
    calls = [seen.body for seen in model.requests if seen.step == "customer"]
    assert len({json.dumps(body["tools"]) for body in calls}) == 1
    assert [body.get("tool_choice") for body in calls] == ["none", "none", None]
    assert report["failures"] == {"unhealthy": 1}


def test_a_released_recording_of_a_customer_with_tools_replays(service):
    lines = (RECORDINGS / "customer-with-tools.jsonl").read_text()
    recording = service.push("released", {"released.jsonl": lines}, "recordings")
    report = service.run(service.push("toggled", phones.files(phones.CASES[:1])), f"replay/{recording}")
    assert report["trials"]["passed"] == 1, report["error_causes"]
