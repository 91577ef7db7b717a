"""Chat Completions, as a program speaks it."""

import time
from collections.abc import Iterator
from functools import partial

from orchestrator.calls.messages import Attachment, Message, Options, Reply, Request, Tool, ToolCall, Usage
from workers.serving import exchange, images, openai_parts
from workers.serving.exchange import Document, Incoming, Served
from workers.serving.fields import Fields

_NATIVE = "openai"
_REASONING = ("reasoning", "reasoning_content", "reasoning_details")
_FINISHES = {"tool_calls": "tool_calls", "length": "length", "context": "length", "refusal": "content_filter"}


def read(body: Fields, model: str) -> Incoming:
    for name, usual in (("n", 1), ("frequency_penalty", 0), ("presence_penalty", 0), ("logprobs", False)):
        body.only(name, usual)
    body.only("logit_bias", {})
    body.only("modalities", ["text"])
    body.only("verbosity", "medium")
    older, newer, stop = body.raw("max_tokens"), body.raw("max_completion_tokens"), body.raw("stop")
    settings = openai_parts.shared_settings(body) | {
        "max_tokens": older if newer is None else newer,
        "stop": [stop] if isinstance(stop, str) else stop or None,
        "seed": body.raw("seed"),
        "reasoning_effort": body.raw("reasoning_effort"),
    }
    schema, output = _format(body)
    request = Request(
        messages=tuple(map(_message, body.each("messages"))),
        tools=tuple(map(_tool, body.each("tools"))),
        output_schema=schema,
        options=Options(**_choice(body), **output),
    )
    with body.within("stream_options") as options:
        options.skip("include_obfuscation")
        with_usage = bool(options.get("include_usage", bool))
    return Incoming(
        model, request, settings, partial(_render, model, bool(body.get("stream", bool)), with_usage)
    )


def _tool(tool: Fields) -> Tool:
    openai_parts.require_function(tool)
    with tool.within("function") as function:
        return openai_parts.function(function)


def _choice(body: Fields) -> Document:
    if not body.holds("tool_choice", dict):
        return openai_parts.plain_choice(body)
    with body.within("tool_choice") as choice, choice.within("function") as function:
        openai_parts.require_function(choice)
        return {"forced_tool": function.need("name", str)}


def _format(body: Fields) -> tuple[Document | None, Document]:
    with body.within("response_format") as wanted:
        kind = wanted.only("type", "text", "json_object", "json_schema")
        if kind != "json_schema":
            return None, {"json_mode": kind == "json_object"}
        with wanted.within("json_schema") as named:
            return openai_parts.named_schema(named)


def _message(fields: Fields) -> Message:
    role = fields.need("role", str)
    text, files = _content(fields, role)
    if role == "tool":
        fields.skip("name")
        return Message(role="tool", content=text, tool_call_id=fields.need("tool_call_id", str))
    openai_parts.require_role(fields, role)
    name = fields.get("name", str)
    if role != "assistant":
        return Message(role=openai_parts.ROLES[role], content=text, attachments=files, name=name)
    # The SDK's own additions to a reply, which come back when a program appends it as it is.
    fields.skip("parsed", "annotations")
    native = {key: value for key in _REASONING if (value := fields.raw(key))}
    calls = [(_call(call), call.raw("extra_content")) for call in fields.each("tool_calls")]
    if signatures := {call.id: signature for call, signature in calls if signature}:
        native["extra_content"] = signatures
    return Message(
        role="assistant",
        content=text + (fields.get("refusal", str) or ""),
        tool_calls=tuple(call for call, _ in calls),
        name=name,
        native={_NATIVE: native} if native else None,
    )


def _content(fields: Fields, role: str) -> tuple[str, tuple[Attachment, ...]]:
    if not fields.holds("content", list):
        return fields.get("content", str) or "", ()
    texts, files = [], []
    for part in fields.each("content"):
        match part.need("type", str):
            case "text" | "refusal" as kind:
                texts.append(part.need(kind, str))
            case "image_url" if role == "user":
                with part.within("image_url") as image:
                    files.append(images.from_url(image, "url"))
            case kind:
                part.unknown("type", kind)
    return "\n".join(texts), tuple(files)


def _call(call: Fields) -> ToolCall:
    call.only("type", "function")
    call.skip("index")
    with call.within("function") as function:
        function.skip("parsed_arguments")
        name, arguments = function.need("name", str), function.get("arguments", str)
        return ToolCall(id=call.need("id", str), name=name, arguments=arguments or "{}")


def _render(model: str, streamed: bool, with_usage: bool, reply: Reply) -> Served:
    if exchange.overflowed(reply):
        return exchange.openai_overflow()
    head = {
        "id": exchange.new_id("chatcmpl-"),
        "object": "chat.completion.chunk" if streamed else "chat.completion",
        "created": int(time.time()),
        "model": reply.served_model or model,
        "system_fingerprint": reply.fingerprint,
    }
    said, usage = _said(reply.message), _usage(reply.usage or Usage())
    choice = {"index": 0, "logprobs": None, "finish_reason": _FINISHES.get(reply.stop, "stop")}
    if not streamed:
        return exchange.whole(head | {"choices": [choice | {"message": said}], "usage": usage})
    chunks: list[Document] = [
        {"choices": [choice | {"delta": delta, "finish_reason": None}]} for delta in _deltas(said)
    ]
    chunks.append({"choices": [choice | {"delta": {}}]})
    last: list[Document] = [{"choices": [], "usage": usage}] if with_usage else []
    return exchange.stream([head | chunk for chunk in (*chunks, *last)], end="data: [DONE]\n\n")


def _said(message: Message) -> Document:
    native = (message.native or {}).get(_NATIVE)
    extras: Document = native if isinstance(native, dict) else {}
    said: Document = {"role": "assistant", "content": message.content or (None if message.tool_calls else "")}
    signatures = extras.get("extra_content", {})
    if message.tool_calls:
        said["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            | ({"extra_content": signatures[call.id]} if call.id in signatures else {})
            for call in message.tool_calls
        ]
    return said | {name: extras[name] for name in _REASONING if name in extras}


def _deltas(said: Document) -> Iterator[Document]:
    yield {name: value for name, value in said.items() if name != "tool_calls"}
    for index, call in enumerate(said.get("tool_calls", ())):
        yield {"tool_calls": [{"index": index, **call}]}


def _usage(usage: Usage) -> Document:
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read},
    }
