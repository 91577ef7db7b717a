"""OpenAI's Responses API, with nothing stored: reasoning comes back encrypted, and is sent again."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from orchestrator.calls.messages import Message, Reply, Request
from workers.providers import chat_completions, files, finish_reasons, replies
from workers.providers.provider import Call

NATIVE = "responses"
PHASES = "responses_phases"
"""A reply's texts, each with its `phase`, which the model needs back to tell commentary from answers."""


def body_of(call: Call) -> dict[str, object]:
    request, settings = call.request, call.settings
    options = request.options
    body: dict[str, object] = {
        "model": settings.name,
        "input": [item for message in chat_completions.instructed(call) for item in _items(message)],
        "max_output_tokens": call.max_tokens,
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
    if named := chat_completions.format_of(call):
        body["text"] = {"format": {"type": "json_schema", **named}}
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
    elif phased := list(phased_texts(message)):
        yield from ({"role": "assistant", "content": text} | phase for text, phase in phased)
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


def phased_texts(message: Message) -> Iterator[tuple[str, dict[str, object]]]:
    """Each text of a reply, with the member that gives its phase, if it has one."""
    texts = (message.native or {}).get(PHASES) if message.role == "assistant" else None
    for each in texts if isinstance(texts, list) else ():
        if isinstance(each, dict) and isinstance(text := each.get("text"), str):
            yield (
                text,
                {"phase": each["phase"]} if each.get("phase") in ("commentary", "final_answer") else {},
            )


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

    @property
    def text(self) -> str:
        return "".join(part.text or part.refusal for part in self.content or ())


class _Incomplete(BaseModel):
    reason: str | None = None


class _Response(BaseModel):
    status: str
    output: list[_Item]
    incomplete_details: _Incomplete | None = None
    usage: Any = None
    model: str | None = None


def reply_of(document: object, request: Request) -> Reply:
    response = _Response.model_validate(document)
    reason = response.incomplete_details.reason if response.incomplete_details else None
    stop = finish_reasons.stop_of(reason or response.status)
    said = [item for item in response.output if item.type == "message"]
    # A model's commentary on its way to an answer would spoil that answer's JSON.
    answer = [item for item in said if item.phase == "final_answer"] or said
    if any(part.refusal for item in answer for part in item.content or ()):
        stop = "refusal"
    written = (
        (item.call_id, item.name, item.arguments) for item in response.output if item.type == "function_call"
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
    native: dict[str, Any] = {NATIVE: reasoning} if reasoning else {}
    if any(item.phase for item in said):
        native[PHASES] = [{"phase": item.phase, "text": item.text} for item in said]
    message = Message(
        role="assistant",
        content="".join(item.text for item in answer),
        tool_calls=finish_reasons.usable_calls(stop, replies.tool_calls_of(written, len(request.messages))),
        native=native or None,
    )
    usage = replies.believable(chat_completions.usage_of(response.usage), message)
    reasoned = any(item.type == "reasoning" for item in response.output)
    reasoned = reasoned or chat_completions.counts_reasoning(response.usage)
    stop = finish_reasons.settled(stop, message, usage, reasoned=reasoned)
    cut = reasoned and stop == "length"
    return Reply(
        message=message, stop=stop, usage=usage, served_model=response.model, cut_after_reasoning=cut
    )
