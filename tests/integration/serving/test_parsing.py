import contextlib
import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.calls.messages import Message, Options, Request, Tool
from orchestrator.text import digest
from workers.gateway.conversation import Conversation
from workers.serving import UntranslatableError, parse, refusal

CHAT, RESPONSES, EMBEDDINGS, MESSAGES = (
    "/v1/chat/completions",
    "/v1/responses",
    "/v1/embeddings",
    "/v1/messages?beta=true",
)
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
BODIES = {
    CHAT: {
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
            {"role": "assistant", "tool_calls": [CALL]},
        ],
        "tools": [{"type": "function", "function": {"name": "f"}}],
        "tool_choice": "auto",
        "temperature": 1,
    },
    RESPONSES: {
        "input": [
            {"role": "user", "content": "Hi"},
            {"type": "reasoning", "id": "r", "encrypted_content": "x"},
        ]
    },
    EMBEDDINGS: {"input": ["Hi"], "dimensions": 2},
    MESSAGES: {
        "messages": [
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "Hi"}]}
        ],
        "tool_choice": {"type": "auto"},
        "max_tokens": 5,
    },
}


def read(path, headers=None, **changes):
    return parse(path, headers or {}, json.dumps({"model": "m", **BODIES[path], **changes}).encode())


def saying(part):
    return [{"role": "user", "content": [part]}]


@pytest.mark.parametrize(
    ("path", "changes", "named"),
    [
        (CHAT, {"n": 2}, "n: 2"),
        (CHAT, {"model": None}, "model: is required"),
        (CHAT, {"messages": []}, "messages: "),
        (CHAT, {"max_tokens": "9"}, "max_tokens: "),
        (CHAT, {"audio": {"voice": "alloy"}}, "audio: "),
        (CHAT, {"web_search_options": {}}, "web_search_options: "),
        (CHAT, {"frequency_penalty": 0.5}, "frequency_penalty: 0.5"),
        (CHAT, {"service_tier": "priority"}, "service_tier: 'priority'"),
        (CHAT, {"invented_next_year": 1}, "invented_next_year: "),
        (CHAT, {"tool_choice": {"type": "function", "function": {"name": "g"}}}, "tool_choice: 'g'"),
        (CHAT, {"messages": saying({"type": "input_audio"})}, "messages[0].content[0].type: 'input_audio'"),
        (
            CHAT,
            {"messages": saying({"type": "image_url", "image_url": {"url": "https://x.invalid/a"}})},
            "a remote image",
        ),
        (
            CHAT,
            {"messages": saying({"type": "image_url", "image_url": {"url": "data:image/png;base64,/9j/"}})},
            "is not a PNG",
        ),
        (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id: "),
        (RESPONSES, {"tools": [{"type": "web_search"}]}, "not 'web_search'"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "x"}]}, "item_reference"),
        (RESPONSES, {"input": saying({"type": "input_file"})}, "'input_file'"),
        (EMBEDDINGS, {"input": [[1, 2]]}, "input: token ids"),
        (MESSAGES, {"top_k": 5}, "top_k: "),
        (MESSAGES, {"mcp_servers": []}, "mcp_servers: "),
        (MESSAGES, {"messages": saying({"type": "document"})}, "'document'"),
        (MESSAGES, {"thinking": {"type": "enabled", "budget_tokens": 2000}}, "above the thinking budget"),
        (MESSAGES, {"headers": {"Anthropic-Beta": "context-1m-2025-08-07"}}, "anthropic-beta: 'context-1m"),
    ],
)
def test_what_cannot_be_carried_is_named(path, changes, named):
    with pytest.raises(UntranslatableError) as raised:
        read(path, **changes)
    assert named in str(raised.value)


@pytest.mark.parametrize("body", [b"", b"\xff", b"[]", b'{"model": NaN}', b"[" * 100_000])
def test_a_body_that_is_no_object_is_refused(body):
    with pytest.raises(UntranslatableError, match="the body"):
        parse(CHAT, {}, body)


def test_an_unknown_path_is_refused_in_its_own_format():
    path = "/v1/messages/count_tokens"
    with pytest.raises(UntranslatableError, match="count_tokens"):
        parse(path, {}, b"{}")
    served = refusal(path, 503, "no")
    assert (served.status, json.loads(served.body)["type"]) == (400, "error")


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(list(BODIES)), st.data())
def test_any_value_in_any_place_is_refused_or_can_be_journalled(path, data):
    body = copy.deepcopy(BODIES[path])
    holder, key = data.draw(st.sampled_from(list(slots(body))))
    holder[key] = data.draw(
        st.sampled_from([None, True, -1, 10**30, 0.5, "", "\0\ud800", [], [[]], [None], {}, {"type": []}])
    )
    with contextlib.suppress(UntranslatableError):
        prepared = Conversation().prepare(read(path, **body).request)
        assert len(json.loads(prepared.added)) == len(prepared.request.messages)


def test_a_request_without_options_keeps_the_hash_that_recordings_hold():
    request = Request(messages=(Message(role="user", content="Hi"),), tools=(Tool(name="f", parameters={}),))
    head = digest([[["f", "", {}]], None], ordered=True)
    assert Conversation().prepare(request).hash == digest([head, "user", "Hi", [], None])


def test_each_option_changes_the_hash_and_is_counted():
    messages = (Message(role="user", content="Hi"),)
    options = [
        Options(),
        Options(json_mode=True),
        Options(tool_choice="none"),
        Options(forced_tool="f" * 5000),
    ]
    prepared = [Conversation().prepare(Request(messages=messages, options=each)) for each in options]
    assert len({each.hash for each in prepared}) == len(options)
    assert prepared[0].input_bound + 1000 < prepared[1].input_bound < 5000 < prepared[3].input_bound
