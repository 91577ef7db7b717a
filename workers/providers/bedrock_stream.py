"""Bedrock wraps each of Anthropic's stream events in a binary frame of its own."""

import base64
from collections.abc import Iterator
from typing import Any

from orchestrator.text import load_json
from workers.providers.identities import library

CONTENT_TYPE = "application/vnd.amazon.eventstream"

_STATUS_OF = {"validationException": 400, "accessDeniedException": 403, "throttlingException": 429}
# The parser copies what is left of its buffer after each frame.
_PIECE_BYTES = 16_384


class Frames:
    def __init__(self) -> None:
        self._codec = library("botocore.eventstream", "bedrock")

    def events(self, body: bytes) -> Iterator[Any]:
        """Raises ValueError at a damaged frame."""
        buffer = self._codec.EventStreamBuffer()
        try:
            for start in range(0, len(body), _PIECE_BYTES):
                buffer.add_data(body[start : start + _PIECE_BYTES])
                for frame in buffer:
                    if frame.headers.get(":message-type") != "event":
                        yield _error(frame.headers, frame.payload)
                    elif frame.headers.get(":event-type") == "chunk":
                        yield load_json(base64.b64decode(load_json(frame.payload)["bytes"]))
        except self._codec.ParserError:
            raise ValueError("a frame is damaged") from None


def _error(headers: dict[str, Any], payload: bytes) -> dict[str, Any]:
    kind = headers.get(":exception-type") or headers.get(":error-code") or "error"
    message = headers.get(":error-message") or load_json(payload).get("message") or kind
    return {"type": "error", "error": {"type": kind, "code": _STATUS_OF.get(kind, 500), "message": message}}
