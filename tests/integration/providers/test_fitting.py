"""Requests that today's models take, on servers that refuse what their vendors refuse."""

import json
import re
import socket

import pytest

from orchestrator.calls.messages import Message, Options, Reply, Request, Tool, Usage
from orchestrator.errors import BadInputError
from orchestrator.providers.model_settings import ModelSettings
from tests.integration.providers.conftest import raising
from tests.integration.providers.test_faults import error
from tests.integration.providers.test_replies import HELLO, LOOK, SYSTEM, results
from tests.model_server import Raw, Say
from workers.gateway.conversation import Conversation
from workers.interrupt import Interrupt
from workers.providers import openai_client
from workers.serving.routes import parse
from workers.settings import ProviderSettings

on_openai = pytest.mark.parametrize("kind", ["openai"])
on_anthropic = pytest.mark.parametrize("kind", ["anthropic"])

TEXT = {"type": "string"}
DEFAULT = {"max_tokens": 16_300, "limit": 16_300}


def form(**members):
    return {"type": "object", "properties": members, "required": list(members), "additionalProperties": False}


@on_openai
@pytest.mark.parametrize("name", ["gpt-5.6-luna", "gpt-6.3-astra"])
def test_the_newest_openai_models_get_tools_and_their_phase_on_responses_behind_any_proxy(model, name):
    model.name = name
    reply = model.get(Say("Looking", [("look", {}, "a")], thinking="Hm", phase="commentary"), tools=[LOOK])
    model.get("Found", HELLO, reply.message, *results(reply), tools=[LOOK])
    assert model.seen.body["input"][2] == {"role": "assistant", "content": "Looking", "phase": "commentary"}
    assert (model.seen.wire, model.server.refused) == ("responses", [])


def test_a_program_on_responses_gets_a_phase_and_gives_it_back():
    said = {"role": "assistant", "content": "Looking", "phase": "commentary"}
    incoming = parse("/v1/responses", {}, json.dumps({"model": "m", "input": [said]}).encode())
    rendered = json.loads(incoming.render(Reply(message=incoming.request.messages[0])).body)
    assert rendered["output"][0]["phase"] == "commentary"


@on_openai
def test_responses_is_the_default_on_openais_own_host_unless_a_setting_needs_chat(model, monkeypatch):
    def wires():
        for given in ({}, {"seed": 1}, {"stop": ["x"]}, {"max_tokens": 5, "limit": 5}):
            model.ask(**given)
        return [seen.wire for seen in model.server.requests[-4:]]

    model.name = "gpt-4.1"
    assert wires() == ["openai"] * 4
    monkeypatch.setattr(openai_client, "list_provider_at", lambda url: "openai")
    model.open()
    assert wires() == ["responses", "openai", "openai", "openai"]
    model.open(api="chat")
    assert (wires(), model.server.refused) == (["openai"] * 4, [])


@pytest.mark.parametrize("kind", ["azure"])
def test_a_deployment_is_called_as_its_model_needs_even_if_nobody_said_which_it_is(model):
    model.name, model.server.aliases = "support", {"support": "gpt-6-sol"}
    model.open(deployments=model.server.aliases)
    assert (model.ask(tools=[LOOK]).stop, model.server.refused) == ("end", [])
    model.open()
    assert (model.ask_again_if_corrected(tools=[LOOK]).stop, model.seen.wire) == ("end", "responses")
    model.open(api="chat")
    with raising("error", match="use /v1/responses"):
        model.ask(tools=[LOOK])


@on_openai
def test_a_proxy_without_responses_is_called_on_chat_completions(model):
    model.name = "gpt-6-sol"
    model.server.handler = lambda seen: (
        Raw(404, {"detail": "Not Found"}) if seen.wire == "responses" else "ok"
    )
    assert model.ask_again_if_corrected().message.content == "ok"
    with raising("error", match="Function tools"):
        model.ask_again_if_corrected(tools=[LOOK])


@on_anthropic
def test_claude_gets_the_constraints_that_it_lacks_as_descriptions(model):
    model.name = "claude-sonnet-5-5"
    bounded = form(
        count={"type": "integer", "minimum": 3},
        tags={"type": "array", "items": TEXT | {"maxLength": 7}, "maxItems": 5},
        either={"oneOf": [TEXT, {"type": "null"}]},
    )
    model.ask(schema=bounded, tools=[Tool(name="t", parameters=bounded, strict=True)])
    sent = model.seen.body["output_config"]["format"]["schema"]
    assert "minimum: 3" in sent["properties"]["count"]["description"]
    coded = form(code=TEXT | {"pattern": "^[A-Z]{3}$"})
    model.ask(schema=coded)
    assert (model.seen.body["output_config"]["format"]["schema"], model.server.refused) == (coded, [])


@pytest.mark.parametrize(
    ("kind", "name", "schema"),
    [
        ("anthropic", "claude-opus-5-6", form(prices={"type": "object"})),
        ("anthropic", "claude-opus-5-6", form(prices={"type": "object", "additionalProperties": TEXT})),
        ("anthropic", "claude-opus-5-6", form(anything={})),
        ("anthropic", "claude-opus-5-6", form(child={"anyOf": [{"$ref": "#"}, {"type": "null"}]})),
        ("anthropic", "claude-sonnet-5", form(**{f"f{n}": {"type": ["string", "null"]} for n in range(17)})),
        ("anthropic", "claude-sonnet-5", form(**{f"f{n}": TEXT for n in range(25)}) | {"required": []}),
        ("anthropic", "claude-sonnet-4-20250514", form(city=TEXT)),
        ("openai", "gpt-4o", {"type": "array", "items": TEXT}),
        ("openai", "gpt-6-sol", {"type": "array", "items": TEXT}),
    ],
)
def test_a_schema_that_the_vendor_cannot_take_goes_in_the_prompt(model, name, schema):
    model.name = name
    reply = model.get('```json\n["a"]\n```', SYSTEM, HELLO, schema=schema)
    assert (json.loads(reply.message.content), model.server.refused) == (["a"], [])
    assert json.dumps(json.dumps(schema, separators=(",", ":")))[1:-1] in json.dumps(model.seen.body)
    assert not model.seen.body.keys() & {"output_config", "response_format", "text"}


def test_a_schema_that_a_server_refuses_goes_in_the_prompt_from_then_on(model):
    refused = error(400, "The compiled grammar is too large.")
    model.server.handler = lambda seen: (
        refused if seen.body.keys() & {"output_config", "response_format"} else "{}"
    )
    assert [model.ask(schema=form(city=TEXT)).message.content for _ in range(2)] == ["{}", "{}"]
    assert len(model.server.requests) == 3


@on_openai
@pytest.mark.parametrize(
    ("member", "strict"),
    [
        (TEXT | {"format": "date"}, True),
        (TEXT | {"pattern": "^[A-Z]{3}$"}, True),
        ({"type": "number", "exclusiveMinimum": 0, "multipleOf": 0.5}, True),
        (TEXT | {"format": "uri"}, False),
        (TEXT | {"pattern": "^(?!x)"}, False),
    ],
)
def test_a_schema_is_strict_wherever_openai_takes_it_so(model, member, strict):
    model.name = "gpt-4.1"
    model.ask(schema=form(value=member))
    assert (model.seen.body["response_format"]["json_schema"]["strict"], model.server.refused) == (strict, [])


class Program:
    """A conversation with Claude in which no thinking is sent back, as from a program on another API."""

    def __init__(self, model, name="claude-sonnet-5-6"):
        self.model, self.settings = model, ModelSettings(model=f"p/{name}")
        self.conversation, self.messages = Conversation(), [SYSTEM, HELLO]

    def turn(self, *, uses_tool=True, tools=(LOOK,), **options):
        """Gives the thinking that reached the model."""
        number = len(self.model.server.requests)
        calls = [("look", {})] if uses_tool else []
        self.model.server.handler = lambda seen: Say("So", calls, thinking=str(number))
        request = Request(messages=self.messages, tools=tools, options=Options(**options))
        prepared = self.conversation.prepare(request)
        reply = self.model.provider.complete(
            prepared.request, self.settings, max_tokens=100, headers={}, interrupt=Interrupt()
        )
        self.conversation.answered(prepared, number, reply)
        self.messages += [reply.message.model_copy(update={"native": None}), *(results(reply) or [HELLO])]
        return "".join(re.findall(r'"thinking": "(\d)"', json.dumps(self.model.seen.messages)))


@pytest.mark.parametrize("kind", ["anthropic", "vertex"])
def test_nothing_that_the_gateway_adds_changes_what_came_before_a_thinking_block(model):
    program = Program(model)
    program.turn(json_mode=True)
    program.turn(uses_tool=False)
    program.messages.append(Message(role="system", content="Now be formal"))
    program.turn(uses_tool=False, tool_choice="none")
    program.turn(json_mode=True)
    assert (program.turn(), model.server.refused) == ("0123", [])
    assert model.seen.body["system"] == "Be brief"
    assert "Now be formal" in json.dumps(model.seen.messages[4:6])


@on_anthropic
def test_thinking_is_not_put_back_once_a_program_has_changed_its_prompt_or_tools(model):
    program = Program(model)
    assert [program.turn(), program.turn()] == ["", "0"]
    program.messages[0] = Message(role="system", content="You are the billing agent now")
    assert [program.turn(), program.turn()] == ["", "2"]
    assert program.turn(tools=(LOOK, LOOK.model_copy(update={"name": "pay"}))) == ""
    older = Program(model, "claude-sonnet-4-6")
    older.turn()
    older.messages[0] = program.messages[0]
    assert (older.turn(), model.server.refused) == ("5", [])


@on_anthropic
def test_a_model_behind_an_alias_is_found_to_bind_its_thinking(model):
    model.server.aliases = {"smart": "claude-opus-5-5"}
    program = Program(model, "smart")
    program.turn()
    program.messages[0] = Message(role="system", content="Other")
    with raising("retry"):
        program.turn()
    assert program.turn() == ""


@on_anthropic
@pytest.mark.parametrize(
    ("name", "sent"), [("claude-sonnet-5", "disabled"), ("claude-sonnet-5-5", "between_tools")]
)
def test_a_programs_disabled_thinking_reaches_the_model(model, name, sent):
    body = {"model": "m", "max_tokens": 16, "messages": [{"role": "user", "content": "Hi"}]}
    incoming = parse("/v1/messages", {}, json.dumps(body | {"thinking": {"type": "disabled"}}).encode())
    model.name = name
    model.ask(**incoming.settings)
    assert model.seen.body["thinking"] == {"type": sent}


@pytest.mark.parametrize("exact", [True, False])
def test_a_default_limit_is_lowered_to_a_small_window_and_a_given_one_is_not(model, exact):
    def window_of_4096(prompt):
        def handler(seen):
            counted = prompt if exact else f"at least {max(4097 - seen.max_tokens, 1)}"
            said = (
                f"This model's maximum context length is 4096 tokens. However, you requested "
                f"{seen.max_tokens} output tokens and your prompt contains {counted} input tokens."
            )
            return error(400, said) if prompt + seen.max_tokens > 4096 else "ok"

        return handler

    model.server.handler = window_of_4096(1000)
    assert model.ask(**DEFAULT).stop == "end"
    assert 2000 < model.seen.max_tokens <= 3096
    with raising("error", match="lower it"):
        model.ask(max_tokens=16_000, limit=16_000)
    model.server.handler = window_of_4096(5000)
    assert model.ask(**DEFAULT).stop == "context"


@pytest.mark.parametrize(
    ("status", "said", "limits"),
    [
        (400, "`max_tokens` must be less than or equal to `8192`", [16_300, 8192, 8192]),
        (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", [16_300, 8192, 8192]),
        (413, "Request too large for model on tokens per minute", [16_300, 8150] * 2),
    ],
)
def test_a_default_limit_is_lowered_to_what_a_host_allows(model, status, said, limits):
    model.server.handler = lambda seen: error(status, said) if seen.max_tokens > 8192 else "ok"
    assert [model.ask(**DEFAULT).stop for _ in range(2)] == ["end", "end"]
    assert [seen.max_tokens for seen in model.server.requests] == limits


@on_openai
@pytest.mark.parametrize("name", ["prompt_cache_hit_tokens", "cached_tokens"])
def test_cached_tokens_are_read_under_other_vendors_names(model, name):
    usage = {"prompt_tokens": 640, "completion_tokens": 5, "prompt_tokens_details": None, name: 512}
    assert model.get(Say("Hi", usage=usage)).usage == Usage(input=128, cache_read=512, output=5)


def test_the_operators_headers_are_sent_and_a_secret_one_is_masked(model, monkeypatch):
    monkeypatch.setenv("PROXY_TOKEN", "Bearer px-0123456789abcdef")
    model.open(headers={"anthropic-workspace-id": "wrkspc_7"}, headers_env={"X-Proxy-Auth": "PROXY_TOKEN"})
    with raising("stop", match=r"^HTTP 401: \[key\] has expired$"):
        model.get(error(401, "px-0123456789abcdef has expired"))
    assert model.seen.headers["anthropic-workspace-id"] == "wrkspc_7"
    assert model.seen.headers["x-proxy-auth"] == "Bearer px-0123456789abcdef"


def test_a_header_that_cannot_be_sent_is_refused_by_name():
    local = {"kind": "openai", "base_url": "http://127.0.0.1:1/v1"}
    for headers, why in (({"Host": "x"}, "Host|host"), ({"X-Team": "a\nb"}, "X-Team must be one line")):
        with pytest.raises(ValueError, match=why):
            ProviderSettings(**local, headers=headers)
    with pytest.raises(BadInputError, match="the variable NO_SUCH_TOKEN is not set"):
        ProviderSettings(**local, headers_env={"X-Auth": "NO_SUCH_TOKEN"}).read_credentials()


def test_a_connection_is_kept_alive_while_the_model_writes(model, monkeypatch):
    opened, connect = [], socket.create_connection
    monkeypatch.setattr(
        socket, "create_connection", lambda *a, **k: opened.append(connect(*a, **k)) or opened[-1]
    )
    model.ask()
    assert opened[0].getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert opened[0].getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) < 240


@on_openai
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_cut_reply_is_laid_to_disabled_thinking_only_if_the_model_reasoned(model, api):
    model.open(api=api)
    model.name = "gpt-4o"
    for cut in (Say(tool_calls=[("look", '{"at": "th')], stop="length"), Say(stop="length")):
        assert model.get(cut, tools=[LOOK], thinking="disabled").stop == "length"
    for model.name, thinking in (("m", "Hm"), ("deepseek-r1", None)):
        with raising("error", match="thinking used up its limit"):
            model.get(Say(thinking=thinking, stop="length"), thinking="disabled")
