"""One connection to an allowed host: a tunnel, or a single plain request."""

import queue
import socket
import threading
from contextlib import suppress

from orchestrator.text import storable
from orchestrator.trials.record import HostRequest
from workers import clock
from workers.blame import Ending
from workers.hosts import asking
from workers.hosts.allowed import AllowedHosts, RefusedError, UnreachableError
from workers.hosts.asking import Asked
from workers.hosts.faults import Fault, fault_of_status
from workers.hosts.replies import PlainReply, Reply, TunnelReplies
from workers.sandbox.frames import Flow, Response

_CHUNK_BYTES = 64 * 1024
_MAX_HEAD_BYTES = 256 * 1024
_PATIENCE_SECONDS = 0.1
_STUCK_SECONDS = 1.0
_IDLE_SECONDS = 5.0
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"

News = Flow | Response | UnreachableError


def refusal(status: int, why: str) -> Response:
    body = f"Trialyard refused this request: {why}\n".encode("ascii", errors="replace").decode()
    return Response(status=status, content_type="text/plain", body=body)


class Connection:
    """`run` reads on one thread and starts another that writes, so that no host can hold up the door."""

    def __init__(
        self, hosts: AllowedHosts, asked: Asked, stream: int, news: queue.Queue[tuple[int, News]]
    ) -> None:
        self.asked = asked
        self.rule = ""
        self.problem: str | None = None
        self._hosts = hosts
        self._stream = stream
        self._news = news
        self._unsent: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._address: str | None = None
        self._status: int | None = None
        self._sent = self._received = 0
        self._asked_at = self._sent_at = self._active_at = clock.now()
        self._down = False
        self._reply: Reply = TunnelReplies() if asked.method == asking.CONNECT else PlainReply()
        self.fault: Fault | None = None
        """What the host did wrong after it had taken the connection."""
        self.longest_silence = 0.0
        """The longest that it has kept the program waiting for bytes that did come."""

    @property
    def silence(self) -> float:
        """For how long the host has owed bytes and sent none."""
        with self._lock:
            return clock.now() - self._active_at if self._address and self._reply.is_owed else 0

    @property
    def dragged(self) -> float:
        """For how long a reply that is still coming in has been."""
        return self._active_at - self._sent_at if clock.now() - self._active_at < _IDLE_SECONDS else 0

    @property
    def met_outage(self) -> bool:
        """The host is down, or has kept the program waiting for its connection."""
        connecting = self._address is None and self.problem is None
        return self._down or (connecting and clock.now() - self._asked_at > _STUCK_SECONDS)

    def summary(self) -> HostRequest:
        asked = self.asked
        return HostRequest(
            method=asked.method,
            host=asked.host,
            port=asked.port,
            path=asked.path and storable(asked.path, 300),
            address=self._address,
            status=self._status,
            problem=self.problem,
            sent_bytes=self._sent,
            received_bytes=self._received,
        )

    def send(self, data: bytes) -> None:
        self._sent += len(data)
        with self._lock:
            was_owed = self._reply.is_owed
            self._reply.sent(data)
            if self._reply.is_owed and not was_owed:
                self._sent_at = self._active_at = clock.now()
        self._unsent.put(data)

    def close(self) -> None:
        self._closed.set()
        self._unsent.put(None)
        with self._lock, suppress(OSError):
            if self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)

    def run(self) -> None:
        try:
            made, address = self._hosts.connect(self.asked.host, self.asked.port)
            self._address = str(address)
            self._carry(made)
        except RefusedError as error:
            self.problem = str(error)
            self._tell(refusal(403, self.problem))
        except UnreachableError as error:
            self._down, self.problem = True, str(error)
            self._tell(error)

    def _carry(self, made: socket.socket) -> None:
        writer = threading.Thread(target=self._write, args=[made], name="host-out", daemon=True)
        with self._lock:
            self._socket = made
        writer.start()
        try:
            if not self._closed.is_set():
                self._tell(Flow(data=self._opening(made)))
                self._pass_back(made)
                # A load balancer with nothing behind it takes a connection, and then drops it.
                if not (self._received or self._closed.is_set()):
                    raise UnreachableError("it sent no reply")
                self._tell(Flow(end=True))
        finally:
            self._unsent.put(None)
            with suppress(OSError):
                made.shutdown(socket.SHUT_RDWR)
            writer.join()
            with self._lock:
                self._socket = None
                made.close()

    def _pass_back(self, made: socket.socket) -> None:
        reset = False
        try:
            while not self._closed.is_set() and (data := self._read(made)):
                self._tell(Flow(data=data))
        except OSError:
            # That is also how a load balancer ends a connection that has long been idle.
            reset = self._reply.is_owed or clock.now() - self._active_at < _IDLE_SECONDS
        if not self._closed.is_set() and self._reply.is_cut(reset=reset):
            self.fault = self.fault or (Ending.LOST, "broke off before its reply was whole")

    def _opening(self, made: socket.socket) -> bytes:
        if self.asked.method == asking.CONNECT:
            return _ESTABLISHED
        self.send(self.asked.request)
        unread = b""
        try:
            while True:
                head, whole, rest = unread.partition(b"\r\n\r\n")
                if not whole:
                    if len(unread) > _MAX_HEAD_BYTES or not (more := self._read(made)):
                        raise ValueError("it sent no reply")
                    unread += more
                    continue
                status, head = asking.closing_head(head)
                if status >= 200:
                    assert isinstance(self._reply, PlainReply)
                    self._status, self.fault = status, fault_of_status(status)
                    self._reply.expect(self.asked.method, status, head)
                    self._reply.received(rest)
                    return head + rest
                unread = rest
        except (OSError, ValueError) as error:
            if self._closed.is_set():
                return b""
            raise UnreachableError(str(error)) from None

    def _read(self, made: socket.socket) -> bytes:
        data = made.recv(_CHUNK_BYTES)
        self._received += len(data)
        if data:
            self.longest_silence = max(self.longest_silence, self.silence)
            with self._lock:
                self._reply.received(data)
                self._active_at = clock.now()
        return data

    def _write(self, made: socket.socket) -> None:
        with suppress(OSError):
            while (data := self._unsent.get()) is not None:
                made.sendall(data)

    def _tell(self, news: News) -> None:
        """The queue is short, so a host is read no faster than the door takes it."""
        while not self._closed.is_set():
            with suppress(queue.Full):
                return self._news.put((self._stream, news), timeout=_PATIENCE_SECONDS)
        return None
