"""The loopback port: just enough HTTP/1.1 to pass each request through the door, on a stream of its own.

It is also the proxy to allowed hosts, whose bytes then flow on that stream.
It has no thread for each connection, as threads count towards the program's own limit.
"""

from __future__ import annotations

import binascii
import itertools
import selectors
import socket
from collections.abc import Callable, Generator
from typing import Any

_MAX_HEAD_BYTES = 64 * 1024
_MAX_BODY_BYTES = 15 * 1024 * 1024
"""In a frame, a byte of text can take two."""
_CHUNK_BYTES = 256 * 1024


class _TooLargeError(ValueError):
    pass


class Port:
    def __init__(self, selector: selectors.BaseSelector, forward: Callable[[dict[str, Any], int], None]):
        """The data of each key in the selector is what to call when it is ready."""
        self.selector = selector
        self._forward = forward
        self._streams = itertools.count(1)
        self._waiting: dict[int, _Connection] = {}
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._listener.setblocking(False)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        selector.register(self._listener, selectors.EVENT_READ, self._accept)

    def ask(self, connection: _Connection, request: dict[str, Any]) -> None:
        stream = next(self._streams)
        self._waiting[stream] = connection
        # Not every client heeds no_proxy.
        if request["path"].startswith(f"{self.url}/"):
            request["path"] = request["path"][len(self.url) :]
        connection.stream = stream
        self._forward(request, stream)

    def flow(self, stream: int, frame: dict[str, Any]) -> None:
        if connection := (self._waiting.pop if frame["end"] else self._waiting.get)(stream, None):
            connection.flow(binascii.a2b_base64(frame["data"]), frame["end"])

    def pass_on(self, stream: int, data: bytes) -> None:
        self._forward({"type": "flow", "data": binascii.b2a_base64(data, newline=False).decode()}, stream)

    def hang_up(self, stream: int) -> None:
        if self._waiting.pop(stream, None):
            self._forward({"type": "flow", "end": True}, stream)

    def tell_of_refusal(self, cause: str) -> None:
        self._forward({"type": "refused", "cause": cause}, 0)

    def respond(self, stream: int, response: dict[str, Any]) -> None:
        if connection := self._waiting.pop(stream, None):
            connection.respond(
                response["status"], response["content_type"], response["body"].encode("latin-1")
            )

    def close(self) -> None:
        for stream in list(self._waiting):
            self.hang_up(stream)
        for key in list(self.selector.get_map().values()):
            if isinstance(key.fileobj, socket.socket):
                self.selector.unregister(key.fileobj)
                key.fileobj.close()

    def _accept(self) -> None:
        try:
            accepted, _ = self._listener.accept()
        except OSError:
            return  # With no descriptor to spare, it stays in the backlog until another is closed.
        _Connection(self, accepted)


class _Connection:
    def __init__(self, port: Port, accepted: socket.socket) -> None:
        self._port = port
        self._socket = accepted
        self._unread = bytearray()
        self._unsent = bytearray()
        self._reading: Generator[None, None, None] | None = self._read_request()
        self._last = self._flowed_out = False
        self.stream = 0
        """That of its latest request."""
        accepted.setblocking(False)
        accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port.selector.register(accepted, selectors.EVENT_READ, self._turn)

    def respond(self, status: int, content_type: str, body: bytes) -> None:
        head = (
            f"HTTP/1.1 {status} {'OK' if status < 400 else 'Refused'}\r\n"
            f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n"
            f"Connection: {'close' if self._last else 'keep-alive'}\r\n\r\n"
        )
        self._unsent += head.encode() + body
        self._reading = None if self._last else self._read_request()
        self._turn()

    def flow(self, data: bytes, end: bool) -> None:
        self._unsent += data
        self._last = self._flowed_out = end
        self._reading = self._pass_on()
        self._turn()

    def _pass_on(self) -> Generator[None, None, None]:
        while True:
            if self._unread:
                self._port.pass_on(self.stream, bytes(self._unread))
                self._unread.clear()
            yield

    def _turn(self) -> None:
        if self._socket.fileno() < 0:
            return
        try:
            self._exchange()
        except (OSError, EOFError):
            self._port.selector.unregister(self._socket)
            self._socket.close()
            self._port.hang_up(self.stream)
            return
        events = selectors.EVENT_WRITE if self._unsent else selectors.EVENT_READ
        self._port.selector.modify(self._socket, events, self._turn)
        try:
            if self._reading:
                next(self._reading, None)
        except ValueError as error:
            self._last = True
            if isinstance(error, _TooLargeError):
                self._port.tell_of_refusal(str(error))
            self.respond(400, "text/plain", f"the request cannot be read: {error}".encode())

    def _exchange(self) -> None:
        try:
            if self._unsent:
                del self._unsent[: self._socket.send(self._unsent)]
                if self._last and not self._unsent:
                    raise EOFError
            elif self._flowed_out:
                raise EOFError
            elif data := self._socket.recv(_CHUNK_BYTES):
                self._unread += data
            else:
                raise EOFError
        except BlockingIOError:
            pass

    def _read_request(self) -> Generator[None, None, None]:
        """Yields whenever it needs more bytes. Raises ValueError."""
        first, *lines = (yield from self._until(b"\r\n\r\n")).decode("latin-1").split("\r\n")
        method, path, version = first.split(" ")
        fields = (line.partition(":") for line in lines)
        headers = {name.lower(): value.strip() for name, _, value in fields}
        if headers.get("expect", "").lower() == "100-continue":
            self._socket.send(b"HTTP/1.1 100 Continue\r\n\r\n")
        if headers.get("transfer-encoding", "").lower() == "chunked":
            body = b""
            while size := int((yield from self._until(b"\r\n")).partition(b";")[0], 16):
                body += (yield from self._take(size + 2, len(body)))[:-2]
            while (yield from self._until(b"\r\n")):
                pass
        else:
            body = yield from self._take(int(headers.get("content-length", 0)), 0)
        self._last = version != "HTTP/1.1" or headers.get("connection", "").lower() == "close"
        request = {"method": method, "path": path, "headers": headers, "body": body.decode("latin-1")}
        self._port.ask(self, {"type": "http", **request})

    def _until(self, end: bytes) -> Generator[None, None, bytes]:
        while (at := self._unread.find(end)) < 0:
            if len(self._unread) > _MAX_HEAD_BYTES:
                raise ValueError("its headers are too long")
            yield
        return (yield from self._take(at + len(end), 0))[:at]

    def _take(self, size: int, so_far: int) -> Generator[None, None, bytes]:
        if size < 0:
            raise ValueError("its length is negative")
        if size > _MAX_BODY_BYTES - so_far:
            raise _TooLargeError(f"a body has at most {_MAX_BODY_BYTES:,} bytes")
        while len(self._unread) < size:
            yield
        taken = bytes(self._unread[:size])
        del self._unread[:size]
        return taken
