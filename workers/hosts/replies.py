"""Following a connection's bytes to tell whether its host still owes a reply. Nothing here does any I/O."""

import re
from collections.abc import Iterator
from typing import Protocol

_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length:[ \t]*(\d{1,18})[ \t]*\r\n", re.IGNORECASE)
_CHUNKED = re.compile(rb"\r\ntransfer-encoding:[^\r]*chunked", re.IGNORECASE)
_LAST_CHUNK = re.compile(rb"\r\n0+(;[^\r]*)?\r\n([^\r]+\r\n)*\r\n\Z")
_TAIL_BYTES = 1024

_ALERT, _HANDSHAKE, _ENCRYPTED = 21, 22, 23
_HEADER_BYTES = 5
_ENCRYPTED_ALERT_BYTES = 19
_SMALLEST_REQUEST_BYTES = 60
"""What is shorter is HTTP/2's or a WebSocket's housekeeping, which needs no reply."""
_FULL_RECORD_BYTES = 16_384


class Reply(Protocol):
    @property
    def is_owed(self) -> bool:
        """Whether the bytes so far show that more is to come."""

    def sent(self, data: bytes) -> None: ...

    def received(self, data: bytes) -> None: ...

    def is_cut(self, *, reset: bool) -> bool:
        """Whether the host broke off, now that it has closed or reset the connection."""


class PlainReply:
    """The reply to one HTTP request."""

    def __init__(self) -> None:
        self._left: int | None = None
        self._tail: bytes | None = None

    def expect(self, method: str, status: int, head: bytes) -> None:
        """All that is received from here on is the body."""
        if method == "HEAD" or status in (204, 304):
            self._left = 0
        elif _CHUNKED.search(head):
            self._tail = b"\r\n"
        elif length := _CONTENT_LENGTH.search(head):
            self._left = int(length[1])

    @property
    def is_owed(self) -> bool:
        if self._tail is not None:
            return not _LAST_CHUNK.search(self._tail)
        return self._left is None or self._left > 0

    def sent(self, data: bytes) -> None:
        pass

    def received(self, data: bytes) -> None:
        if self._tail is not None:
            self._tail = (self._tail + data)[-_TAIL_BYTES:]
        elif self._left is not None:
            self._left -= len(data)

    def is_cut(self, *, reset: bool) -> bool:
        ends_by_closing = self._left is None and self._tail is None
        return reset if ends_by_closing else self.is_owed


class _Records:
    """One direction of TLS, in which only each record's type and length can be read."""

    def __init__(self) -> None:
        self._header = b""
        self._left = 0

    @property
    def is_midway(self) -> bool:
        return bool(self._header or self._left)

    def started_in(self, data: bytes) -> Iterator[tuple[int, int]]:
        at = 0
        while at < len(data):
            if self._left:
                taken = min(self._left, len(data) - at)
                self._left -= taken
            else:
                taken = _HEADER_BYTES - len(self._header)
                self._header += data[at : at + taken]
                if len(self._header) == _HEADER_BYTES:
                    kind, self._left, self._header = self._header[0], int.from_bytes(self._header[3:]), b""
                    yield kind, self._left
            at += taken


class TunnelReplies:
    """The replies within a tunnel, judged by who spoke last, leaving out what TLS says on its own account."""

    def __init__(self) -> None:
        self._out, self._in = _Records(), _Records()
        self._is_tls: bool | None = None
        self._is_tls_13 = self._client_encrypts = False
        self._asked = self._requested = self._answered = False
        self._client_left = self._host_left = self._last_was_full = False
        self._first_lengths: list[int] = []

    @property
    def is_owed(self) -> bool:
        return self._asked or self._last_was_full or self._in.is_midway

    def sent(self, data: bytes) -> None:
        if self._is_tls is None:
            self._is_tls = data[:1] == bytes([_HANDSHAKE])
        if not self._is_tls:
            self._asked = True
            return
        for kind, length in self._out.started_in(data):
            # In TLS 1.3 the client's first encrypted record ends the handshake.
            is_finished = self._is_tls_13 and not self._client_encrypts
            self._client_encrypts |= kind == _ENCRYPTED
            if _is_alert(kind, length):
                self._client_left = True
            elif kind == _HANDSHAKE:
                self._asked = True
            elif kind == _ENCRYPTED and length >= _SMALLEST_REQUEST_BYTES and not is_finished:
                self._asked = self._requested = True

    def received(self, data: bytes) -> None:
        if not self._is_tls:
            self._is_tls, self._asked, self._answered = False, False, True
            return
        for kind, length in self._in.started_in(data):
            if _is_alert(kind, length):
                self._host_left = True
            elif kind != _ENCRYPTED or not self._client_encrypts:
                self._is_tls_13 |= kind == _ENCRYPTED
                self._asked = self._requested
            elif self._is_second_ticket(length):
                self._asked, self._answered = self._requested, False
            else:
                self._asked, self._answered = False, True
                self._last_was_full = length >= _FULL_RECORD_BYTES

    def is_cut(self, *, reset: bool) -> bool:
        if self._client_left:
            return False
        return self.is_owed or not self._answered or (reset and not self._host_left)

    def _is_second_ticket(self, length: int) -> bool:
        """OpenSSL follows a TLS 1.3 handshake with two session tickets, which are of one length."""
        if not self._is_tls_13 or len(self._first_lengths) == 2:
            return False
        self._first_lengths.append(length)
        return self._first_lengths == [length, length]


def _is_alert(kind: int, length: int) -> bool:
    return kind == _ALERT or (kind == _ENCRYPTED and length == _ENCRYPTED_ALERT_BYTES)
