"""A sandbox at the far end of one connection, which carries its stdin, stdout and stderr together."""

import select
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from workers.sandbox.backend import Limits, SandboxError
from workers.sandbox.output import CHUNK_BYTES, Output, milliseconds_until

STDOUT, STDERR = 1, 2

PING_SECONDS = 30.0
"""A load balancer or a NAT drops a connection that is idle for a few minutes, and some for one."""

_EXIT_SECONDS = 3.0
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Framing(Protocol):
    def wrap(self, data: bytes) -> bytes:
        """What to send for this to reach stdin."""

    def end_of_input(self) -> bytes | None:
        """What to send to close stdin. None if closing our half of the connection does it."""

    def take(self, received: bytearray) -> tuple[int, bytes] | None:
        """Remove the first frame, if it is whole, and give its channel and data. EOFError after the last."""


class AttachedSandbox:
    """The supervisor ends the sandbox when its stdin closes, which it does with the connection."""

    def __init__(
        self, connection: socket.socket, framing: Framing, limits: Limits, ending: Callable[[], int | str]
    ) -> None:
        """`ending` gives the container's exit status, or says what else became of it."""
        self._socket = connection
        self._framing = framing
        self._ending = ending
        self._output = Output(limits)
        self._received = bytearray()
        self._unread = bytearray()
        self._unsent = bytearray()
        self._ended = False
        self._killed = False
        self._closing = threading.Lock()
        self._closed = threading.Event()
        # TLS cannot be used by two threads at once.
        self._using = threading.RLock()
        connection.setblocking(False)

    def keep_alive(self, ping: Callable[[], bytes], seconds: float = PING_SECONDS) -> None:
        """Sends pings from a thread, since nobody reads the sandbox while its trial waits for a model."""

        def send_pings() -> None:
            while not self._closed.wait(seconds):
                with self._using:
                    self._unsent += b"" if self._unsent else ping()
                    self._send()

        threading.Thread(target=send_pings, name="sandbox-ping", daemon=True).start()

    def read(self, timeout: float) -> bytes:
        self._pump(lambda: bool(self._unread), timeout)
        if self._killed:
            raise SandboxError("the sandbox was killed")
        if self._output.flooded:
            raise self._output.explain("was cut off")
        if not self._unread:
            raise self._output.explain(self._ending())
        data = bytes(self._unread)
        self._unread.clear()
        return data

    def write(self, data: bytes, timeout: float) -> None:
        if not self._ended:
            with self._using:
                self._unsent += self._framing.wrap(data)
                self._send()
            self._pump(lambda: not self._unsent, timeout)

    def kill(self) -> None:
        self._killed = True
        self._shut(socket.SHUT_RDWR)

    def log(self) -> str:
        return self._output.log

    def cpu_wait(self) -> float:
        return self._output.cpu_wait.seconds

    def close(self) -> None:
        """Its output ends when its last process has. The back end removes one that does not end by itself."""
        self._closed.set()
        with self._using:
            if not self._unsent:
                if last_frame := self._framing.end_of_input():
                    self._unsent += last_frame
                else:
                    self._shut(socket.SHUT_WR)
                with suppress(TimeoutError):
                    self._pump(lambda: False, _EXIT_SECONDS)
            self._ended = True
            with self._closing:
                self._socket.close()

    def _shut(self, how: int) -> None:
        # Beneath TLS, whose own method would pull its state from under a reader.
        with self._closing, suppress(OSError):
            socket.socket.shutdown(self._socket, how)

    def _pump(self, done: Callable[[], bool], timeout: float) -> None:
        """Both ways at once, or a sandbox that prints while we write would stall."""
        deadline = time.monotonic() + timeout
        while not (done() or self._ended):
            watched = select.poll()
            watched.register(self._socket, select.POLLIN | (select.POLLOUT if self._unsent else 0))
            if watched.poll(milliseconds_until(deadline)):
                with self._using:
                    self._send()
                    self._receive()
            if time.monotonic() >= deadline and not (done() or self._ended):
                raise TimeoutError("the sandbox did not answer in time")

    def _send(self) -> None:
        try:
            if self._unsent:
                del self._unsent[: self._socket.send(self._unsent[:CHUNK_BYTES])]
        except _NOT_YET:
            pass
        except OSError:
            self._unsent.clear()  # What it said before it ended is still to be read.

    def _receive(self) -> None:
        try:
            # More than a TLS record, so that none is left half read where poll cannot see it.
            data = self._socket.recv(CHUNK_BYTES)
            self._received += data
            while frame := self._framing.take(self._received):
                channel, content = frame
                if channel == STDOUT:
                    self._output.count(content)
                    self._unread += content
                elif channel == STDERR:
                    self._output.note(content)
            self._ended = not data or self._killed or self._output.flooded
        except _NOT_YET:
            pass
        except (OSError, EOFError):
            self._ended = True
