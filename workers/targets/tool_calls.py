"""The tool calls that a service reports, whole or streamed in pieces."""

from pydantic import JsonValue

from orchestrator.trials.record import ToolUse
from workers.targets.shapes import as_text, found_at, json_or_text

_ARGUMENT_KEYS = ("arguments", "args", "input")
# Anthropic's and OpenAI's replies list these beside the calls.
_OTHER_BLOCKS = ("text", "thinking", "redacted_thinking", "message", "reasoning")

_Fields = dict[str, JsonValue]


def tool_uses(pointer: str | None, documents: list[JsonValue]) -> list[ToolUse]:
    """Raises ValueError for a call that has no name."""
    calls: list[_Fields] = []
    for document in documents if pointer is not None else ():
        for piece in _pieces(pointer, document):
            if (call := _continued(calls, piece)) is not None:
                _extend(call, piece)
            elif isinstance(piece.get("name"), str):
                calls.append(piece)
            elif piece.get("type") != "input_json_delta":
                raise ValueError("one of its tool calls has no name")
    return [_tool_use(call) for call in calls]


def _pieces(pointer: str | None, document: JsonValue) -> list[_Fields]:
    event = document if isinstance(document, dict) else {}
    # Anthropic numbers the event and not the call, and puts the arguments elsewhere than the name.
    block = {"index": event.get("index")} if as_text(event.get("type")).startswith("content_block") else {}
    if isinstance(delta := event.get("delta"), dict) and delta.get("type") == "input_json_delta":
        return [{**block, "type": "input_json_delta", "arguments": delta.get("partial_json")}]
    found = (value for value in found_at(pointer, [document]) if value)
    pieces = [_flat(call) for value in found for call in (value if isinstance(value, list) else [value])]
    return [block | each for each in pieces if each.get("name") or each.get("type") not in _OTHER_BLOCKS]


def _flat(call: JsonValue) -> _Fields:
    fields: _Fields = call if isinstance(call, dict) else {"name": call}
    if isinstance(function := fields.get("function"), dict):
        fields = fields | function
    return fields | {"arguments": next((fields[key] for key in _ARGUMENT_KEYS if fields.get(key)), "")}


def _continued(calls: list[_Fields], piece: _Fields) -> _Fields | None:
    """Finds the call that this is a further piece of. Each turn of a model counts its calls from 0 again."""
    name, keys = piece.get("name"), [key for key in ("id", "index") if piece.get(key) not in (None, "")]
    for key in keys[:1] if name else keys:
        if call := next((call for call in reversed(calls) if call.get(key) == piece[key]), None):
            # Some servers repeat the name in every piece, and some give whole calls the same index.
            goes_on = name == call["name"] and piece["arguments"] and _is_unfinished(call["arguments"])
            return call if goes_on or not name else None
    return calls[-1] if calls and not (name or keys) and _is_unfinished(calls[-1]["arguments"]) else None


def _is_unfinished(arguments: JsonValue) -> bool:
    if not isinstance(arguments, str):
        return False
    return arguments.lstrip()[:1] in ("", "{") and isinstance(json_or_text(arguments), str)


def _extend(call: _Fields, piece: _Fields) -> None:
    before, more = call["arguments"], piece["arguments"]
    call.update({key: piece[key] for key in ("result", "refused", "is_error") if piece.get(key) is not None})
    call["arguments"] = before + more if isinstance(before, str) and isinstance(more, str) else more or before


def _tool_use(call: _Fields) -> ToolUse:
    arguments = call["arguments"] or {}
    return ToolUse(
        name=as_text(call["name"]),
        arguments=json_or_text(arguments) if isinstance(arguments, str) else arguments,
        result=as_text(call.get("result")),
        refused=bool(call.get("refused") or call.get("is_error")),
    )
