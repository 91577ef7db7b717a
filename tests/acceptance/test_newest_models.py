"""A team's first job: a current model, no option set, and servers that refuse what their vendors refuse."""

import json
from collections import defaultdict

import pytest

from tests.model_server import ModelServer, Raw, Say
from tests.service import KEY, TOKEN, Service
from trialyard import samples
from trialyard.cli.job_file import JobFile
from trialyard.client import Client

pytestmark = pytest.mark.slow

# The SDKs name newer Claude models, which the list of prices does not have yet.
NEWEST = ["openai/gpt-6.3-astra", "anthropic/claude-opus-5-5", "anthropic/claude-fable-5-2"]


@pytest.fixture(scope="module")
def _vendors(postgres, redis, tmp_path_factory):
    """The providers come from the vendors' usual variables alone."""
    postgres.start()
    redis.start()
    with ModelServer() as model, pytest.MonkeyPatch.context() as environment:
        for vendor, path in (("OPENAI", "/v1"), ("ANTHROPIC", "")):
            environment.setenv(f"{vendor}_API_KEY", KEY)
            environment.setenv(f"{vendor}_BASE_URL", model.url + path)
        with Service(postgres.create_database(), redis.url, tmp_path_factory.mktemp("newest"), "") as service:
            yield model, service


@pytest.fixture
def model(_vendors):
    with _vendors[0].lent(lambda seen: "yes"):
        yield _vendors[0]


@pytest.fixture
def service(_vendors, model):
    return _vendors[1]


def submit_sample(service, folder, model_name, **fields):
    with Client(service.url, TOKEN) as client:
        spec = JobFile(folder / "job.yaml").push(client).model_dump(mode="json", exclude_unset=True)
    return service.submit(**spec | {"models": {"default": model_name}} | fields)


def thinking_before_the_samples_replies(folder):
    """Each reply follows more reasoning than 4,096 tokens could hold."""
    left = defaultdict(list)
    (recording,) = folder.glob("*-replies.jsonl")
    for trial in map(json.loads, recording.read_text().splitlines()[1:]):
        for call in trial["calls"]:
            left[trial["case"], trial["trial"], call["step"]].append(call)

    def handler(seen):
        # The recording has no reply to the customer's goodbye.
        call = (left[seen.case, seen.trial, seen.step] or [{"content": "You are welcome."}]).pop(0)
        calls = [(each["name"], each["arguments"]) for each in call.get("tool_calls", ())]
        phase = "commentary" if calls else "final_answer"
        return Say(call.get("content", ""), calls, thinking="Let me see.", output_tokens=4200, phase=phase)

    return handler


@pytest.mark.parametrize("name", NEWEST)
@pytest.mark.parametrize("folder", [samples.RETURNS, samples.INTAKE], ids=["agent", "pipeline"])
def test_the_demo_gives_the_verdicts_of_its_recording_on_the_newest_models(service, model, folder, name):
    def verdicts(job_id):
        service.finish(job_id)
        return sorted(
            (trial["case_id"], trial["status"], trial["category"]) for trial in service.trials(job_id)
        )

    model.handler = thinking_before_the_samples_replies(folder)
    live = submit_sample(service, folder, name, trials=1)
    (recording,) = folder.glob("*-replies.jsonl")
    recorded = verdicts(submit_sample(service, folder, f"replay/{recording.stem}", trials=1))
    assert verdicts(live) == recorded
    assert "passed" in {status for _, status, _ in recorded}
    assert model.refused == []


def test_a_setting_that_the_model_lacks_is_refused_at_submission_by_name(service):
    for name, setting, value in (
        ("anthropic/claude-sonnet-5", "temperature", 0),
        ("anthropic/claude-opus-5-5", "thinking", "disabled"),
        ("openai/gpt-6-sol", "seed", 1),
    ):
        job = {"test_set": service.questions(1), "models": {"default": {"model": name, setting: value}}}
        response = service.http.post("/v1/jobs", json=job)
        assert response.is_client_error
        assert f"models.default.{setting}" in response.text


def test_settings_that_a_model_has_reach_it(service, model):
    older = {"model": "openai/gpt-4o", "seed": 7, "stop": ["END"]}
    for settings in (older, {"model": "anthropic/claude-sonnet-5", "thinking": "disabled"}):
        report = service.run(service.questions(1), settings)
        assert report["trials"]["passed"] == 1
        assert [step["tokens_past_limit"] for step in report["plan"]["models"].values()] == [0]
    seeded, unthinking = (seen.body for seen in model.requests)
    assert (seeded["seed"], unthinking["thinking"]) == (7, {"type": "disabled"})


def test_what_the_model_did_fails_once_and_an_unknown_ending_is_tried_again(service, model):
    counted = {"prompt_tokens": 1000, "completion_tokens": 0}
    filtered = {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}], "usage": counted}
    answers = {"q0": Say(thinking="Hm"), "q1": Raw(200, filtered), "q2": Say("ye", stop="network_error")}
    model.handler = lambda seen: answers[seen.case] if len(model.requests) < 5 or seen.case != "q2" else "yes"
    report = service.run(service.questions(3), "openai/gpt-4o")
    found = {
        trial["case_id"]: (trial["category"], trial["cost_usd"]) for trial in service.trials(report["job_id"])
    }
    assert (found["q0"][0], found["q1"], found["q2"][0]) == ("truncated", ("refused", "0.0025"), None)
    assert [seen.case for seen in model.requests if seen.case != "q2"] in (["q0", "q1"], ["q1", "q0"])


@pytest.mark.parametrize("name", NEWEST[:2])
def test_an_agents_turn_of_thinking_alone_fails_its_trial_as_truncated(service, model, name):
    model.handler = lambda seen: Say(thinking="Let me see.")
    report = service.run(service.counter(), name)
    assert [trial["category"] for trial in service.trials(report["job_id"])] == ["truncated"]
    assert len(model.requests) == 1
