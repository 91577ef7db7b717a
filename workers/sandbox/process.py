"""A sandbox that is a process on the worker's machine."""

import os
import select
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from io import FileIO
from typing import Protocol

from workers.sandbox.backend import Limits, SandboxError
from workers.sandbox.output import CHUNK_BYTES, Output, milliseconds_until

_EXIT_SECONDS = 3.0
_FULL_SECONDS = 0.01


class Process(Protocol):
    def kill(self) -> None: ...

    def wait(self) -> int | str:
        """Called once. Its exit status, or what else became of it."""


class Child:
    """A process that the worker starts itself."""

    def __init__(self, command: Sequence[str], pass_fds: Sequence[int], door: int, log: int) -> None:
        self._process = subprocess.Popen(
            command,
            stdin=door,
            stdout=door,
            stderr=log,
            pass_fds=pass_fds,
            cwd="/",
            env={},
            start_new_session=True,
        )

    def kill(self) -> None:
        os.killpg(self._process.pid, signal.SIGKILL)

    def wait(self) -> int:
        return self._process.wait()


class ProcessSandbox:
    """Its stdin and stdout are one socket. The supervisor ends the sandbox when our end of that closes.

    So a killed worker leaves nothing behind. A parent-death signal would follow the thread that started
    the sandbox, and strands bubblewrap's child if it comes while that is being set up.
    """

    def __init__(self, start: Callable[[int, int], Process], limits: Limits) -> None:
        """`start` is lent the descriptors of the door and the log."""
        self._output = Output(limits)
        self._killed = False
        self._status: int | str | None = None
        self._closing = threading.Lock()
        with ExitStack() as theirs, ExitStack() as ours:
            self._socket, door = socket.socketpair()
            ours.enter_context(self._socket)
            theirs.enter_context(door)
            self._printed, log = pipe(ours, theirs)
            self._process = start(door.fileno(), log.fileno())
            ours.pop_all()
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

    def hand_over(self, descriptors: Sequence[int], timeout: float) -> None:
        """Send one byte with copies of these. Any thread may. Raises OSError."""
        deadline = time.monotonic() + timeout
        while True:
            with self._closing, suppress(BlockingIOError):
                socket.send_fds(self._socket, [b"\0"], descriptors, socket.MSG_NOSIGNAL)
                return
            if time.monotonic() >= deadline:
                raise TimeoutError("the sandbox did not answer in time")
            time.sleep(_FULL_SECONDS)

    def has_hung_up(self) -> bool:
        watched = select.poll()
        watched.register(self._socket, select.POLLHUP)
        return bool(watched.poll(0))

    def kill(self) -> None:
        self._killed = True
        self._hang_up()

    def log(self) -> str:
        return self._output.log

    def cpu_wait(self) -> float:
        return self._output.cpu_wait.seconds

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

    def _reap(self) -> int | str:
        """The kernel lets the supervisor's exit be seen only once every other process inside is gone."""
        self._hang_up()
        deadline = time.monotonic() + _EXIT_SECONDS
        while not self._printed.closed:
            watched = select.poll()
            watched.register(self._printed, select.POLLIN)
            if watched.poll(milliseconds_until(deadline)):
                self._read_log()
            if not self._printed.closed and time.monotonic() >= deadline:
                self._process.kill()
                self._printed.close()
        if self._status is None:
            self._status = self._process.wait()
        return self._status


def pipe(for_reader: ExitStack, for_writer: ExitStack) -> tuple[FileIO, FileIO]:
    reading, writing = os.pipe()
    return for_reader.enter_context(FileIO(reading, "r")), for_writer.enter_context(FileIO(writing, "w"))
