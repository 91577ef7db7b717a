"""A real model, through each SDK. It is too small to be right, so these tests are about the way there."""

import json
from contextlib import ExitStack

import jsonschema
import pytest

from tests.acceptance.test_newest_models import submit_sample
from tests.beds.local_model import WINDOW, grammar_for, serving
from tests.conftest import CHECKOUT
from tests.service import INPUT_PRICE, OUTPUT_PRICE, Service, eventually, jsonl
from trialyard import samples

pytestmark = [pytest.mark.heavy, pytest.mark.parametrize("kind", ["openai", "anthropic"])]

INTAKE = CHECKOUT / "examples" / "intake"
SCHEMAS = {"detect": "detect.schema.json", "extract": "form.schema.json"}
CASES = ("cement", "bricks")


def schema_of(step):
    return json.loads((INTAKE / "pipeline" / SCHEMAS[step]).read_bytes())


def files_of(folder):
    return {path.name: path.read_bytes() for path in (INTAKE / folder).iterdir() if path.is_file()}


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
        # llama.cpp ignores the schema of a Messages request, so each step's gets a server of its own.
        for step in SCHEMAS:
            bound = stack.enter_context(serving("--grammar", grammar_for(url, schema_of(step))))
            settings += provider(f"anthropic-{step}", "anthropic", bound)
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
           WHERE job_id = %s AND reply->>'stop' IS DISTINCT FROM 'context'""",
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


def test_the_intake_pipeline_fills_in_forms_that_are_graded_field_by_field(service, kind):
    files = files_of("test-set")
    cases = (case for case in map(json.loads, files["cases.jsonl"].splitlines()) if case["id"] in CASES)
    test_set = service.push("intake", files | {"cases.jsonl": jsonl(cases)})
    pipeline = service.push("intake", files_of("pipeline"), "pipelines")
    models = {step: smol(kind if kind == "openai" else f"{kind}-{step}", 300) for step in SCHEMAS}
    report = service.run(test_set, pipeline=pipeline, models=models)
    assert_paid_as_counted(service, report)
    trials = service.details(report["job_id"])
    assert len(trials) == len(CASES)
    # So small a model may repeat itself until its limit. Whatever it finishes must fit the schema.
    assert all(t["record"]["failure"] is None or t["category"] == "truncated" for t in trials)
    finished = [call for trial in trials for call in trial["calls"] if call["reply"]["stop"] == "end"]
    for call in finished:
        jsonschema.validate(json.loads(call["reply"]["message"]["content"]), schema_of(call["step"]))
    assert {call["step"] for call in finished} == set(SCHEMAS)
    whole = [trial for trial in trials if trial["record"]["failure"] is None]
    assert whole
    for trial in whole:
        marked = {mark["field"] for mark in trial["grades"][0]["fields"] if mark["verdict"]}
        assert marked == {"is_request", *schema_of("extract")["properties"]}


@pytest.mark.parametrize(("sample", "case"), [(samples.RETURNS, "return-boots"), (samples.INTAKE, "cement")])
def test_the_demos_agent_and_pipeline_run_with_no_option_set(service, kind, sample, case):
    job_id = submit_sample(service, sample, f"{kind}/smol", cases=[case], trials=1, caps={"steps": 2})
    # With the default output limit, it may repeat itself until its window is full.
    eventually(lambda: service.job(job_id)["status"] not in ("queued", "running"), 1200)
    (trial,) = service.details(job_id)
    # So small a model may also be unable to play the customer, which is an error and not the agent's failure.
    assert trial["status"] in ("passed", "failed") or trial["category"] == "customer", trial["cause"]
    assert trial["calls"]
    assert all(call["state"] in ("answered", "unusable") for call in trial["calls"])
