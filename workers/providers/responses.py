"""OpenAI's Responses API, with nothing stored: reasoning comes back encrypted, and is sent again."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from orchestrator.calls.messages import Message, Reply, Request, Stop, Usage
from orchestrator.providers.model_settings import ModelSettings
from workers.blame import CallError, Ending
from workers.interrupt import Interrupt
from workers.providers import files, replies
from workers.providers.chat_completions import ChatCompletions, usage_of
from workers.providers.schemas import openai_format
from workers.settings import ProviderSettings

NATIVE = "responses"

_LEAST_OUTPUT_LIMIT = 16
_INCOMPLETE: dict[str | None, Stop] = {"max_output_tokens": "length", "content_filter": "refusal"}


class Responses(ChatCompletions):
    """The same servers, keys, errors and embeddings as Chat Completions."""

    def __init__(self, settings: ProviderSettings) -> None:
        super().__init__(settings)
        self._without_reasoning: set[str] = set()

    def _chat(
        self,
        request: Request,
        settings: ModelSettings,
        max_tokens: int,
        headers: Mapping[str, str],
        interrupt: Interrupt,
    ) -> Reply:
        if max_tokens < min(_LEAST_OUTPUT_LIMIT, settings.max_tokens):
            # The server would reject this limit, and a trial that met its cost cap would end as an error.
            return Reply(message=Message(role="assistant"), stop="length", usage=Usage())
        body = _body(request, settings, max_tokens) | self._tier
        if settings.name not in self._without_reasoning:
            body["include"] = ["reasoning.encrypted_content"]
        response = self._connections.post("/responses", body, headers, interrupt)
        if (
            "include" in body
            and response.status_code == 400
            and "Encrypted content is not supported" in response.text
        ):
            self._without_reasoning.add(settings.name)
            raise CallError(
                Ending.CORRECTED, "HTTP 400: this model has no reasoning to include", retry_after=0
            )
        return self._read(response, max_tokens, lambda got: _reply(_Response.model_validate(got), request))


def _body(request: Request, settings: ModelSettings, max_tokens: int) -> dict[str, object]:
    options = request.options
    body: dict[str, object] = {
        "model": settings.name,
        "input": [item for message in request.messages for item in _items(message)],
        "max_output_tokens": max_tokens,
        "store": False,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "reasoning": settings.reasoning_effort and {"effort": settings.reasoning_effort},
    }
    if request.tools:
        # Unless told otherwise, this API makes a tool strict, and all of its arguments required.
        body["tools"] = [{"type": "function", "strict": False, **tool.model_dump()} for tool in request.tools]
        body["parallel_tool_calls"] = settings.parallel_tool_calls
        forced = options.forced_tool
        body["tool_choice"] = {"type": "function", "name": forced} if forced else options.tool_choice
    if request.output_schema is not None:
        body["text"] = {
            "format": {"type": "json_schema", **openai_format(request.output_schema, options.output)}
        }
    elif options.json_mode:
        body["text"] = {"format": {"type": "json_object"}}
    return {name: value for name, value in body.items() if value is not None}


def _items(message: Message) -> Iterator[dict[str, object]]:
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.tool_call_id, "output": message.content}
        return
    native = (message.native or {}).get(NATIVE)
    for item in native if isinstance(native, list) else ():
        # These come through a sandbox. A bare id would bring in a stored item, of a size that we cannot know.
        if isinstance(item, dict) and item.get("encrypted_content"):
            yield {
                name: item[name]
                for name in ("id", "summary", "encrypted_content")
                if item.get(name) is not None
            } | {"type": "reasoning"}
    if message.attachments:
        text = [{"type": "input_text", "text": message.content}] if message.content.strip() else []
        yield {"role": message.role, "content": [*map(files.responses_part, message.attachments), *text]}
    elif message.content or not message.tool_calls:
        yield {"role": message.role, "content": message.content}
    for call in message.tool_calls:
        arguments = replies.sendable_arguments(call.arguments)
        yield {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name or "unnamed",
            "arguments": arguments,
        }


class _Part(BaseModel):
    text: str = ""
    refusal: str = ""


class _Item(BaseModel):
    type: str
    id: str | None = None
    content: list[_Part] | None = None
    phase: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    summary: list[Any] | None = None
    encrypted_content: str | None = None


class _Incomplete(BaseModel):
    reason: str | None = None


class _Response(BaseModel):
    status: str
    output: list[_Item]
    incomplete_details: _Incomplete | None = None
    usage: Any = None
    model: str | None = None


def _reply(response: _Response, request: Request) -> Reply:
    reason = response.incomplete_details.reason if response.incomplete_details else None
    stop: Stop | None = "end" if response.status == "completed" else _INCOMPLETE.get(reason)
    if stop is None:
        raise ValueError("the server did not finish")
    said = [item for item in response.output if item.type == "message"]
    # A model's commentary on its way to an answer would spoil that answer's JSON.
    said = [item for item in said if item.phase == "final_answer"] or said
    parts = [part for item in said for part in item.content or ()]
    written = (
        (item.call_id, item.name, item.arguments) for item in response.output if item.type == "function_call"
    )
    stop, calls = replies.reconcile(
        "refusal" if any(part.refusal for part in parts) else stop,
        replies.tool_calls_of(written, len(request.messages)),
    )
    reasoning: list[Any] = [
        {
            "type": item.type,
            "id": item.id,
            "summary": item.summary or [],
            "encrypted_content": item.encrypted_content,
        }
        for item in response.output
        if item.type == "reasoning" and item.encrypted_content
    ]
    message = Message(
        role="assistant",
        content="".join(part.text or part.refusal for part in parts),
        tool_calls=calls,
        native={NATIVE: reasoning} if reasoning else None,
    )
    counts = response.usage if isinstance(response.usage, dict) else {}
    renamed = {
        name.replace("input", "prompt").replace("output", "completion"): counts[name] for name in counts
    }
    return Reply(message=message, stop=stop, usage=usage_of(renamed, message), served_model=response.model)
