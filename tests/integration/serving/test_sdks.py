"""Each stock SDK, streaming and not, against each kind of provider."""

import base64
import io
import json

import anthropic
import openai
import pytest
from PIL import Image
from pydantic import BaseModel

from tests.model_server import Raw, Say

HELLO = [{"role": "user", "content": "Where is W1?"}]
ORDER = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
LOOK_UP = Say("One moment.", [("find", {"id": "W1"}, "c1"), ("find", {"id": "Wé"}, "c2")], thinking="Hmm.")


class Verdict(BaseModel):
    late: bool


def chat(door, streamed, **given):
    if not streamed:
        create = (
            door.openai.chat.completions.parse
            if "response_format" in given
            else door.openai.chat.completions.create
        )
        return create(model="agent", **given)
    with door.openai.chat.completions.stream(
        model="agent", stream_options={"include_usage": True}, **given
    ) as events:
        return events.get_final_completion()


def respond(door, streamed, **given):
    if not streamed:
        return (door.openai.responses.parse if "text_format" in given else door.openai.responses.create)(
            model="agent", **given
        )
    with door.openai.responses.stream(model="agent", **given) as events:
        return events.get_final_response()


def message(door, streamed, **given):
    given = {"model": "agent", "max_tokens": 2000} | given
    if not streamed:
        return (
            door.anthropic.messages.parse if "output_format" in given else door.anthropic.messages.create
        )(**given)
    with door.anthropic.messages.stream(**given) as events:
        return events.get_final_message()


def assert_the_loop_arrived(door):
    messages = door.prepared.request.messages
    assert [each.role for each in messages] == ["system", "user", "assistant", "tool", "tool"]
    assert [(call.id, json.loads(call.arguments)["id"]) for call in messages[2].tool_calls] == [
        ("c1", "W1"),
        ("c2", "Wé"),
    ]
    assert [(each.tool_call_id, each.content) for each in messages[3:]] == [("c1", "Leeds"), ("c2", "Leeds")]
    assert door.sent["model"] == "real"
    sent = json.dumps(door.sent)
    assert all(words in sent for words in ("Be brief.", "One moment.", "Leeds", "Hmm."))


def test_a_tool_loop_on_chat_completions(door, streamed):
    door.answers(LOOK_UP, Say("In Leeds.", input_tokens=7, cache_read=3, output_tokens=2))
    tools = [{"type": "function", "function": {"name": "find", "parameters": ORDER, "strict": True}}]
    messages = [{"role": "developer", "content": "Be brief."}, *HELLO]
    first = chat(
        door, streamed, messages=messages, tools=tools, temperature=0, max_completion_tokens=50
    ).choices[0]
    assert (door.incoming.model, door.incoming.settings) == ("agent", {"temperature": 0, "max_tokens": 50})
    assert first.finish_reason == "tool_calls"
    messages += [
        first.message,
        *({"role": "tool", "tool_call_id": c.id, "content": "Leeds"} for c in first.message.tool_calls),
    ]
    last = chat(door, streamed, messages=messages, tools=tools)
    assert (last.choices[0].message.content, last.usage.prompt_tokens, last.usage.total_tokens) == (
        "In Leeds.",
        10,
        12,
    )
    assert_the_loop_arrived(door)
    assert '"strict": true' in json.dumps(door.sent["tools"])


def test_a_tool_loop_on_responses(door, streamed):
    door.answers(LOOK_UP, Say("In Leeds.", input_tokens=7, cache_read=3, output_tokens=2))
    given = {
        "instructions": "Be brief.",
        "tools": [{"type": "function", "name": "find", "parameters": ORDER, "strict": False}],
    }
    first = respond(door, streamed, input=HELLO, **given)
    calls = [item for item in first.output if item.type == "function_call"]
    results = [{"type": "function_call_output", "call_id": call.call_id, "output": "Leeds"} for call in calls]
    last = respond(door, streamed, input=[*HELLO, *first.output, *results], **given)
    assert (last.output_text, last.usage.input_tokens, last.usage.total_tokens) == ("In Leeds.", 10, 12)
    assert first.id != last.id
    assert_the_loop_arrived(door)


def test_a_tool_loop_on_messages(door, streamed):
    door.answers(LOOK_UP, Say("In Leeds.", input_tokens=7, cache_read=3, output_tokens=2))
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]
    given = {"system": system, "tools": [{"name": "find", "input_schema": ORDER}]}
    first = message(
        door, streamed, messages=HELLO, thinking={"type": "enabled", "budget_tokens": 1024}, **given
    )
    assert door.incoming.settings == {"max_tokens": 2000, "thinking": 1024, "cache": "1h"}
    assert first.stop_reason == "tool_use"
    calls = [block for block in first.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "Leeds"} for call in calls]
    turns = [*HELLO, {"role": "assistant", "content": first.content}, {"role": "user", "content": results}]
    last = message(door, streamed, messages=turns, **given)
    assert (last.content[0].text, last.usage.input_tokens, last.usage.output_tokens) == ("In Leeds.", 7, 2)
    assert_the_loop_arrived(door)


@pytest.mark.parametrize(
    "ask",
    [
        lambda *way: chat(*way, messages=HELLO, response_format=Verdict).choices[0].message.parsed,
        lambda *way: respond(*way, input="Late?", text_format=Verdict).output_parsed,
        lambda *way: message(*way, messages=HELLO, output_format=Verdict).parsed_output,
    ],
    ids=["chat", "responses", "messages"],
)
def test_structured_output(door, streamed, ask):
    door.answers('{"late": true}')
    assert ask(door, streamed) == Verdict(late=True)
    wanted = next(
        door.sent[name] for name in ("response_format", "output_config", "text") if name in door.sent
    )
    assert '"late"' in json.dumps(wanted)


@pytest.mark.parametrize(
    ("asked", "for_anthropic"),
    [
        ({"type": "function", "function": {"name": "find"}}, {"type": "tool", "name": "find"}),
        ("required", {"type": "any"}),
        ("none", {"type": "none"}),
    ],
)
def test_the_choice_of_tool_crosses_wires(door, kind, asked, for_anthropic):
    expected = for_anthropic if kind == "anthropic" else asked
    if kind == "responses" and isinstance(asked, dict):
        expected = {"type": "function", "name": "find"}
    tools = [{"type": "function", "function": {"name": "find", "parameters": ORDER}}]
    chat(door, False, messages=HELLO, tools=tools, tool_choice=asked)
    assert door.sent["tool_choice"] == expected
    message(
        door,
        False,
        messages=HELLO,
        tools=[{"name": "find", "input_schema": ORDER}],
        tool_choice=for_anthropic,
    )
    assert door.sent["tool_choice"] == expected


def test_json_mode_is_an_instruction_where_the_wire_lacks_it(door, kind):
    door.openai.chat.completions.create(model="m", messages=HELLO, response_format={"type": "json_object"})
    if kind == "anthropic":
        assert "one JSON object" in door.sent["system"]
    elif kind == "responses":
        assert door.sent["text"] == {"format": {"type": "json_object"}}
    else:
        assert door.sent["response_format"] == {"type": "json_object"}


def test_an_azure_client_names_its_deployment(door):
    reply = door.azure.chat.completions.create(model="my deployment", messages=HELLO)
    assert (door.incoming.model, reply.choices[0].message.content) == ("my deployment", "ok")


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("png", {}),
        ("jpeg", {"progressive": True}),
        ("gif", {}),
        ("webp", {}),
        ("webp", {"lossless": True}),
        ("webp", {"exif": b"x"}),
    ],
)
def test_an_inline_image_is_sent_on_and_bounded_by_its_size(door, form, options):
    Image.new("L", (6400, 640)).save(file := io.BytesIO(), form, **options)
    data = base64.b64encode(file.getvalue()).decode()
    part = {"type": "image_url", "image_url": {"url": f"data:image/{form};base64,{data}"}}
    chat(door, False, messages=[{"role": "user", "content": [part]}])
    (image,) = door.incoming.request.messages[0].attachments
    assert (image.media_type, image.plain_tokens) == (f"image/{form}", 100 + 200 * 20 * 12 // 10)
    assert door.prepared.input_bound > image.tokens
    assert data in json.dumps(door.sent)


@pytest.mark.parametrize("kind", ["openai"])
@pytest.mark.parametrize("encoding", [{}, {"encoding_format": "float"}], ids=["base64", "float"])
def test_embeddings_come_back_as_vectors(door, encoding):
    door.answers([[0.5, -2.0], [0.0, 0.0]])
    client = door.openai.copy(_extra_kwargs={"_strict_response_validation": False})
    reply = client.embeddings.create(model="search", input=["a", " "], dimensions=2, **encoding)
    assert [each.embedding for each in reply.data] == [[0.5, -2.0], [0.0, 0.0]]
    assert door.sent == {"model": "real", "input": ["a", " "], "dimensions": 2}


def test_a_reply_that_was_cut_short_says_so(door):
    door.answers(*[Say("Once upon", stop="length")] * 3)
    assert chat(door, False, messages=HELLO).choices[0].finish_reason == "length"
    assert respond(door, False, input="Go").incomplete_details.reason == "max_output_tokens"
    assert message(door, True, messages=HELLO).stop_reason == "max_tokens"


def test_an_overflow_is_the_error_that_a_program_expects(door, streamed):
    door.answers(*[Raw(400, {"error": {"message": "prompt is too long"}})] * 2)
    with pytest.raises(openai.BadRequestError) as raised:
        chat(door, streamed, messages=HELLO)
    assert raised.value.code == "context_length_exceeded"
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        message(door, streamed, messages=HELLO)


def test_a_refusal_is_not_retried(door):
    with pytest.raises(openai.BadRequestError, match="n: 2 cannot be carried"):
        chat(door, False, messages=HELLO, n=2)
    with pytest.raises(anthropic.BadRequestError, match="web_search_20250305"):
        message(door, False, messages=HELLO, tools=[{"type": "web_search_20250305", "name": "web_search"}])
    assert (door.calls, door.caller.server.requests) == (2, [])


def test_each_turn_gets_its_own_reasoning_back_though_ids_repeat(door):
    door.answers(*(Say(tool_calls=[("find", {"id": n}, "c")], thinking=f"Thought {n}") for n in "AB"), "Done")
    messages = [*HELLO]
    for _ in range(2):
        (call,) = chat(door, False, messages=messages).choices[0].message.tool_calls
        messages.append({"role": "assistant", "tool_calls": [call.model_dump()]})
        messages.append({"role": "tool", "tool_call_id": call.id, "content": "Leeds"})
    chat(door, False, messages=messages)
    first, second = (str(each.native) for each in door.prepared.request.messages if each.tool_calls)
    assert "Thought A" in first
    assert "Thought B" in second
