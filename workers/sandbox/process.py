"""A sandbox that is a child process of the worker."""

import os
import select
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from workers.sandbox.backend import Limits, SandboxError
from workers.sandbox.output import CHUNK_BYTES, Output, milliseconds_until

_EXIT_SECONDS = 3.0


class ProcessSandbox:
    """Its stdin and stdout are one socket. The supervisor ends the sandbox when our end of that closes.

    So a killed worker leaves nothing behind. A parent-death signal would follow the thread that started
    the sandbox, and strands bubblewrap's child if it comes while that is being set up.
    """

    def __init__(self, command: Sequence[str], limits: Limits, pass_fds: Sequence[int]) -> None:
        self._output = Output(limits)
        self._killed = False
        self._closing = threading.Lock()
        self._socket, theirs = socket.socketpair()
        try:
            self._process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                bufsize=0,
                pass_fds=pass_fds,
                cwd="/",
                env={},
                start_new_session=True,
            )
        except BaseException:
            self._socket.close()
            raise
        finally:
            theirs.close()
        assert self._process.stderr is not None
        self._printed = self._process.stderr
        self._socket.setblocking(False)

    def read(self, timeout: float) -> bytes:
        self._wait(select.POLLIN, time.monotonic() + timeout)
        data = b""
        with suppress(ConnectionError):
            data = self._socket.recv(CHUNK_BYTES)
        self._output.count(data)
        if not data or self._killed or self._output.flooded:
            raise self.ending()
        return data

    def write(self, data: bytes, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        rest = memoryview(data)
        with suppress(ConnectionError):
            while rest:
                try:
                    rest = rest[self._socket.send(rest, socket.MSG_NOSIGNAL) :]
                except BlockingIOError:
                    self._wait(select.POLLOUT, deadline)

    def kill(self) -> None:
        self._killed = True
        self._hang_up()

    def log(self) -> str:
        return self._output.log

    def close(self) -> None:
        self._reap()
        with self._closing:
            self._socket.close()

    def ending(self) -> SandboxError:
        """End the sandbox if it still runs, and say what became of it."""
        if self._killed:
            return SandboxError("the sandbox was killed")
        status = self._reap()
        return self._output.explain(status)

    def _hang_up(self) -> None:
        with self._closing, suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _wait(self, event: int, deadline: float) -> None:
        """Until the socket is ready. The log is read meanwhile, or a tool that prints would stall."""
        while True:
            watched = select.poll()
            watched.register(self._socket, event)
            if not self._printed.closed:
                watched.register(self._printed, select.POLLIN)
            ready = dict(watched.poll(milliseconds_until(deadline)))
            if not self._printed.closed and self._printed.fileno() in ready:
                self._read_log()
            if self._socket.fileno() in ready:
                return
            if time.monotonic() >= deadline:
                raise TimeoutError("the sandbox did not answer in time")

    def _read_log(self) -> None:
        data = self._printed.read(CHUNK_BYTES)
        if not data:
            self._printed.close()
        self._output.note(data)
        if self._output.flooded:
            self._hang_up()

    def _reap(self) -> int:
        """The kernel lets the supervisor's exit be seen only once every other process inside is gone."""
        self._hang_up()
        deadline = time.monotonic() + _EXIT_SECONDS
        while not self._printed.closed:
            watched = select.poll()
            watched.register(self._printed, select.POLLIN)
            if watched.poll(milliseconds_until(deadline)):
                self._read_log()
            if not self._printed.closed and time.monotonic() >= deadline:
                os.killpg(self._process.pid, signal.SIGKILL)
                self._printed.close()
        return self._process.wait()
