"""A job on Azure's Responses API, from the settings file to the report."""

from decimal import Decimal

import pytest

from tests.model_server import ModelServer, Say
from tests.service import INPUT_PRICE, OUTPUT_PRICE, billed

pytestmark = pytest.mark.slow

AZURE = """
[providers.cloud]
kind = "azure"
api = "responses"
base_url = "{url}"
api_key_env = "TEST_MODEL_KEY"
deployments = {{support = "m"}}
prices.m = {{input = {input_price}, output = {output_price}}}
"""


def agent(seen):
    if any(item.get("type") == "function_call_output" for item in seen.body["input"]):
        return "Done."
    return Say(tool_calls=[("add", {})], thinking="One more.")


def test_a_deployment_runs_an_agent_and_is_priced_as_its_model(own_service):
    with ModelServer(agent) as cloud:
        table = AZURE.format(url=cloud.url, input_price=INPUT_PRICE, output_price=OUTPUT_PRICE)
        _, service = own_service(agent, table)
        test_set = service.counter(2)
        report = service.finish(service.submit(test_set, "cloud/support"))
        seeded = {"test_set": test_set, "models": {"default": {"model": "cloud/support", "seed": 1}}}
        refused = service.http.post("/v1/jobs", json=seeded)
    assert report["trials"]["passed"] == 2, service.logs()
    assert {(seen.path, seen.model) for seen in cloud.requests} == {("/openai/v1/responses", "support")}
    assert sum("sealed:One more." in str(seen.body) for seen in cloud.requests) == 2
    assert Decimal(report["cost_usd"]) == billed(cloud.requests) > 0
    assert "kind azure with the responses API" in refused.text
