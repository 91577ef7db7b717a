"""Puts a streamed Anthropic message back together.

The SDK's own accumulator guesses at unfinished tool arguments, and takes half a stream for a message.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import httpx2

from orchestrator.text import load_json

_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


def sent_events(response: httpx2.Response) -> Iterator[Any]:
    yield from (
        load_json(each.data) for each in httpx2.EventSource(response, max_event_size=None) if each.data
    )


def assemble(events: Iterable[Any]) -> dict[str, Any] | None:
    """What the server would have sent without streaming, or None if the stream is broken.

    A tool's `input` is left as the text that the model wrote. An error that came after the message had
    begun is marked `started`.
    """
    try:
        return _assemble(events)
    except (httpx2.SSEError, ValueError, LookupError, TypeError, AttributeError):
        return None


def _assemble(events: Iterable[Any]) -> dict[str, Any] | None:
    message: dict[str, Any] = {}
    usage: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    for event in events:
        match event.get("type", "error" if "error" in event else None):
            case "error":
                return {"error": event.get("error") or event, "started": bool(message)}
            case "message_start":
                message = event["message"]
                # The output count here is a placeholder, and must not stand in for a missing final one.
                usage = {**(message.get("usage") or {}), "output_tokens": None}
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta" if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                pieces[event["index"], field].append(event["delta"][field])
            case "message_delta":
                message["stop_reason"] = event["delta"].get("stop_reason") or message.get("stop_reason")
                totals = event.get("usage") or {}
                usage |= {name: count for name, count in totals.items() if count is not None}
            case "message_stop":
                return message | {"content": _filled(blocks, pieces), "usage": usage}
    return None


def _filled(blocks: dict[int, dict[str, Any]], pieces: dict[tuple[int, str], list[str]]) -> list[Any]:
    for (index, field), parts in pieces.items():
        block, text = blocks[index], "".join(parts)
        if field == "partial_json":
            block["input"] = text or block.get("input")
        else:
            block[field] = (block.get(field) or "") + text
    return list(blocks.values())
