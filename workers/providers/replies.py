"""The rules for tool calls and usage that hold on every wire."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Field, StrictInt

from orchestrator.calls.messages import Message, ToolCall, Usage
from orchestrator.text import dump_json, load_json

Count = Annotated[StrictInt, Field(ge=0, le=100_000_000)]


def tool_calls_of(
    written: Iterable[tuple[str | None, str | None, Any]], turn: int, taken: Iterable[str] = ()
) -> tuple[ToolCall, ...]:
    """From (id, name, arguments). A call whose id is missing or taken gets a new one."""
    used = set(taken)
    calls = []
    for index, (call_id, name, arguments) in enumerate(written):
        if not call_id or call_id in used:
            call_id = f"call_{turn}_{index}"
        while call_id in used:
            call_id += "_"
        used.add(call_id)
        text = arguments if isinstance(arguments, str | None) else dump_json(arguments)
        calls.append(ToolCall(id=call_id, name=name or "", arguments=text if text and text.strip() else "{}"))
    return tuple(calls)


def arguments_object(text: str) -> dict[str, Any] | None:
    try:
        value = load_json(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def wrapped_arguments(text: str) -> dict[str, Any]:
    """Most servers reject a conversation that holds bad arguments, so the model could never mend them."""
    return {"INVALID_JSON": text}


def sendable_arguments(text: str) -> str:
    return dump_json(wrapped_arguments(text)) if arguments_object(text) is None else text


def believable(usage: Usage | None, message: Message) -> Usage | None:
    """Servers that do not count report zeros, which would price a call at nothing."""
    wrote = message.content or message.tool_calls
    return None if usage is None or usage.prompt == 0 or (wrote and usage.output == 0) else usage
