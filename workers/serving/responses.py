"""OpenAI's Responses, as a program speaks it. Nothing is stored, so a call brings all of its history."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import groupby

from orchestrator.calls.messages import Attachment, Message, Options, Reply, Request, Tool, ToolCall, Usage
from workers.providers.responses import NATIVE, PHASES, phased_texts
from workers.serving import exchange, images, openai_parts
from workers.serving.exchange import Document, Incoming, Served
from workers.serving.fields import Fields

_STATELESS = "the gateway stores no responses; send the whole conversation as `input`"
_INCOMPLETE = {"length": "max_output_tokens", "context": "max_output_tokens", "refusal": "content_filter"}


def read(body: Fields, model: str) -> Incoming:
    for name in ("previous_response_id", "conversation"):
        if body.raw(name):
            body.refuse(name, _STATELESS)
    body.only("background", False)
    body.only("truncation", "disabled")
    body.only("include", [], ["reasoning.encrypted_content"])
    body.skip("stream_options")
    settings = openai_parts.shared_settings(body) | {"max_tokens": body.raw("max_output_tokens")}
    with body.within("reasoning") as reasoning:
        reasoning.skip("summary")
        settings["reasoning_effort"] = reasoning.raw("effort")
    instructions = body.get("instructions", str)
    system = [Message(role="system", content=instructions)] if instructions else []
    schema, output = _format(body)
    request = Request(
        messages=(*system, *_input(body)),
        tools=tuple(map(_tool, body.each("tools"))),
        output_schema=schema,
        options=Options(**_choice(body), **output),
    )
    forced = request.options.forced_tool
    echo = {
        "model": model,
        "instructions": instructions,
        "parallel_tool_calls": settings["parallel_tool_calls"] is not False,
        "tool_choice": {"type": "function", "name": forced}
        if forced
        else request.options.tool_choice or "auto",
        "tools": [{"type": "function", "strict": False, **tool.model_dump()} for tool in request.tools],
    }
    return Incoming(model, request, settings, partial(_render, echo, bool(body.get("stream", bool))))


def _tool(tool: Fields) -> Tool:
    openai_parts.require_function(tool)
    tool.only("defer_loading", False)
    return openai_parts.function(tool)


def _choice(body: Fields) -> Document:
    if not body.holds("tool_choice", dict):
        return openai_parts.plain_choice(body)
    with body.within("tool_choice") as choice:
        openai_parts.require_function(choice)
        return {"forced_tool": choice.need("name", str)}


def _format(body: Fields) -> tuple[Document | None, Document]:
    with body.within("text") as text, text.within("format") as wanted:
        text.only("verbosity", "medium")
        kind = wanted.only("type", "text", "json_object", "json_schema")
        if kind == "json_schema":
            return openai_parts.named_schema(wanted)
        return None, {"json_mode": kind == "json_object"}


def _input(body: Fields) -> Iterator[Message]:
    """A reply's reasoning, words and calls are items of their own here, and one message to us."""
    if not body.holds("input", list):
        yield Message(role="user", content=body.need("input", str))
        return
    items = [_item(item) for item in body.each("input")]
    for is_reply, group in groupby(items, lambda item: isinstance(item, dict) or item.role == "assistant"):
        parts = list(group)
        messages = [part for part in parts if isinstance(part, Message)]
        if not is_reply:
            yield from messages
            continue
        reasoning = [part for part in parts if isinstance(part, dict) and part["encrypted_content"]]
        native: Document = {NATIVE: reasoning} if reasoning else {}
        texts = [text for message in messages for text in phased_texts(message)]
        if any(phase for _, phase in texts):
            native[PHASES] = [{"text": text} | phase for text, phase in texts]
        yield Message(
            role="assistant",
            content="\n".join(message.content for message in messages if message.content),
            tool_calls=tuple(call for message in messages for call in message.tool_calls),
            native=native or None,
        )


def _item(item: Fields) -> Message | Document:
    item_id = item.get("id", str)
    item.skip("status")
    kind = item.get("type", str) or "message"
    match kind:
        case "message":
            role = item.need("role", str)
            openai_parts.require_role(item, role)
            phase = item.only("phase", "commentary", "final_answer")
            text, files = _content(item, "content", takes_images=role == "user")
            native = {PHASES: [{"phase": phase, "text": text}]} if role == "assistant" else None
            return Message(role=openai_parts.ROLES[role], content=text, attachments=files, native=native)
        case "function_call":
            item.skip("parsed_arguments")
            name, arguments = item.need("name", str), item.get("arguments", str) or "{}"
            call = ToolCall(id=item.need("call_id", str), name=name, arguments=arguments)
            return Message(role="assistant", tool_calls=(call,))
        case "function_call_output":
            text, _ = _content(item, "output", takes_images=False)
            return Message(role="tool", content=text, tool_call_id=item.need("call_id", str))
        case "reasoning":
            item.skip("content")
            summary, sealed = item.get("summary", list) or [], item.get("encrypted_content", str)
            return {"type": "reasoning", "id": item_id, "summary": summary, "encrypted_content": sealed}
        case "item_reference":
            item.refuse("type", f"'item_reference': {_STATELESS}")
    return item.unknown("type", kind)


def _content(item: Fields, name: str, *, takes_images: bool) -> tuple[str, tuple[Attachment, ...]]:
    if not item.holds(name, list):
        return item.need(name, str), ()
    texts, files = [], []
    for part in item.each(name):
        match part.need("type", str):
            case "input_text" | "output_text":
                part.skip("annotations", "logprobs", "parsed")
                texts.append(part.need("text", str))
            case "refusal":
                texts.append(part.need("refusal", str))
            case "input_image" if takes_images:
                part.only("file_id")
                files.append(images.from_url(part, "image_url"))
            case kind:
                part.unknown("type", kind)
    return "\n".join(texts), tuple(files)


def _render(echo: Document, streamed: bool, reply: Reply) -> Served:
    if exchange.overflowed(reply):
        return exchange.openai_overflow()
    reason = _INCOMPLETE.get(reply.stop)
    status = "incomplete" if reason else "completed"
    response = echo | {
        "id": exchange.new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": reply.served_model or echo["model"],
        "status": status,
        "error": None,
        "incomplete_details": {"reason": reason} if reason else None,
        "output": list(_output(reply.message, status)),
        "usage": _usage(reply.usage or Usage()),
    }
    if not streamed:
        return exchange.whole(response)
    return exchange.stream(event | {"sequence_number": at} for at, event in enumerate(_events(response)))


def _output(message: Message, status: str) -> Iterator[Document]:
    native = (message.native or {}).get(NATIVE)
    if isinstance(native, list):
        yield from (item for item in native if isinstance(item, dict))
    if message.content or not message.tool_calls:
        part = {"type": "output_text", "text": message.content, "annotations": [], "logprobs": []}
        yield {
            "type": "message",
            "id": exchange.new_id("msg_"),
            "role": "assistant",
            "status": status,
            "content": [part],
        } | next((phase for _, phase in reversed(list(phased_texts(message)))), {})
    for call in message.tool_calls:
        yield {
            "type": "function_call",
            "id": exchange.new_id("fc_"),
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
            "status": status,
        }


def _events(response: Document) -> Iterator[Document]:
    begun: Document = response | {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "incomplete_details": None,
    }
    yield {"type": "response.created", "response": begun}
    yield {"type": "response.in_progress", "response": begun}
    for index, item in enumerate(response["output"]):
        added = {"type": "response.output_item.added", "output_index": index}
        place = {"item_id": item.get("id"), "output_index": index}
        if item["type"] == "message":
            part, place["content_index"] = item["content"][0], 0
            yield added | {"item": item | {"content": [], "status": "in_progress"}}
            yield {"type": "response.content_part.added", **place, "part": part | {"text": ""}}
            yield {"type": "response.output_text.delta", **place, "delta": part["text"], "logprobs": []}
            yield {"type": "response.output_text.done", **place, "text": part["text"], "logprobs": []}
            yield {"type": "response.content_part.done", **place, "part": part}
        elif item["type"] == "function_call":
            name, arguments = item["name"], item["arguments"]
            yield added | {"item": item | {"arguments": "", "status": "in_progress"}}
            yield {"type": "response.function_call_arguments.delta", **place, "delta": arguments}
            yield {
                "type": "response.function_call_arguments.done",
                **place,
                "name": name,
                "arguments": arguments,
            }
        else:
            yield added | {"item": item}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _usage(usage: Usage) -> Document:
    written = usage.cache_write + usage.cache_write_1h
    return {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": written},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.prompt + usage.output,
    }
