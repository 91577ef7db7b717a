"""A real model, through each SDK. It is too small to be right, so these tests are about the way there."""

import json
from contextlib import ExitStack

import pytest

from tests.beds.local_model import WINDOW, serving
from tests.service import INPUT_PRICE, OUTPUT_PRICE, Service, jsonl

pytestmark = [pytest.mark.heavy, pytest.mark.parametrize("kind", ["openai", "anthropic"])]


def provider(name, kind, url):
    return f"""
        [providers.{name}]
        kind = "{kind}"
        base_url = "{url}{"/v1" if kind == "openai" else ""}"
        prices.smol = {{input = {INPUT_PRICE}, output = {OUTPUT_PRICE}}}
        """


@pytest.fixture(scope="module")
def service(postgres, redis, tmp_path_factory):
    with ExitStack() as stack:
        url = stack.enter_context(serving("--embeddings", "--pooling", "mean"))
        settings = provider("openai", "openai", url) + provider("anthropic", "anthropic", url)
        postgres.start()
        redis.start()
        folder = tmp_path_factory.mktemp("local-model")
        yield stack.enter_context(Service(postgres.create_database(), redis.url, folder, settings))


def smol(provider_name, max_tokens):
    return {"model": f"{provider_name}/smol", "max_tokens": max_tokens, "temperature": 0}


def assert_paid_as_counted(service, report):
    assert (report["complete"], report["trials"]["error"]) == (True, 0), service.trials(report["job_id"])
    calls = service.sql(
        """SELECT state, estimated, input_tokens + cache_read_tokens, output_tokens, max_tokens,
                  calls.cost_usd, reserved_usd
           FROM calls JOIN trials ON trials.id = trial_id
           WHERE job_id = %s AND reply->>'stop' <> 'context'""",
        report["job_id"],
    )
    assert calls
    for state, estimated, prompt, output, limit, cost, reserved in calls:
        assert (state, estimated) == ("answered", False)
        assert 0 < prompt < WINDOW
        assert output <= limit
        assert cost == (prompt * INPUT_PRICE + output * OUTPUT_PRICE) / 10**6 < reserved


def test_a_question_is_answered_and_graded_by_embeddings_and_an_overflow_is_a_failure(service, kind):
    near = {"type": "similarity", "method": "embeddings", "reference": "It is Paris.", "threshold": 0.1}
    cases = [
        {"id": "short", "input": "Name the capital of France in one word.", "expected": {"graders": [near]}},
        {"id": "cut", "input": "Write a long story.", "expected": {"answer": "no"}},
        {"id": "overlong", "input": "7 " * WINDOW, "expected": {"answer": "no"}},
    ]
    test_set = service.push("questions", {"cases.jsonl": jsonl(cases)})
    report = service.run(test_set, models={"default": smol(kind, 24), "embeddings": "openai/smol"})
    assert_paid_as_counted(service, report)
    short, cut, overlong = service.details(report["job_id"])
    assert (cut["category"], cut["calls"][0]["reply"]["usage"]["output"]) == ("truncated", 24)
    assert (overlong["category"], overlong["cost_usd"]) == ("context_overflow", "0.00")
    answer, embedding = (call["reply"] for call in short["calls"])
    assert "Paris" in answer["message"]["content"]
    (cosine,) = json.loads(embedding["message"]["content"])
    assert (short["status"], 0.1 < cosine < 1) == ("passed", True)
