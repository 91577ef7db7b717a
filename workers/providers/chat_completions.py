"""OpenAI's Chat Completions, which vLLM, Ollama, llama.cpp and most hosts also speak."""

from typing import Any

from pydantic import BaseModel, Field, ValidationError

from orchestrator.calls.messages import Message, Reply, Request, ToolCall, Usage
from workers.providers import files, finish_reasons, replies
from workers.providers.provider import Call
from workers.providers.replies import Count
from workers.providers.schemas import openai_format

KIND = "openai"

# Reasoning models behind other hosts want these back with the tool calls that they led to.
_REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details")


def instructed(call: Call) -> tuple[Message, ...]:
    """The messages with the call's instruction. Some chat templates take only one system message."""
    first, *rest = messages = call.request.messages
    if not call.instruction:
        return messages
    if first.role != "system":
        return (Message(role="system", content=call.instruction), *messages)
    return (first.model_copy(update={"content": f"{first.content}\n\n{call.instruction}"}), *rest)


def format_of(call: Call) -> dict[str, Any] | None:
    schema, tuned = call.request.output_schema, call.traits.schemas == "openai_tuned"
    return None if schema is None else openai_format(schema, call.request.options.output, tuned=tuned)


def body_of(call: Call) -> dict[str, object]:
    request, settings = call.request, call.settings
    body: dict[str, object] = {
        "model": settings.name,
        "messages": [
            _message(each) | ({"name": each.name} if each.name else {}) for each in instructed(call)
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
    if named := format_of(call):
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
    type: str | None = None
    text: str = ""


class _Said(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    reasoning: Any = None
    reasoning_content: Any = None
    reasoning_details: Any = None


class _Choice(BaseModel):
    message: _Said | None = None
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: Any = None
    model: str | None = None
    system_fingerprint: str | None = None


class _Cached(BaseModel):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None


class _Written(BaseModel):
    reasoning_tokens: Count | None = None


class _Counts(BaseModel):
    prompt_tokens: Count
    completion_tokens: Count
    total_tokens: Count | None = None
    prompt_tokens_details: _Cached | None = None
    completion_tokens_details: _Written | None = None
    prompt_cache_hit_tokens: Count | None = None
    """DeepSeek's name for the cached tokens."""
    cached_tokens: Count | None = None
    """Moonshot's and Together's."""


def reply_of(document: object, request: Request) -> Reply:
    completion = _Completion.model_validate(document)
    choice = completion.choices[0]
    said = choice.message or _Said()
    written = said.tool_calls or []
    text = "".join(part.text for part in said.content) if isinstance(said.content, list) else said.content
    stop = "refusal" if said.refusal else finish_reasons.stop_of(choice.finish_reason)
    if choice.message is None and stop == "end":
        raise finish_reasons.UnknownEndingError("no message")
    calls = finish_reasons.usable_calls(
        stop,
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
    usage = replies.believable(usage_of(completion.usage), message)
    in_parts = isinstance(said.content, list) and any(part.type == "thinking" for part in said.content)
    reasoned = bool(native) or in_parts or counts_reasoning(completion.usage)
    stop = finish_reasons.settled(stop, message, usage, reasoned=reasoned)
    return Reply(
        message=message,
        stop=stop,
        cut_after_reasoning=reasoned and stop == "length",
        usage=usage,
        served_model=completion.model,
        fingerprint=completion.system_fingerprint,
    )


def counts_reasoning(reported: object) -> bool:
    counts = _counts(reported)
    return bool(counts and (counts.completion_tokens_details or _Written()).reasoning_tokens)


def _counts(reported: object) -> _Counts | None:
    """Responses has the same counts, with `input` for `prompt` and `output` for `completion`."""
    given = reported if isinstance(reported, dict) else {}
    renamed = {name.replace("input", "prompt").replace("output", "completion"): given[name] for name in given}
    try:
        return _Counts.model_validate(given if "prompt_tokens" in given else renamed)
    except ValidationError:
        return None


def usage_of(reported: object) -> Usage | None:
    if (counts := _counts(reported)) is None:
        return None
    details = counts.prompt_tokens_details or _Cached()
    cached = details.cached_tokens or counts.prompt_cache_hit_tokens or counts.cached_tokens or 0
    uncached = counts.prompt_tokens - cached
    if uncached < 0:
        return None
    written = min(details.cache_write_tokens or 0, uncached)
    return Usage(
        input=uncached - written,
        # Some hosts count reasoning, which they bill as output, only in the total.
        output=max(counts.completion_tokens, (counts.total_tokens or 0) - counts.prompt_tokens),
        cache_read=cached,
        cache_write=written,
    )
