"""The sandbox's side of the door, and the layout of a frame, which both sides share."""

from __future__ import annotations

import _json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PREFIX = b"TY\x01"
"""The last byte is the version."""
HEADER_BYTES = len(PREFIX) + 8
MAX_FRAME_BYTES = 32 * 1024 * 1024
_CHUNK_BYTES = 256 * 1024


def frame(stream: int, payload: bytes) -> bytes:
    return PREFIX + stream.to_bytes(4, "big") + len(payload).to_bytes(4, "big") + payload


def read_header(header: bytes) -> tuple[int, int]:
    """The stream and the length."""
    return int.from_bytes(header[-8:-4], "big"), int.from_bytes(header[-4:], "big")


class _Dialect:
    strict = True
    object_hook = object_pairs_hook = None
    parse_int = int
    parse_float = parse_constant = float


# The engine of the json module, without the regular expressions that its import compiles.
_engine: Any = _json
_scan = _engine.make_scanner(_Dialect)
_encode = _engine.make_encoder(None, None, _engine.encode_basestring, None, ":", ",", False, False, False)


class Wire:
    """Takes stdin and stdout for itself. From then on, prints go to the log and reads find nothing."""

    def __init__(self) -> None:
        self._in = os.dup(0)
        self._out = os.fdopen(os.dup(1), "wb")
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        os.dup2(2, 1)

    def send(self, body: dict[str, Any], stream: int = 0) -> None:
        self.post(body, stream)
        self.flush()

    def post(self, body: dict[str, Any], stream: int = 0) -> None:
        """It goes with the next frame, which spares the worker a wake-up."""
        self._out.write(frame(stream, "".join(_encode(body, 0)).encode(errors="backslashreplace")))

    def flush(self) -> None:
        self._out.flush()

    def receive(self) -> Any:
        return self.receive_on_any_stream()[1]

    def receive_on_any_stream(self) -> tuple[int, Any]:
        header = self._read(HEADER_BYTES)
        if not header.startswith(PREFIX):
            raise ValueError(f"the worker's frames are not of version {PREFIX[-1]}")
        stream, length = read_header(header)
        return stream, _scan(self._read(length).decode(), 0)[0]

    def ask(self, body: dict[str, Any]) -> Any:
        self.send(body)
        return self.receive()

    def fileno(self) -> int:
        """Nothing is read ahead, so this is ready to be read whenever a frame is waiting."""
        return self._in

    def _read(self, size: int) -> bytes:
        pieces = []
        while size:
            pieces.append(os.read(self._in, min(size, _CHUNK_BYTES)))
            if not pieces[-1]:
                raise EOFError
            size -= len(pieces[-1])
        return b"".join(pieces)
