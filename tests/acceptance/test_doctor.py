"""`trialyard doctor --model`, against servers that each have one thing wrong."""

import json
import socket
from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from tests.model_server import ModelServer, Raw, Say
from tests.service import KEY, TOKEN, Service, billed, eventually, settings_for
from trialyard.cli.app import app
from trialyard.embedded import programs
from trialyard.embedded.servers import Postgres, Redis

pytestmark = pytest.mark.slow

PROVIDER = """
[providers.{name}]
kind = "openai"
base_url = "{url}"
prices.m = {{input = 2, output = 10}}
max_retries = 0
{more}
"""
NUMBERS = ", ".join(map(str, range(1, 201)))


@pytest.fixture(scope="module")
def _stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doctor")
    with (
        socket.socket() as closed,
        Postgres(programs.ensure(), folder / "postgres") as postgres,
        Redis(programs.ensure(), folder / "redis") as redis,
        ModelServer() as model,
    ):
        closed.bind(("127.0.0.1", 0))
        tables = "".join(
            PROVIDER.format(name=name, url=url, more=more)
            for name, url, more in [
                ("down", f"http://127.0.0.1:{closed.getsockname()[1]}/v1", ""),
                ("busy", f"{model.url}/v1", ""),
                ("bare", model.url, ""),
                ("responses", f"{model.url}/v1", 'api = "responses"'),
                ("chat", f"{model.url}/v1", 'api = "chat"\noutput_limit_field = "max_completion_tokens"'),
            ]
        )
        with Service(
            postgres.create_database(), redis.url, folder, settings_for(model.url, tables)
        ) as service:
            yield SimpleNamespace(service=service, model=model)


@pytest.fixture
def stack(_stack):
    with _stack.model.lent(capable):
        yield _stack
    assert _stack.service.sql("SELECT id FROM jobs WHERE finished_at IS NULL") == []


def capable(seen):
    if seen.case in ("tools", "thinking"):
        if b"73914" in seen.raw:
            return Say("It is 73914.")
        thought = "59 is prime." if seen.case == "thinking" else None
        return Say(tool_calls=[("get_locker_code", {"locker": 59})], thinking=thought)
    return Say({"limit": NUMBERS, "schema": '{"sky_colour_name": "blue"}'}.get(seen.case, "OK"))


def refusal(status, message, **fields):
    return Raw(status, {"error": {"message": message, **fields}})


def completion(text, prompt_tokens, completion_tokens, **fields):
    choices = [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
    return Raw(200, {"choices": choices, "usage": usage, **fields})


def doctor(stack, model, *options, code, **answers):
    """Gives each check's verdict and text. `answers` stand in for the capable model's, by check."""
    if answers:
        stack.model.handler = lambda seen: answers.get(seen.case) or capable(seen)
    variables = {"TRIALYARD_URL": stack.service.url, "TRIALYARD_TOKEN": TOKEN}
    return findings(CliRunner().invoke(app, ["doctor", "--model", model, *options], env=variables), code)


def findings(result, code):
    assert result.exit_code == code, result.output
    assert KEY not in result.output
    lines = result.stdout.replace("\n" + " " * 17, " ").splitlines()
    return {subject: (verdict, text) for verdict, subject, text in (line.split(None, 2) for line in lines)}


def not_ok(found):
    return {subject: verdict for subject, (verdict, _) in found.items() if verdict != "ok"}


def test_a_sound_model_passes_every_check_within_the_budget_that_is_shown(stack):
    found = doctor(stack, "local/m", code=0)
    assert list(found) == [
        *("price", "budget", "text", "usage", "limit", "tools", "schema", "thinking", "context", "cost")
    ]
    assert (not_ok(found), "$0.25" in found["budget"][1]) == ({}, True)
    cost = Decimal(found["cost"][1].split()[0].lstrip("$"))
    assert cost == pytest.approx(billed(stack.model.requests), rel=Decimal("0.01"))
    assert b"59 is prime." in [each for each in stack.model.requests if each.case == "thinking"][-1].raw


@pytest.mark.parametrize(
    ("model", "setting"),
    [("claude/claude-opus-5-5", "thinking: adaptive"), ("local/gpt-6", "reasoning_effort")],
)
def test_the_newest_models_pass_on_servers_that_refuse_what_their_vendors_do(stack, model, setting):
    found = doctor(stack, model, code=0)
    assert not_ok(found).keys() <= {"price", "budget"}
    assert (setting in found["thinking"][1], "context" in found, stack.model.refused) == (True, False, [])


def test_a_weak_model_with_no_price_gets_notes_and_no_fault(stack):
    weak = {"limit": Say("No."), "tools": Say("I cannot."), "schema": Say('{"sky_colour_name": "cyan"}')}
    found = doctor(
        stack, "local/tiny", code=0, **weak, thinking=refusal(400, "tiny does not support thinking")
    )
    assert not_ok(found) == dict.fromkeys(["price", "budget", "limit", "tools", "schema", "thinking"], "note")
    assert '[providers.local.prices."tiny"]' in found["price"][1]


@pytest.mark.parametrize(
    ("model", "answer", "fix"),
    [
        ("local/m", refusal(401, f"Incorrect API key provided: {KEY}"), "api_key_env"),
        (
            "claude/m",
            refusal(400, "anthropic-workspace-id is required"),
            "Set headers = {anthropic-workspace-id",
        ),
        ("local/m", refusal(400, "The X-Tenant header is missing"), "headers_env = {NAME"),
        ("bare/m", Raw(404, "404 page not found"), "Check base_url in [providers.bare]"),
        ("responses/m", refusal(400, "This model is not supported with the Responses API"), 'api = "chat"'),
        ("chat/m", refusal(400, "This model is only supported in v1/responses"), 'api = "responses"'),
        ("chat/m", refusal(400, "Unknown field: max_completion_tokens"), 'output_limit_field = "max_tokens"'),
        ("local/m", refusal(404, "No such model", code="model_not_found"), "Check the model's name"),
    ],
)
def test_a_refused_first_call_names_the_line_that_mends_it(stack, model, answer, fix):
    found = doctor(stack, model, code=2, text=answer)
    assert (not_ok(found), fix in found["text"][1]) == ({"text": "FAULT"}, True), found["text"]
    assert {each.case for each in stack.model.requests} == {"text"}


def test_a_server_that_ignores_what_it_is_sent_is_at_fault_and_not_its_model(stack):
    found = doctor(
        stack,
        "local/m",
        code=2,
        text=Say("OK", usage=False),
        limit=completion(NUMBERS, 30, 600),
        tools=Say("I have no tools.", input_tokens=25),
        schema=Say("It is blue. " * 100),
        context=completion("OK", 4096, 1, system_fingerprint="fp_ollama"),
    )
    fixes = {
        "usage": "`usage`",
        "limit": "output_limit_field",
        "tools": "--jinja",
        "schema": 'api = "chat"',
        "context": "OLLAMA_CONTEXT_LENGTH=",
    }
    assert not_ok(found) == dict.fromkeys(fixes, "FAULT")
    assert [check for check, fix in fixes.items() if fix not in found[check][1]] == []


def test_thinking_that_is_not_taken_back_is_a_fault(stack):
    stack.model.handler = lambda seen: (
        refusal(400, "Extra inputs are not permitted") if b"59 is prime." in seen.raw else capable(seen)
    )
    found = doctor(stack, "local/m", code=2)
    assert (not_ok(found), "after the tool's result" in found["thinking"][1]) == ({"thinking": "FAULT"}, True)


def test_a_tool_call_that_the_server_leaves_in_the_text_is_a_fault(stack):
    call = json.dumps({"name": "get_locker_code", "arguments": {"locker": 12}})
    found = doctor(stack, "claude/m", code=2, tools=Say(f"<tool_call>{call}</tool_call>"))
    assert (not_ok(found), "--tool-call-parser" in found["tools"][1]) == ({"tools": "FAULT"}, True)


@pytest.mark.parametrize(("model", "fix"), [("down/m", "Start the server"), ("busy/m", "rate limits")])
def test_a_provider_that_is_down_or_throttling_is_not_waited_for(stack, model, fix):
    found = doctor(stack, model, code=4, text=refusal(429, "Slow down"))
    assert (not_ok(found), fix in found["text"][1]) == ({"text": "DOWN"}, True), found["text"]


def test_the_budget_holds_and_what_it_left_unchecked_does_not_pass(stack):
    stack.model.handler = lambda seen: replace(capable(seen), output_tokens=900)
    found = doctor(stack, "local/m", "--budget-usd", "0.02", code=3)
    assert (found["text"][0], found["context"][0]) == ("ok", "SKIP")
    assert billed(stack.model.requests) <= Decimal("0.02")


def test_its_jobs_reach_no_metric_and_make_no_model_count_as_in_use(stack):
    service = stack.service
    doctor(stack, "local/m", code=2, schema=refusal(400, "No"))
    eventually(lambda: service.http.get("/metrics") and not service.sql("SELECT FROM uncounted_jobs"))
    assert "trialyard-doctor" not in service.http.get("/metrics").text
    assert service.sql("SELECT model FROM model_uses") == []


def test_an_unknown_provider_is_named_and_nothing_is_called(stack):
    found = doctor(stack, "locale/m", code=2)
    assert ("did you mean 'local'" in found["model"][1], stack.model.requests) == (True, [])


def test_it_works_on_the_embedded_stack_and_its_jobs_are_not_the_default_one(stack, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_MODEL_KEY", KEY)
    (tmp_path / "trialyard.toml").write_text(settings_for(stack.model.url))
    where = ["--data-dir", str(tmp_path / "data"), "--config", str(tmp_path / "trialyard.toml")]
    assert not_ok(findings(CliRunner().invoke(app, ["doctor", "--model", "claude/m", *where]), 0)) == {}

    doctor(stack, "local/m", code=2, text=refusal(401, "No"))
    variables = {"TRIALYARD_URL": stack.service.url, "TRIALYARD_TOKEN": TOKEN}
    assert "no jobs yet" in CliRunner().invoke(app, ["report"], env=variables).output
