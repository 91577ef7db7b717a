"""Anthropic's Messages API. Always streamed, since a long reply would otherwise sit on an idle connection."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import anthropic
import httpx2
from pydantic import BaseModel, ValidationError

from orchestrator.calls.messages import Message, Options, Reply, Request, Stop, ToolCall, Usage
from orchestrator.providers.model_settings import ModelSettings
from workers.blame import CallError, Ending
from workers.interrupt import Interrupt
from workers.providers import bedrock_stream, files, replies
from workers.providers.access import Access
from workers.providers.anthropic_stream import assemble, sent_events
from workers.providers.connections import Connections, Sdk
from workers.providers.error_responses import document_of, reply_or_raise, unreadable
from workers.providers.replies import Count
from workers.providers.schemas import closed
from workers.settings import ProviderSettings

KIND = "anthropic"
EMPTY = "(empty)"
# This wire has no JSON mode, and a schema that allows any key is rejected.
JSON_MODE = "Reply with one JSON object and nothing else: no code fence, and no words around it."

_STOPS: dict[str, Stop] = {
    "max_tokens": "length",
    "pause_turn": "pause",
    "refusal": "refusal",
    "model_context_window_exceeded": "context",
    "schema_enforcement_failed": "invalid",
}
_THINKING = ("thinking", "redacted_thinking")
_NOT_IN_AN_ID = re.compile(r"[^A-Za-z0-9_-]")

Block = dict[str, Any]


class AnthropicMessages:
    def __init__(self, settings: ProviderSettings) -> None:
        self._settings = settings
        self._frames = bedrock_stream.Frames() if settings.kind == "bedrock" else None
        access = Access(settings)
        self._redactor = access.redactor
        self._connections = Connections(settings, self._open_sdk, anthropic.AnthropicError, access)

    def complete(
        self,
        request: Request,
        settings: ModelSettings,
        *,
        max_tokens: int,
        headers: Mapping[str, str],
        interrupt: Interrupt,
    ) -> Reply:
        files.check_sendable(request)
        if request.embed:
            raise CallError(Ending.REJECTED, f"a provider of kind {self._settings.kind} has no embeddings")
        if self._frames and settings.name.partition(";")[0] in ("", ".", ".."):
            raise CallError(Ending.UNKNOWN_MODEL, f"{settings.name!r} is not a Bedrock model")
        body = _body(request, settings, max_tokens, self._settings.kind)
        response = self._connections.post("/v1/messages", body, headers, interrupt)
        document = self._document(response)
        if not response.is_success:
            return reply_or_raise(response, document, self._redactor, max_tokens=max_tokens)
        if isinstance(document, dict) and document.get("error"):
            billed = bool(document.get("started") or document.get("usage"))
            return reply_or_raise(response, document, self._redactor, max_tokens=max_tokens, billed=billed)
        with suppress(ValueError, RecursionError):
            return _reply(_Answer.model_validate(self._redactor.document(document)), request, settings)
        raise unreadable(response, self._redactor)

    def close(self) -> None:
        self._connections.close()

    def _document(self, response: httpx2.Response) -> Any:
        form = response.headers.get("content-type", "").lower() if response.is_success else ""
        if form.startswith("text/event-stream"):
            return assemble(sent_events(response))
        if self._frames and form.startswith(bedrock_stream.CONTENT_TYPE):
            return assemble(self._frames.events(response.content))
        return document_of(response)

    def _open_sdk(self, http: httpx2.Client) -> Sdk:
        settings = self._settings
        url, region = settings.base_url, settings.region or ""
        shared: dict[str, Any] = {
            "max_retries": 0,
            "timeout": http.timeout,
            "http_client": http,
            "open_telemetry": False,
        }
        # With no key an SDK looks for one, even at a metadata address. The connection sends the real one.
        match settings.kind:
            case "bedrock":
                return anthropic.AnthropicBedrock(api_key="unused", aws_region=region, base_url=url, **shared)
            case "vertex":
                return anthropic.AnthropicVertex(
                    access_token="unused",
                    region=region,
                    project_id=settings.project or "",
                    base_url=url,
                    **shared,
                )
            case "azure":
                return anthropic.AnthropicFoundry(
                    api_key="unused", base_url=f"{settings.azure_endpoint}/anthropic", **shared
                )
        return anthropic.Anthropic(api_key="unused", base_url=url, **shared)


def _body(request: Request, settings: ModelSettings, max_tokens: int, kind: str) -> dict[str, object]:
    turns = _turns(request.messages)
    instructions = [m.content for m in request.messages if m.role == "system" and m.content.strip()]
    system = "\n\n".join([*instructions, JSON_MODE] if request.options.json_mode else instructions)
    tools: list[Block] = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
        | ({"input_schema": closed(tool.parameters), "strict": True} if tool.strict else {})
        for tool in request.tools
    ]
    body: dict[str, object] = {
        "model": settings.name,
        "max_tokens": max_tokens,
        "stream": True,
        "system": system or None,
        "messages": turns,
        "tools": tools or None,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "stop_sequences": settings.stop or None,
        "output_config": _output_config(request, settings) or None,
    }
    if tools:
        body["tool_choice"] = _tool_choice(request.options, settings.parallel_tool_calls)
    if settings.thinking == "adaptive":
        body["thinking"] = {"type": "adaptive"}
    elif settings.thinking is not None:
        body["thinking"] = {"type": "enabled", "budget_tokens": settings.thinking}
    if settings.cache is not None:
        # One entry grows with the conversation. The other ends at what all of a job's trials share.
        mark = {"type": "ephemeral", "ttl": settings.cache}
        if kind in ("bedrock", "vertex"):
            _mark_the_end(turns[-1], mark)
        else:
            body["cache_control"] = mark
        if system:
            body["system"] = [{"type": "text", "text": system, "cache_control": mark}]
        elif tools:
            tools[-1]["cache_control"] = mark
    return {name: value for name, value in body.items() if value is not None}


def _mark_the_end(turn: Block, mark: Block) -> None:
    """For the clouds that take a cache mark only on a block, and on none that is thinking."""
    if isinstance(turn["content"], str):
        turn["content"] = [_text(turn["content"])]
    if markable := [block for block in turn["content"] if block["type"] not in _THINKING]:
        markable[-1]["cache_control"] = mark


def _tool_choice(options: Options, parallel: bool | None) -> Block | None:
    if options.tool_choice == "none":
        return {"type": "none"}
    choice: Block = {} if parallel is None else {"type": "auto", "disable_parallel_tool_use": not parallel}
    if options.forced_tool:
        return choice | {"type": "tool", "name": options.forced_tool}
    return choice | {"type": "any"} if options.tool_choice else choice or None


def _output_config(request: Request, settings: ModelSettings) -> dict[str, object]:
    config: dict[str, object] = {}
    if settings.reasoning_effort is not None:
        config["effort"] = settings.reasoning_effort
    if request.output_schema is not None:
        schema, named = closed(request.output_schema), request.options.output
        if named and named.description:
            schema.setdefault("description", named.description)
        config["format"] = {"type": "json_schema", "schema": schema}
    return config


def _turns(messages: Sequence[Message]) -> list[dict[str, object]]:
    """Roles alternate, no turn is blank, and tool results come first in theirs."""
    turns: list[dict[str, object]] = []
    spoken = (message for message in messages if message.role != "system")
    for role, group in groupby(spoken, lambda m: "assistant" if m.role == "assistant" else "user"):
        blocks = [block for message in group for block in _blocks(message)] or [_text(EMPTY)]
        blocks.sort(key=lambda block: block["type"] != "tool_result")
        is_plain = len(blocks) == 1 and blocks[0]["type"] == "text"
        turns.append({"role": role, "content": blocks[0]["text"] if is_plain else blocks})
    return turns or [{"role": "user", "content": EMPTY}]


def _blocks(message: Message) -> list[Block]:
    if message.role == "tool":
        result: Block = {"type": "tool_result", "tool_use_id": _id(message.tool_call_id or "")}
        if message.is_error:
            return [result | {"content": message.content.strip() or EMPTY, "is_error": True}]
        return [result | {"content": message.content} if message.content.strip() else result]
    native = (message.native or {}).get(KIND)
    if message.role == "assistant" and isinstance(native, list):
        return _as_written(native, message.tool_calls)
    text = [_text(message.content)] if message.content.strip() else []
    return [*map(files.anthropic_block, message.attachments), *text, *map(_tool_use, message.tool_calls)]


def _as_written(native: Sequence[Any], calls: Sequence[ToolCall]) -> list[Block]:
    """Thinking is signed, so it goes back in its place among the text and the calls.

    These blocks come through a sandbox. Any other kind, or a cache mark, could cost more than was reserved.
    """
    unplaced = iter(calls)
    blocks: list[Block] = []
    for block in native:
        match block:
            case {"type": kind} if kind in _THINKING:
                blocks.append({name: value for name, value in block.items() if name != "cache_control"})
            case {"type": "text", "text": str(text)} if text.strip():
                blocks.append(_text(text))
            case {"type": "tool_use"} if call := next(unplaced, None):
                blocks.append(_tool_use(call))
    return blocks + [_tool_use(call) for call in unplaced]


def _text(text: str) -> Block:
    return {"type": "text", "text": text}


def _tool_use(call: ToolCall) -> Block:
    arguments = replies.arguments_object(call.arguments)
    if arguments is None:
        arguments = replies.wrapped_arguments(call.arguments)
    return {"type": "tool_use", "id": _id(call.id), "name": call.name or "unnamed", "input": arguments}


def _id(call_id: str) -> str:
    return _NOT_IN_AN_ID.sub(lambda found: f"_{ord(found[0]):x}", call_id)


class _Block(BaseModel, extra="allow"):
    type: str
    text: str = ""
    id: str | None = None
    name: str | None = None
    input: Any = None


class _Answer(BaseModel):
    content: list[_Block]
    stop_reason: str
    usage: Any = None
    model: str | None = None


class _Written(BaseModel):
    ephemeral_5m_input_tokens: Count = 0
    ephemeral_1h_input_tokens: Count = 0


class _Counts(BaseModel):
    input_tokens: Count
    output_tokens: Count
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: _Written | None = None


def _reply(answer: _Answer, request: Request, settings: ModelSettings) -> Reply:
    stop, calls = replies.reconcile(
        _STOPS.get(answer.stop_reason, "end"),
        replies.tool_calls_of(
            ((block.id, block.name, block.input) for block in answer.content if block.type == "tool_use"),
            len(request.messages),
            taken=(call.id for message in request.messages for call in message.tool_calls),
        ),
    )
    native: list[Any] = [
        {"type": "tool_use"} if block.type == "tool_use" else block.model_dump(exclude_unset=True)
        for block in answer.content
    ]
    message = Message(
        role="assistant",
        content="".join(block.text for block in answer.content if block.type == "text"),
        tool_calls=calls,
        native={KIND: native} if any(block.type in _THINKING for block in answer.content) else None,
    )
    usage = _usage(answer.usage, message, settings)
    return Reply(message=message, stop=stop, usage=usage, served_model=answer.model)


def _usage(reported: object, message: Message, settings: ModelSettings) -> Usage | None:
    try:
        counts = _Counts.model_validate(reported)
    except ValidationError:
        return None
    split = counts.cache_creation or _Written()
    brief, lasting = split.ephemeral_5m_input_tokens, split.ephemeral_1h_input_tokens
    # A write that the server does not class has the lifetime that was asked for.
    unclassed = max(0, (counts.cache_creation_input_tokens or 0) - brief - lasting)
    usage = Usage(
        input=counts.input_tokens,
        output=counts.output_tokens,
        cache_read=counts.cache_read_input_tokens or 0,
        cache_write=brief + (0 if settings.cache == "1h" else unclassed),
        cache_write_1h=lasting + (unclassed if settings.cache == "1h" else 0),
    )
    return replies.believable(usage, message)
