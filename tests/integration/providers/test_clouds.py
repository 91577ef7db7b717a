"""The cloud kinds and the Responses API, with keys, against a loopback server."""

import json
import threading
from decimal import Decimal
from typing import get_args

import pytest
from openai.types.responses import ResponseError
from pydantic import ValidationError

from orchestrator.calls.messages import Message, Tool, Usage
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.providers.price_list import offered_price
from orchestrator.providers.unsupported import unsupported_settings
from tests.integration.providers.conftest import KEY, raising
from tests.integration.providers.test_faults import START, error, fault
from tests.model_server import Drop, Raw, Say, bedrock_frame, bedrock_stream
from workers.blame import CallError
from workers.interrupt import Interrupt
from workers.providers import openai_client
from workers.providers.offers import offer_of
from workers.settings import ProviderSettings

BEARER = {"authorization": f"Bearer {KEY}"}
ROUTES = {
    "responses": ("/v1/responses", BEARER),
    "azure": ("/openai/v1/chat/completions", {"api-key": KEY}),
    "azure-dated": (
        "/openai/deployments/org%2Fmodel/chat/completions?api-version=2024-10-21",
        {"api-key": KEY},
    ),
    "azure-responses": ("/openai/v1/responses", {"api-key": KEY}),
    "azure-messages": ("/anthropic/v1/messages", {"api-key": KEY, "x-api-key": KEY}),
    "bedrock": ("/model/org%2Fmodel/invoke-with-response-stream", BEARER),
    "vertex": (
        "/v1/projects/acme/locations/europe-west1/publishers/anthropic/models/org%2Fmodel:streamRawPredict",
        BEARER,
    ),
}
FRAMES = {"Content-Type": "application/vnd.amazon.eventstream"}
AZURE = {"kind": "azure", "base_url": "https://acme.openai.azure.com", "identity": "environment"}
BEDROCK = {"kind": "bedrock", "region": "us-east-1", "identity": "environment"}
VERTEX = {"kind": "vertex", "region": "global", "project": "acme", "identity": "environment"}


def only(kind):
    return pytest.mark.parametrize("kind", [kind])


@pytest.fixture(params=list(ROUTES))
def kind(request):
    return request.param


def test_a_call_takes_its_clouds_path_and_key(model, kind):
    said = Say("Hi", [("find", {"id": "é"}, "c1")], input_tokens=5, cache_read=2, output_tokens=9)
    reply = model.get(said, tools=[Tool(name="find", parameters={})], headers={"X-Trialyard-Step": "agent"})
    assert (reply.message.content, reply.stop, reply.usage) == (
        "Hi",
        "tool_calls",
        Usage(input=5, cache_read=2, output=9),
    )
    assert json.loads(reply.message.tool_calls[0].arguments) == {"id": "é"}
    keys = {
        name: value for name, value in model.seen.headers.items() if "key" in name or name == "authorization"
    }
    assert (model.seen.path, keys) == ROUTES[kind]
    assert (model.seen.max_tokens, model.seen.step) == (100, "agent")


def test_faults_have_the_usual_classes(model):
    assert not fault(model, error(429), "retry").billed
    assert fault(model, Drop("Half of it"), "retry").billed
    assert fault(model, Raw(200, "<html>"), "retry").billed
    refused = fault(model, error(401, f"Bad key {KEY}"), "stop")
    assert (refused.rule.stop, str(refused)) == ("bad_key", "HTTP 401: Bad key [key]")


def test_a_call_in_flight_can_be_cut_off(model):
    interrupt, release = Interrupt(), threading.Event()
    model.server.handler = lambda seen: (interrupt.set(), release.wait(30), "late")[-1]
    with raising("abort"):
        model.ask(interrupt=interrupt)
    release.set()


@pytest.mark.parametrize(
    ("kind", "answer", "cause"),
    [
        ("azure", error(404, "It does not exist.", code="DeploymentNotFound"), "unknown_model"),
        ("bedrock", Raw(400, {"message": "The provided model identifier is invalid."}), "unknown_model"),
        (
            "bedrock",
            Raw(403, {"Message": "User is not authorized to perform: bedrock:InvokeModel"}),
            "bad_key",
        ),
        (
            "vertex",
            Raw(404, [{"error": {"code": 404, "message": "Publisher Model `x` was not found"}}]),
            "unknown_model",
        ),
    ],
)
def test_a_clouds_own_words_stop_the_job(model, answer, cause):
    assert fault(model, answer, "stop").rule.stop == cause


@only("bedrock")
def test_a_broken_bedrock_stream_is_never_a_reply(model):
    throttled = bedrock_frame({"message": "Slow down"}, "exception", exception="throttlingException")
    assert not fault(model, Raw(200, throttled, FRAMES), "retry").billed
    begun = bedrock_stream(START)
    for body in (begun, begun + throttled, begun[:-1] + b"?", b"not frames at all, but some text"):
        assert fault(model, Raw(200, body, FRAMES), "retry").billed


@only("responses")
def test_responses_are_not_stored_and_only_sealed_reasoning_goes_back(model):
    said = model.get(Say(tool_calls=[("find", {}, "c1")], thinking="Hmm")).message
    stored = {"type": "item_reference", "id": "msg_huge"}
    said = said.model_copy(update={"native": {"responses": [*said.native["responses"], stored]}})
    model.ask(said, Message(role="tool", tool_call_id="c1", content="Leeds"))
    assert model.seen.body["store"] is False
    assert [item["type"] for item in model.seen.body["input"]] == [
        "reasoning",
        "function_call",
        "function_call_output",
    ]


@only("responses")
def test_a_response_that_did_not_finish_is_a_fault(model):
    for status, trouble in (("in_progress", None), ("failed", {"code": "server_error", "message": "Oops"})):
        body = {"status": status, "error": trouble, "output": [], "usage": {"input_tokens": 3}}
        assert fault(model, Raw(200, body), "retry").billed


@only("responses")
def test_each_error_that_the_sdk_lists_for_a_response_is_retried_only_if_that_can_help(model):
    outcomes = {}
    for code in get_args(ResponseError.model_fields["code"].annotation):
        body = {"status": "failed", "error": {"code": code, "message": "No"}, "output": []}
        try:
            outcome = model.get(Raw(200, body)).stop
        except CallError as raised:
            outcome = raised.rule.action
        outcomes.setdefault(outcome, set()).add(code)
    assert outcomes["retry"] == {"server_error", "rate_limit_exceeded", "vector_store_timeout"}
    assert outcomes["refusal"] == {
        "bio_policy",
        "misalignment_policy_violation",
        "image_content_policy_violation",
    }
    assert model.get(error(403, code="misalignment_policy_violation")).stop == "refusal"


@pytest.mark.parametrize("kind", ["openai", "responses"])
def test_only_openai_itself_is_asked_for_the_tier_that_the_price_is_for(model, monkeypatch):
    model.ask()
    assert "service_tier" not in model.seen.body
    monkeypatch.setattr(openai_client, "list_provider_at", lambda url: "openai")
    model.open()
    model.ask()
    assert model.seen.body["service_tier"] == "default"


@pytest.mark.parametrize("kind", ["bedrock", "vertex"])
def test_a_cloud_gets_its_cache_mark_on_the_last_block(model):
    model.ask(cache="5m")
    assert "cache_control" not in model.seen.body
    assert model.seen.body["messages"][0]["content"] == [
        {"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral", "ttl": "5m"}}
    ]


@only("responses")
def test_a_limit_that_a_cap_lowered_below_the_least_is_not_sent(model):
    reply = model.ask(limit=15)
    assert (reply.stop, reply.usage, model.server.requests) == ("length", Usage(), [])


@only("responses")
def test_a_model_without_reasoning_is_asked_again_without_it(model):
    fault(model, error(400, "Encrypted content is not supported with this model."), "retry")
    assert model.get("Hi").message.content == "Hi"
    assert "include" not in model.seen.body


def input_rate(table, name):
    price = offered_price(offer_of("cloud", ProviderSettings(**table)), name)
    return price and price.rates.input


def test_a_deployment_is_priced_as_its_model_and_never_by_its_name():
    deployments = {"gpt-4o-mini": "gpt-4.1", "tuned": "mine"}
    table = AZURE | {"deployments": deployments, "prices": {"mine": {"input": 7, "output": 9}}}
    assert [input_rate(table, name) for name in ("gpt-4o-mini", "tuned", "gpt-4.1")] == [2, 7, None]
    assert input_rate(BEDROCK, "global.anthropic.claude-sonnet-4-5-20250929-v1:0") == 3
    assert input_rate(VERTEX, "claude-sonnet-4-5@20250929") == 3


def test_an_embedding_model_has_its_price_in_any_step():
    assert input_rate(AZURE | {"deployments": {"search": "text-embedding-3-small"}}, "search") == Decimal(
        "0.02"
    )


def test_a_setting_is_judged_by_the_api_that_would_carry_it():
    settings = ModelSettings(model="a/b", seed=1, stop=("x",), cache="5m")
    found = [list(unsupported_settings("azure", settings, api)) for api in (None, "responses", "messages")]
    assert found == [["cache"], ["seed", "stop", "cache"], ["seed"]]


def test_an_address_follows_from_the_region():
    assert ProviderSettings(**BEDROCK).base_url == "https://bedrock-runtime.us-east-1.amazonaws.com"
    assert ProviderSettings(**VERTEX).base_url == "https://aiplatform.googleapis.com/v1"
    assert (
        ProviderSettings(**VERTEX | {"region": "us-east5"}).base_url
        == "https://us-east5-aiplatform.googleapis.com/v1"
    )
    assert (
        ProviderSettings(**AZURE | {"base_url": AZURE["base_url"] + "/openai/v1/"}).azure_endpoint
        == AZURE["base_url"]
    )


@pytest.mark.parametrize(
    ("table", "named"),
    [
        (AZURE | {"identity": None}, "either api_key_env or identity"),
        (AZURE | {"api_key_env": "KEY"}, "either api_key_env or identity"),
        (AZURE | {"region": "westeurope"}, "region is only for kind bedrock or vertex"),
        (AZURE | {"kind": "openai"}, "identity is only for"),
        (BEDROCK | {"region": "elsewhere.invalid/"}, "needs a region"),
        (BEDROCK | {"api": "chat"}, "api must be messages"),
        (VERTEX | {"project": None}, "needs a project"),
    ],
)
def test_a_table_that_does_not_fit_its_kind_is_refused(table, named):
    with pytest.raises(ValidationError, match=named):
        ProviderSettings(**table)
