"""OpenAI's Chat Completions, which vLLM, Ollama, llama.cpp and most hosts also speak."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import httpx2
import openai
from pydantic import BaseModel, Field, ValidationError

from orchestrator.calls.messages import Message, Reply, Request, Stop, ToolCall, Usage
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.providers.price_list import list_provider_at
from workers.blame import CallError, Ending
from workers.interrupt import Interrupt
from workers.providers import embeddings, files, replies
from workers.providers.access import Access
from workers.providers.connections import Connections
from workers.providers.error_responses import document_of, reply_or_raise, unreadable
from workers.providers.replies import Count
from workers.providers.schemas import openai_format
from workers.settings import ProviderSettings

KIND = "openai"

_STOPS: dict[str | None, Stop] = {"length": "length", "model_length": "context", "content_filter": "refusal"}
_SERVER_GAVE_UP = ("error", "abort", "insufficient_system_resource")
# Reasoning models behind other hosts want these back with the tool calls that they led to.
_REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details")


class ChatCompletions:
    def __init__(self, settings: ProviderSettings) -> None:
        host = "azure" if settings.kind == "azure" else list_provider_at(settings.base_url)
        is_openai = host in ("openai", "azure")
        self._settings = settings
        # A server that ignores the newer field writes without limit. One that rejects the older says so.
        usual_field = "max_completion_tokens" if is_openai else "max_tokens"
        self._limit_field = settings.output_limit_field or usual_field
        self._limit_field_of: dict[str, str] = {}
        # An unknown host may be a proxy for OpenAI. Some of the other vendors reject the field.
        self._send_store = (is_openai or host is None) if settings.send_store is None else settings.send_store
        # Left out, the tier is the project's own default, which can cost twice the listed price or more.
        self._tier: dict[str, object] = {"service_tier": "default"} if host == "openai" else {}
        access = Access(settings)
        self._redactor = access.redactor
        self._connections = Connections(settings, self._open_sdk, openai.OpenAIError, access)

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
            return self._embed(request, settings, headers, interrupt)
        return self._chat(request, settings, max_tokens, headers, interrupt)

    def _chat(
        self,
        request: Request,
        settings: ModelSettings,
        max_tokens: int,
        headers: Mapping[str, str],
        interrupt: Interrupt,
    ) -> Reply:
        limit_field = self._limit_field_of.get(settings.name, self._limit_field)
        body = _body(request, settings) | self._tier | {limit_field: max_tokens}
        if self._send_store:
            body["store"] = False
        response = self._connections.post("/chat/completions", body, headers, interrupt)
        if limit_field == "max_tokens" and not self._settings.output_limit_field and _wants_newer(response):
            self._limit_field_of[settings.name] = "max_completion_tokens"
            raise CallError(
                Ending.CORRECTED, "HTTP 400: this model takes max_completion_tokens", retry_after=0
            )
        return self._read(response, max_tokens, lambda got: _reply(_Completion.model_validate(got), request))

    def close(self) -> None:
        self._connections.close()

    def _embed(
        self, request: Request, settings: ModelSettings, headers: Mapping[str, str], interrupt: Interrupt
    ) -> Reply:
        texts = embeddings.texts_to_embed(request)
        if not texts:
            return embeddings.reply_without_texts(request)
        body: dict[str, object] = {"model": settings.name, "input": texts}
        if request.options.dimensions is not None:
            body["dimensions"] = request.options.dimensions
        response = self._connections.post("/embeddings", body, headers, interrupt)
        return self._read(response, 0, lambda got: embeddings.reply_of(got, request))

    def _read(self, response: httpx2.Response, max_tokens: int, reply_of: Callable[[Any], Reply]) -> Reply:
        document = document_of(response)
        if not response.is_success:
            return reply_or_raise(response, document, self._redactor, max_tokens=max_tokens)
        if isinstance(document, dict) and document.get("error") and not document.get("choices"):
            billed = bool(document.get("usage"))
            return reply_or_raise(response, document, self._redactor, max_tokens=max_tokens, billed=billed)
        with suppress(ValueError, RecursionError):
            return reply_of(self._redactor.document(document))
        raise unreadable(response, self._redactor)

    def _open_sdk(self, http: httpx2.Client) -> openai.OpenAI:
        # Without some key the SDK looks for one in the environment. The connection sends the real one.
        shared: dict[str, Any] = {
            "api_key": "unused",
            "max_retries": 0,
            "timeout": http.timeout,
            "http_client": http,
        }
        settings = self._settings
        if settings.kind != "azure":
            return openai.OpenAI(base_url=settings.base_url, **shared)
        if settings.api_version is None:
            return openai.OpenAI(base_url=f"{settings.azure_endpoint}/openai/v1", **shared)
        return openai.AzureOpenAI(
            base_url=f"{settings.azure_endpoint}/openai", api_version=settings.api_version, **shared
        )


def _wants_newer(response: httpx2.Response) -> bool:
    return response.status_code == 400 and "Use 'max_completion_tokens' instead" in response.text


def _body(request: Request, settings: ModelSettings) -> dict[str, object]:
    body: dict[str, object] = {
        "model": settings.name,
        "messages": [
            _message(each) | ({"name": each.name} if each.name else {}) for each in request.messages
        ],
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "seed": settings.seed,
        "stop": settings.stop or None,
        "reasoning_effort": settings.reasoning_effort,
    }
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                    **({"strict": True} if tool.strict else {}),
                },
            }
            for tool in request.tools
        ]
        body["parallel_tool_calls"] = settings.parallel_tool_calls
        forced = request.options.forced_tool
        body["tool_choice"] = (
            {"type": "function", "function": {"name": forced}} if forced else request.options.tool_choice
        )
    if request.output_schema is not None:
        named = openai_format(request.output_schema, request.options.output)
        body["response_format"] = {"type": "json_schema", "json_schema": named}
    elif request.options.json_mode:
        body["response_format"] = {"type": "json_object"}
    return {name: value for name, value in body.items() if value is not None}


def _message(message: Message) -> dict[str, object]:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.content}
    if message.attachments:
        text = [{"type": "text", "text": message.content}] if message.content.strip() else []
        return {"role": message.role, "content": [*map(files.openai_part, message.attachments), *text]}
    if not message.tool_calls:
        return {"role": message.role, "content": message.content}
    native = _object((message.native or {}).get(KIND))
    signatures = _object(native.get("extra_content"))
    return {
        "role": message.role,
        "content": message.content or None,
        "tool_calls": [_tool_call(call, signatures.get(call.id)) for call in message.tool_calls],
        **{name: native[name] for name in _REASONING_FIELDS if name in native},
    }


def _tool_call(call: ToolCall, signature: object) -> dict[str, object]:
    function = {"name": call.name or "unnamed", "arguments": replies.sendable_arguments(call.arguments)}
    extra = {"extra_content": signature} if signature else {}
    return {"id": call.id, "type": "function", "function": function, **extra}


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


class _Function(BaseModel):
    name: str | None = None
    arguments: Any = None


class _Call(BaseModel, coerce_numbers_to_str=True):
    id: str | None = None
    function: _Function
    extra_content: Any = None


class _Part(BaseModel):
    text: str = ""


class _Said(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    reasoning: Any = None
    reasoning_content: Any = None
    reasoning_details: Any = None


class _Choice(BaseModel):
    message: _Said
    finish_reason: str | None = None
    error: Any = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: Any = None
    model: str | None = None
    system_fingerprint: str | None = None


class _Cached(BaseModel):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None


class _Counts(BaseModel):
    prompt_tokens: Count
    completion_tokens: Count
    total_tokens: Count | None = None
    prompt_tokens_details: _Cached | None = None


def _reply(completion: _Completion, request: Request) -> Reply:
    choice = completion.choices[0]
    said, written = choice.message, choice.message.tool_calls or []
    text = "".join(part.text for part in said.content) if isinstance(said.content, list) else said.content
    is_blank = not (choice.finish_reason or text or written or said.refusal)
    if choice.error or choice.finish_reason in _SERVER_GAVE_UP or is_blank:
        raise ValueError("the server did not finish")
    stop, calls = replies.reconcile(
        "refusal" if said.refusal else _STOPS.get(choice.finish_reason, "end"),
        replies.tool_calls_of(
            ((call.id, call.function.name, call.function.arguments) for call in written),
            len(request.messages),
        ),
    )
    native = {name: value for name in _REASONING_FIELDS if (value := getattr(said, name))}
    pairs = zip(calls, written, strict=False)
    if signatures := {call.id: source.extra_content for call, source in pairs if source.extra_content}:
        native["extra_content"] = signatures
    message = Message(
        role="assistant",
        content=text or said.refusal or "",
        tool_calls=calls,
        native={KIND: native} if native else None,
    )
    return Reply(
        message=message,
        stop=stop,
        usage=usage_of(completion.usage, message),
        served_model=completion.model,
        fingerprint=completion.system_fingerprint,
    )


def usage_of(reported: object, message: Message) -> Usage | None:
    try:
        counts = _Counts.model_validate(reported)
    except ValidationError:
        return None
    cached = counts.prompt_tokens_details or _Cached()
    uncached = counts.prompt_tokens - (cached.cached_tokens or 0)
    if uncached < 0:
        return None
    written = min(cached.cache_write_tokens or 0, uncached)
    usage = Usage(
        input=uncached - written,
        # Some hosts count reasoning, which they bill as output, only in the total.
        output=max(counts.completion_tokens, (counts.total_tokens or 0) - counts.prompt_tokens),
        cache_read=cached.cached_tokens or 0,
        cache_write=written,
    )
    return replies.believable(usage, message)
