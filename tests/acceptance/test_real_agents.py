"""Programs on the stock SDKs and on LangGraph, installed from the package index, through the whole stack."""

import json
import re
from pathlib import Path

import pytest

from tests.model_server import Say
from tests.service import eventually, ok

pytestmark = pytest.mark.heavy

EXAMPLE = Path(__file__).parents[2] / "examples" / "langgraph-agent"
STREAMING = """
import anthropic, openai

GPT, CLAUDE = openai.OpenAI(), anthropic.Anthropic()

def respond(messages):
    chunks = GPT.chat.completions.create(model="first", messages=messages, stream=True)
    said = ["".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)]
    with GPT.responses.stream(model="first", input=messages) as stream:
        said.append(stream.get_final_response().output_text)
    with CLAUDE.messages.stream(model="second", max_tokens=99, messages=messages) as stream:
        said.append("".join(stream.text_stream))
    return said
"""


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def test_a_program_streams_through_each_stock_sdk_from_a_model_of_the_other_kind(service, model):
    model.handler = lambda seen: f"{seen.step} by {seen.wire}, café"
    files = {
        "pipeline.yaml": "steps: [{name: solve, entrypoint: 'agent:respond', steps: [first, second]}]",
        "agent.py": STREAMING,
        "pyproject.toml": '[project]\ndependencies = ["anthropic", "openai"]',
    }
    models = {"default": "local/m", "first": "claude/m"}
    report = service.run(
        service.questions(1), pipeline=service.push("sdks", files, "pipelines"), models=models
    )
    [trial] = service.details(report["job_id"])
    wanted = ["first by anthropic, café"] * 2 + ["second by openai, café"]
    assert trial["record"]["output"] == wanted, trial["cause"]


def bookseller(seen):
    """The model with a seed cancels an order that has been shipped."""
    if seen.step == "triage":
        return "yes"
    results = [message["content"] for message in seen.messages if message["role"] == "tool"]
    order = {"order_id": int(re.search(r"order (\d)", json.dumps(seen.messages))[1])}
    if not results:
        return Say(tool_calls=[("find_order", order)])
    if len(results) > 1 or ("shipped" in results[0] and not seen.body.get("seed")):
        return "That is all."
    if seen.case == "move":
        return Say(tool_calls=[("change_address", order | {"address": "7 Park Row"})])
    return Say(tool_calls=[("cancel_order", order)])


def test_the_langgraph_example_is_graded_on_its_database_and_compared_across_two_models(service, model):
    model.handler = bookseller
    assert "trialyard" not in (EXAMPLE / "agent" / "agent.py").read_text().lower()
    test_set = service.push("bookshop", files_in(EXAMPLE / "test-set"))
    pipeline = service.push("bookshop-agent", files_in(EXAMPLE / "agent"), "pipelines")
    report = service.run(test_set, pipeline=pipeline, models={"default": "local/m", "triage": "claude/m"})
    assert report["trials"]["passed"] == 3, [trial["cause"] for trial in service.details(report["job_id"])]
    assert (report["steps"]["triage"]["calls"], report["steps"]["act"]["calls"]) == (3, 8)

    candidates = {"act": [{"model": "local/m", "seed": 1}]}
    spec = {"baseline": report["job_id"], "candidates": candidates, "budget_usd": 5}
    spec["requirements"] = {"min_accuracy": 0.3}
    address = f"/v1/comparisons/{ok(service.http.post('/v1/comparisons', json=spec))['id']}"
    eventually(lambda: ok(service.http.get(address))["status"] != "running", 240)
    assert ok(service.http.get(address))["status"] == "finished"
    [other] = {seen.job for seen in model.requests if seen.body.get("seed")}
    [failed] = [trial for trial in service.details(other) if trial["status"] != "passed"]
    assert (failed["case_id"], failed["category"]) == ("shipped", "unwanted_change")
    assert failed["grades"][-1]["differences"][0]["path"] == "/orders/2/status"
