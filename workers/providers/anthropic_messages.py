"""Anthropic's Messages API. Always streamed, since a long reply would otherwise sit on an idle connection."""

from functools import partial
from typing import Any

import anthropic
import httpx2
from pydantic import BaseModel, ValidationError

from orchestrator.calls.messages import Message, Reply, Usage
from orchestrator.providers.model_settings import ModelSettings
from workers.blame import CallError, Ending
from workers.providers import bedrock_stream, finish_reasons, replies
from workers.providers.access import Access
from workers.providers.anthropic_requests import THINKING, Outgoing, outgoing
from workers.providers.anthropic_stream import assemble, sent_events
from workers.providers.connections import Connections, Sdk
from workers.providers.error_responses import document_of, read_reply
from workers.providers.provider import Call
from workers.providers.replies import Count
from workers.settings import ProviderSettings


class AnthropicClient:
    def __init__(self, settings: ProviderSettings) -> None:
        self._settings = settings
        self._frames = bedrock_stream.Frames() if settings.kind == "bedrock" else None
        self._found_to_bind: set[str] = set()
        access = Access(settings)
        self._redactor = access.redactor
        self._connections = Connections(settings, self._open_sdk, anthropic.AnthropicError, access)

    def send(self, call: Call) -> Reply:
        name = call.settings.name
        if call.request.embed:
            raise CallError(Ending.REJECTED, f"a provider of kind {self._settings.kind} has no embeddings")
        if self._frames and name.partition(";")[0] in ("", ".", ".."):
            raise CallError(Ending.UNKNOWN_MODEL, f"{name!r} is not a Bedrock model")
        binds = call.traits.binds_thinking or name in self._found_to_bind
        sent = outgoing(call, self._settings.kind, binds_thinking=binds)
        response = self._connections.post("/v1/messages", sent.body, call.headers, call.interrupt)
        if not binds and response.status_code == 400 and "bound to a different conversation" in response.text:
            # A proxy or an inference profile can hide which model it serves.
            self._found_to_bind.add(name)
            raise CallError(Ending.CORRECTED, "HTTP 400: this model binds its thinking", retry_after=0)
        return read_reply(
            response,
            self._document(response),
            self._redactor,
            call.max_tokens,
            lambda got: _reply(_Answer.model_validate(got), call, sent),
            partial(_usage, settings=call.settings),
        )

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


class _Block(BaseModel, extra="allow"):
    type: str
    text: str = ""
    id: str | None = None
    name: str | None = None
    input: Any = None


class _Answer(BaseModel):
    content: list[_Block]
    stop_reason: str | None = None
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


def _reply(answer: _Answer, call: Call, sent: Outgoing) -> Reply:
    messages = call.request.messages
    stop = finish_reasons.stop_of(answer.stop_reason)
    calls = replies.tool_calls_of(
        ((block.id, block.name, block.input) for block in answer.content if block.type == "tool_use"),
        len(messages),
        taken=(earlier.id for message in messages for earlier in message.tool_calls),
    )
    blocks: list[Any] = [
        {"type": "tool_use"} if block.type == "tool_use" else block.model_dump(exclude_unset=True)
        for block in answer.content
    ]
    reasoned = any(block.type in THINKING for block in answer.content)
    message = Message(
        role="assistant",
        content="".join(block.text for block in answer.content if block.type == "text"),
        tool_calls=finish_reasons.usable_calls(stop, calls),
        native=sent.prefix.marked(blocks, sent.instruction) if reasoned else None,
    )
    usage = replies.believable(_usage(answer.usage, call.settings), message)
    stop = finish_reasons.settled(stop, message, usage, reasoned=reasoned)
    return Reply(message=message, stop=stop, usage=usage, served_model=answer.model)


def _usage(reported: object, settings: ModelSettings) -> Usage | None:
    try:
        counts = _Counts.model_validate(reported)
    except ValidationError:
        return None
    split = counts.cache_creation or _Written()
    brief, lasting = split.ephemeral_5m_input_tokens, split.ephemeral_1h_input_tokens
    # A write that the server does not class has the lifetime that was asked for.
    unclassed = max(0, (counts.cache_creation_input_tokens or 0) - brief - lasting)
    return Usage(
        input=counts.input_tokens,
        output=counts.output_tokens,
        cache_read=counts.cache_read_input_tokens or 0,
        cache_write=brief + (0 if settings.cache == "1h" else unclassed),
        cache_write_1h=lasting + (unclassed if settings.cache == "1h" else 0),
    )
