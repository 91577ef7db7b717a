"""What is sent, and what is made of a good reply."""

import json

import pytest

from orchestrator.calls.messages import Message, Tool, ToolCall, Usage
from tests.integration.providers.conftest import KEY, raising
from tests.model_server import Raw, Say

only_openai = pytest.mark.parametrize("kind", ["openai"])
only_anthropic = pytest.mark.parametrize("kind", ["anthropic"])

HELLO = Message(role="user", content="Hello")
SYSTEM = Message(role="system", content="Be brief")
LOOK = Tool(
    name="look", description="Look up", parameters={"type": "object", "properties": {"z": {}, "a": {}}}
)


def results(reply, content="done", **fields):
    return [
        Message(role="tool", tool_call_id=c.id, content=content, **fields) for c in reply.message.tool_calls
    ]


def completion(message, finish_reason="stop", **fields):
    return Raw(200, {"choices": [{"message": message, "finish_reason": finish_reason}], **fields})


def test_a_reply_has_its_text_usage_and_served_model(model):
    say = Say(
        "Hi there", input_tokens=200, cache_read=800, cache_write=30, output_tokens=7, model="model-0501"
    )
    reply = model.get(say, headers={"X-Trialyard-Case": "a%20b"})
    assert reply.message == Message(role="assistant", content="Hi there")
    assert reply.usage == Usage(input=200, cache_read=800, cache_write=30, output=7)
    assert (reply.stop, reply.served_model) == ("end", "model-0501")
    assert (model.seen.model, model.seen.case, model.seen.wire) == ("org/model", "a b", model.kind)
    assert model.seen.headers["user-agent"].lower().startswith(model.kind)


def test_only_the_settings_that_were_given_are_sent(model):
    model.ask(parallel_tool_calls=False)
    own = {"store": False} if model.kind == "openai" else {"stream": True}
    messages = [{"role": "user", "content": "Hello"}]
    assert model.seen.body == {"model": "org/model", "messages": messages, "max_tokens": 100, **own}


def test_every_given_setting_is_sent_even_when_it_is_zero(model):
    shared = {"temperature": 0, "top_p": 0.5, "stop": ["X"], "reasoning_effort": "low"}
    if model.kind == "openai":
        model.ask(tools=[LOOK], **shared, parallel_tool_calls=False, seed=0)
        expected = shared | {"parallel_tool_calls": False, "seed": 0}
    else:
        model.ask(tools=[LOOK], **shared, parallel_tool_calls=False, thinking=1024, limit=64_000)
        expected = {
            "temperature": 0,
            "top_p": 0.5,
            "stop_sequences": ["X"],
            "output_config": {"effort": "low"},
            "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
            "thinking": {"type": "enabled", "budget_tokens": 1024},
            "max_tokens": 64_000,
        }
    assert {name: model.seen.body[name] for name in expected} == expected
    assert json.dumps(LOOK.parameters) in json.dumps(model.seen.body["tools"])


def test_a_lowered_limit_cuts_the_reply(model):
    reply = model.get(Say("word " * 100), limit=10)
    assert (reply.stop, reply.usage.output, model.seen.max_tokens) == ("length", 10, 10)


def test_parallel_tool_calls_and_their_results_go_round(model):
    reply = model.get(Say("Looking", [("look", {"z": 1}, "a"), ("look", "", "b")]), tools=[LOOK])
    assert reply.stop == "tool_calls"
    assert reply.message.tool_calls == (
        ToolCall(id="a", name="look", arguments='{"z": 1}'),
        ToolCall(id="b", name="look", arguments="{}"),
    )
    model.get("ok", HELLO, reply.message, *results(reply), tools=[LOOK])
    _, asked, *answered = model.seen.messages
    if model.kind == "openai":
        assert (
            [call["id"] for call in asked["tool_calls"]]
            == [m["tool_call_id"] for m in answered]
            == ["a", "b"]
        )
    else:
        assert [block.get("input") for block in asked["content"]] == [None, {"z": 1}, {}]
        assert [[block["tool_use_id"] for block in m["content"]] for m in answered] == [["a", "b"]]


@pytest.mark.parametrize("arguments", ['{"z": 1', "[1]", '{"z": NaN}'])
def test_bad_arguments_are_kept_as_written_and_go_back_in_a_form_that_servers_take(model, arguments):
    reply = model.get(Say(tool_calls=[("look", arguments)]))
    assert reply.message.tool_calls[0].arguments == arguments
    model.get("ok", HELLO, reply.message, *results(reply))
    asked = model.seen.messages[1]
    if model.kind == "openai":
        assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == {"INVALID_JSON": arguments}
    else:
        assert asked["content"][0]["input"] == {"INVALID_JSON": arguments}


def test_missing_and_repeated_ids_are_made_distinct_the_same_way_each_time(model):
    say = Say(tool_calls=[("look", {}, given) for given in ("call_1_1", None, "", "x", "x")])
    reply = model.get(say)
    assert len({call.id for call in reply.message.tool_calls} - {""}) == 5
    assert model.get(say) == reply


def test_tool_calls_count_whatever_the_server_calls_the_stop(model):
    assert model.get(Say(tool_calls=[("look", {})], stop="end")).stop == "tool_calls"
    assert model.get(Say("No calls", stop="tool_calls")).stop == "end"


@pytest.mark.parametrize(
    ("kind", "reason", "stop"),
    [
        ("openai", "content_filter", "refusal"),
        ("anthropic", "refusal", "refusal"),
        ("anthropic", "model_context_window_exceeded", "context"),
        ("anthropic", "schema_enforcement_failed", "invalid"),
    ],
)
def test_the_tool_calls_of_a_withdrawn_reply_are_dropped_and_its_usage_kept(model, reason, stop):
    reply = model.get(Say("So", [("look", {})], stop=reason, output_tokens=9))
    assert (reply.stop, reply.message.tool_calls, reply.usage.output) == (stop, (), 9)


def test_a_reply_cut_short_in_a_tool_call_says_so(model):
    reply = model.get(Say("So", [("look", {})], stop="length", output_tokens=9))
    assert (reply.stop, reply.message.tool_calls[0].name, reply.usage.output) == ("length", "look", 9)


@only_anthropic
@pytest.mark.parametrize(("reason", "stop"), [("pause_turn", "pause"), ("stop_sequence", "end")])
def test_anthropics_other_stops_are_told_apart(model, reason, stop):
    assert model.get(Say("So", stop=reason)).stop == stop


def test_thinking_is_no_part_of_the_text_and_goes_back_unchanged(model):
    reply = model.get(Say("Looking", [("look", {}, "a")], thinking="Let me see"))
    assert reply.message.content == "Looking"
    stored = Message.model_validate_json(reply.message.model_dump_json())
    model.get("ok", HELLO, stored, *results(reply))
    if model.kind == "openai":
        assert model.seen.messages[1]["reasoning_content"] == "Let me see"
    else:
        assert model.seen.messages[1]["content"] == [
            {"type": "thinking", "thinking": "Let me see", "signature": "signed:Let me see"},
            {"type": "text", "text": "Looking"},
            {"type": "tool_use", "id": "a", "name": "look", "input": {}},
        ]


@only_anthropic
def test_interleaved_thinking_keeps_its_order_even_from_a_server_that_does_not_stream(model):
    blocks = [
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "tool_use", "id": "a", "name": "look", "input": {"z": 1}},
        {"type": "thinking", "thinking": "", "signature": "s"},
        {"type": "tool_use", "id": "b", "name": "look", "input": {}},
    ]
    reply = model.get(Raw(200, {"content": blocks, "stop_reason": "tool_use"}))
    model.get("ok", HELLO, reply.message, *results(reply))
    assert model.seen.messages[1]["content"] == blocks


def test_native_blocks_cannot_add_what_was_not_reserved(model):
    marked = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    native = {"anthropic": [marked, {"type": "document", "source": {}}, 3], "openai": {"audio": {"id": "a"}}}
    model.ask(HELLO, Message(role="assistant", content="Hi", native=native), HELLO)
    assert model.seen.messages[1] == {"role": "assistant", "content": "Hi"}


@only_anthropic
def test_anthropic_gets_alternating_turns_with_no_blank_and_results_first(model):
    call = ToolCall(id="fn.look:0", name="look", arguments="{}")
    model.ask(
        SYSTEM,
        Message(role="user", content=" "),
        Message(role="assistant"),
        HELLO,
        Message(role="assistant", content="\n", tool_calls=[call]),
        HELLO,
        Message(role="tool", tool_call_id=call.id, is_error=True),
    )
    result = {"type": "tool_result", "tool_use_id": "fn_2elook_3a0", "content": "(empty)", "is_error": True}
    assert model.seen.body["system"] == "Be brief"
    assert [message["content"] for message in model.seen.messages] == [
        "(empty)",
        "(empty)",
        "Hello",
        [{"type": "tool_use", "id": "fn_2elook_3a0", "name": "look", "input": {}}],
        [result, {"type": "text", "text": "Hello"}],
    ]


@only_anthropic
def test_caching_marks_the_shared_prefix_and_the_conversation(model):
    mark = {"type": "ephemeral", "ttl": "1h"}
    say = Say("ok", input_tokens=3, cache_write=5, cache_write_1h=700, output_tokens=2)
    assert model.get(say, SYSTEM, HELLO, cache="1h").usage == Usage(
        input=3, cache_write=5, cache_write_1h=700, output=2
    )
    assert model.seen.body["cache_control"] == model.seen.body["system"][0]["cache_control"] == mark
    model.ask(tools=[LOOK], cache="1h")
    assert model.seen.body["tools"][0]["cache_control"] == mark


@only_anthropic
@pytest.mark.parametrize(("cache", "field"), [("1h", "cache_write_1h"), ("5m", "cache_write")])
def test_a_cache_write_with_no_lifetime_has_the_one_asked_for(model, cache, field):
    usage = {"input_tokens": 3, "output_tokens": 2, "cache_creation_input_tokens": 50}
    answer = Raw(200, {"content": [], "stop_reason": "end_turn", "usage": usage})
    assert model.get(answer, cache=cache).usage == Usage(input=3, output=2, **{field: 50})


def test_a_schema_is_sent_in_a_form_that_the_vendor_takes(model):
    loose = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
    tight = loose | {"additionalProperties": False}
    nested = tight | {"properties": {"a": {"type": "array", "items": loose}}}
    for schema, strict in ((loose, False), (tight, True), (tight | {"required": []}, False), (nested, False)):
        model.ask(schema=schema)
        if model.kind == "openai":
            sent = model.seen.body["response_format"]["json_schema"]
            assert (sent["schema"], sent["strict"]) == (schema, strict)
        else:
            sent = model.seen.body["output_config"]["format"]["schema"]
            assert sent["additionalProperties"] is False
    assert model.kind == "openai" or sent["properties"]["a"]["items"] == tight


def test_nul_survives_and_a_lone_surrogate_is_mended(model):
    text = "a\0b \\u0000 \u2028 \U0001f600 \ud800"
    reply = model.get(Say(text, [("look", '{"z": "\ud800"}')]), Message(role="user", content="a\0b"))
    assert reply.message.content == text.replace("\ud800", "\ufffd")
    assert reply.message.tool_calls[0].arguments == '{"z": "\ufffd"}'
    assert model.seen.messages[0]["content"] == "a\0b"
    model.ask(Message(role="user", content=text))
    assert model.seen.messages[0]["content"] == reply.message.content


@pytest.mark.parametrize("counts", [None, (0, 0), (0, 5), (5, 0), (-1, 5), ("5", 5), (5, None), (10**20, 5)])
def test_usage_that_is_missing_or_nonsense_is_none(model, counts):
    names = {"openai": ("prompt_tokens", "completion_tokens"), "anthropic": ("input_tokens", "output_tokens")}
    usage = counts is not None and dict(zip(names[model.kind], counts, strict=True))
    reply = model.get(Say("Hi", usage=usage))
    assert (reply.message.content, reply.usage) == ("Hi", None)


@only_openai
def test_reasoning_that_a_host_counts_only_in_the_total_is_output(model):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 75}
    assert model.get(Say("Hi", usage=usage)).usage == Usage(input=10, output=65)
    assert model.get(Say("Hi", usage=usage | {"prompt_tokens_details": {"cached_tokens": 11}})).usage is None


@only_openai
def test_the_dialects_of_compatible_servers_are_understood(model):
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Hi"}]
    assert model.get(completion({"content": parts}, "eos")).message.content == "Hi"
    assert model.get(completion({"content": None, "refusal": "No"})).stop == "refusal"
    call = {"function": {"name": "look", "arguments": {"z": 1}}, "extra_content": {"signature": "s"}}
    reply = model.get(completion({"tool_calls": [call]}))
    assert reply.message.tool_calls[0].arguments == '{"z":1}'
    model.get("ok", HELLO, reply.message, *results(reply))
    assert model.seen.messages[1]["tool_calls"][0]["extra_content"] == {"signature": "s"}


@only_openai
@pytest.mark.parametrize("reason", ["error", "abort", None])
def test_a_completion_that_the_server_gave_up_on_is_a_fault(model, reason):
    with raising("retry") as raised:
        model.get(completion({"content": "" if reason is None else "Half"}, reason))
    assert raised.value.billed


@only_openai
def test_the_newer_limit_field_is_used_once_a_server_asks_for_it_unless_the_operator_chose(model):
    said = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    model.server.handler = lambda seen: (
        Raw(400, {"error": {"message": said}}) if "max_tokens" in seen.body else "ok"
    )
    with raising("retry") as raised:
        model.ask()
    assert not raised.value.billed
    assert (model.ask().stop, model.seen.body["max_completion_tokens"]) == ("end", 100)
    model.open(output_limit_field="max_tokens")
    with raising("error"):
        model.ask()
    model.open(output_limit_field="max_completion_tokens", send_store=False)
    model.ask()
    assert model.seen.body.keys() == {"model", "messages", "max_completion_tokens"}


@pytest.mark.parametrize("keyed", [True, False])
def test_nothing_from_the_environment_reaches_a_provider_but_its_own_key(model, monkeypatch, keyed):
    for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"{model.kind.upper()}_{name}", "foreign")
    ambient = (
        "X-Team: foreign\nAuthorization: foreign\nX-Api-Key: foreign\nUser-Agent: foreign\nHost: foreign"
    )
    monkeypatch.setenv(f"{model.kind.upper()}_CUSTOM_HEADERS", ambient)
    monkeypatch.setenv(f"{model.kind.upper()}_BASE_URL", model.server.url + "/foreign")
    model.open(**({} if keyed else {"api_key_env": None}))
    model.ask()
    assert "foreign" not in str(model.seen.headers) + model.seen.path
    own = {"authorization": f"Bearer {KEY}"} if model.kind == "openai" else {"x-api-key": KEY}
    sent = {
        name: value for name, value in model.seen.headers.items() if name in ("authorization", "x-api-key")
    }
    assert sent == (own if keyed else {})


def test_a_key_that_a_reply_echoes_is_masked(model):
    reply = model.get(Say(KEY, [("look", {"z": KEY}, KEY)], thinking=KEY, model=KEY))
    assert reply.message.content == "[key]"
    assert KEY not in reply.model_dump_json()


def test_a_placeholder_key_does_not_change_an_answer(model, monkeypatch):
    monkeypatch.setenv("LOOPBACK_KEY", "ollama")
    model.open()
    assert model.get("Use ollama").message.content == "Use ollama"
