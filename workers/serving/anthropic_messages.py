"""Anthropic's Messages, as a program speaks it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from orchestrator.calls.messages import Attachment, Message, Options, Reply, Request, Tool, ToolCall, Usage
from orchestrator.text import dump_json
from workers.providers import replies
from workers.serving import exchange, images
from workers.serving.exchange import Document, Incoming, Served
from workers.serving.fields import Fields

_NATIVE = "anthropic"
_THINKING = ("thinking", "redacted_thinking")
_STOPS = {
    "end": "end_turn",
    "tool_calls": "tool_use",
    "pause": "pause_turn",
    "length": "max_tokens",
    "refusal": "refusal",
    "context": "model_context_window_exceeded",
    "invalid": "schema_enforcement_failed",
}


def read(body: Fields, model: str) -> Incoming:
    body.skip("metadata")
    body.only("service_tier", "auto", "standard_only")
    body.only("speed", "standard")
    reader = _Reader()
    reader.note_cache(body)
    system = reader.text(body, "system", "\n\n")
    messages = [message for turn in body.each("messages") for message in reader.turn(turn)]
    with body.within("tool_choice") as choice:
        kind = choice.only("type", "auto", "any", "none", "tool")
        serial = choice.get("disable_parallel_tool_use", bool)
        options = Options(
            tool_choice={"any": "required", "none": "none"}.get(kind),
            forced_tool=choice.need("name", str) if kind == "tool" else None,
        )
    with body.within("output_config") as config:
        effort, schema, older = (
            config.raw("effort"),
            _schema(config, "format"),
            _schema(body, "output_format"),
        )
    request = Request(
        messages=(*([Message(role="system", content=system)] if system else []), *messages),
        tools=tuple(map(reader.tool, body.each("tools"))),
        output_schema=older if schema is None else schema,
        options=options,
    )
    settings = {name: body.raw(name) for name in ("max_tokens", "temperature", "top_p")} | {
        "stop": body.raw("stop_sequences") or None,
        "reasoning_effort": effort,
        "thinking": _thinking(body),
        "cache": reader.cache,
        "parallel_tool_calls": None if serial is None else not serial,
    }
    return Incoming(model, request, settings, partial(_render, model, bool(body.get("stream", bool))))


def _schema(fields: Fields, name: str) -> Document | None:
    with fields.within(name) as wanted:
        return wanted.need("schema", dict) if wanted.only("type", "json_schema") else None


def _thinking(body: Fields) -> int | str | None:
    with body.within("thinking") as thinking:
        thinking.skip("display")
        kind = thinking.only("type", "enabled", "adaptive", "disabled", "between_tools")
        if kind == "enabled":
            return thinking.need("budget_tokens", int)
        return "disabled" if kind == "between_tools" else str(kind) if kind else None


class _Reader:
    """Cache marks may sit on any block. They become the step's `cache` setting, at the longest lifetime."""

    def __init__(self) -> None:
        self.cache: str | None = None

    def note_cache(self, fields: Fields) -> None:
        with fields.within("cache_control") as mark:
            lifetime = mark.only("ttl", "5m", "1h") or "5m"
            if mark.only("type", "ephemeral") and self.cache != "1h":
                self.cache = lifetime

    def tool(self, tool: Fields) -> Tool:
        if (kind := tool.get("type", str) or "custom") != "custom":
            tool.refuse("type", f"only custom tools can be carried by the gateway, not {kind[:100]!r}")
        self.note_cache(tool)
        tool.skip("eager_input_streaming")
        tool.only("defer_loading", False)
        return Tool(
            name=tool.need("name", str),
            description=tool.get("description", str) or "",
            parameters=tool.need("input_schema", dict),
            strict=tool.get("strict", bool) or None,
        )

    def text(self, fields: Fields, name: str, between: str = "\n") -> str:
        if not fields.holds(name, list):
            return fields.get(name, str) or ""
        return between.join(
            _text(block) if kind == "text" else block.unknown("type", kind)
            for kind, block in self._blocks(fields, name)
        )

    def turn(self, turn: Fields) -> list[Message]:
        role = turn.need("role", str)
        if role not in ("user", "assistant", "system"):
            turn.malformed("role", f"{role[:100]!r} is not a role")
        if role == "system" or not turn.holds("content", list):
            return [Message(role=role, content=self.text(turn, "content"))]
        return self._user(turn) if role == "user" else [self._assistant(turn)]

    def _blocks(self, fields: Fields, name: str) -> Iterator[tuple[str, Fields]]:
        for block in fields.each(name):
            self.note_cache(block)
            yield block.need("type", str), block

    def _user(self, turn: Fields) -> list[Message]:
        results, texts, files = [], [], []
        for kind, block in self._blocks(turn, "content"):
            if kind == "text":
                texts.append(_text(block))
            elif kind == "image":
                files.append(_image(block))
            elif kind == "tool_result":
                call_id, failed = block.need("tool_use_id", str), bool(block.get("is_error", bool))
                content = self.text(block, "content")
                results.append(Message(role="tool", content=content, tool_call_id=call_id, is_error=failed))
            else:
                block.unknown("type", kind)
        if results and not (texts or files):
            return results
        return [*results, Message(role="user", content="\n".join(texts), attachments=tuple(files))]

    def _assistant(self, turn: Fields) -> Message:
        native: list[Any] = []
        calls = []
        for kind, block in self._blocks(turn, "content"):
            if kind == "text":
                native.append({"type": kind, "text": _text(block)})
            elif kind == "tool_use":
                block.only("caller", {"type": "direct"})
                name, arguments = block.need("name", str), dump_json(block.need("input", dict))
                calls.append(ToolCall(id=block.need("id", str), name=name, arguments=arguments))
                native.append({"type": kind})
            elif kind in _THINKING:
                names = ("thinking", "signature") if kind == "thinking" else ("data",)
                native.append({"type": kind} | {name: block.need(name, str) for name in names})
            else:
                block.unknown("type", kind)
        return Message(
            role="assistant",
            content="".join(block.get("text", "") for block in native),
            tool_calls=tuple(calls),
            native={_NATIVE: native} if any(block["type"] in _THINKING for block in native) else None,
        )


def _text(block: Fields) -> str:
    block.only("citations", [])
    block.skip("parsed_output")
    return block.need("text", str)


def _image(block: Fields) -> Attachment:
    with block.within("source") as source:
        if source.need("type", str) != "base64":
            source.refuse("type", "a remote image's cost cannot be bounded; send it as base64")
        source.skip("media_type")
        return images.from_base64(source, "data", source.need("data", str))


def _render(model: str, streamed: bool, reply: Reply) -> Served:
    if exchange.overflowed(reply):
        return exchange.anthropic_error(400, "prompt is too long for the model's context window")
    usage = reply.usage or Usage()
    message = {
        "id": exchange.new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": reply.served_model or model,
        "content": list(_content(reply.message)),
        "stop_reason": _STOPS[reply.stop],
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input,
            "output_tokens": usage.output,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write + usage.cache_write_1h,
        },
    }
    return exchange.stream(_events(message)) if streamed else exchange.whole(message)


def _content(message: Message) -> Iterator[Document]:
    native = (message.native or {}).get(_NATIVE)
    calls = iter(message.tool_calls)
    plain: list[Any] = [{"type": "text", "text": message.content}] if message.content else []
    for block in native if isinstance(native, list) else plain:
        match block:
            case {"type": "tool_use"} if call := next(calls, None):
                yield _tool_use(call)
            case {"type": "text" | "thinking" | "redacted_thinking"} if isinstance(block, dict):
                yield block
    yield from map(_tool_use, calls)


def _tool_use(call: ToolCall) -> Document:
    arguments = replies.arguments_object(call.arguments)
    if arguments is None:
        arguments = replies.wrapped_arguments(call.arguments)
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def _events(message: Document) -> Iterator[Document]:
    begun = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 0}}
    yield {"type": "message_start", "message": message | begun}
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            empty: Document = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": dump_json(block["input"])}]
        else:
            empty = {name: "" for name in ("text", "thinking", "signature") if name in block}
            deltas = [{"type": f"{name}_delta", name: block[name]} for name in empty]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}
