"""A sandbox that is a child process of the worker."""

import math
import os
import select
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from orchestrator.text import storable
from workers.inside import endings
from workers.sandbox.backend import MB, Limits, RunawayError, SandboxError

LOG_BYTES = 4096
_CHUNK_BYTES = 256 * 1024
_EXIT_SECONDS = 3.0


class ProcessSandbox:
    """Its stdin and stdout are one socket. The supervisor ends the sandbox when our end of that closes.

    So a killed worker leaves nothing behind. A parent-death signal would follow the thread that started
    the sandbox, and strands bubblewrap's child if it comes while that is being set up.
    """

    def __init__(self, command: Sequence[str], limits: Limits, pass_fds: Sequence[int]) -> None:
        self._limits = limits
        self._output = 0
        self._log = b""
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
            data = self._socket.recv(_CHUNK_BYTES)
        self._output += len(data)
        if not data or self._killed or self._flooded:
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
        return self._log.decode(errors="replace")

    def close(self) -> None:
        self._reap()
        with self._closing:
            self._socket.close()

    def ending(self) -> SandboxError:
        """End the sandbox if it still runs, and say what became of it."""
        if self._killed:
            return SandboxError("the sandbox was killed")
        status = self._reap()
        limits = self._limits
        if self._flooded:
            return RunawayError(f"the sandbox wrote more than its {limits.output_mb} MB of output")
        runaways = {
            endings.MEMORY: f"the sandbox needed more than its {limits.memory_mb} MB of memory",
            endings.PROCESSES: f"the sandbox needed more than its {limits.processes} processes and threads",
            endings.DISK: f"the sandbox needed more than its {limits.disk_mb} MB of disk",
            endings.EXITED: "the environment's code exited",
            endings.CRASHED: "the environment's code crashed Python",
        }
        if status in runaways:
            return RunawayError(runaways[status])
        how = "was killed by a signal" if status == endings.KILLED else f"ended with status {status}"
        last_words = self.log().strip()[-1000:]
        return SandboxError(storable(f"the sandbox {how}" + (f": {last_words}" if last_words else "")))

    @property
    def _flooded(self) -> bool:
        return self._output > self._limits.output_mb * MB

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
            ready = dict(watched.poll(_milliseconds_until(deadline)))
            if not self._printed.closed and self._printed.fileno() in ready:
                self._read_log()
            if self._socket.fileno() in ready:
                return
            if time.monotonic() >= deadline:
                raise TimeoutError("the sandbox did not answer in time")

    def _read_log(self) -> None:
        data = self._printed.read(_CHUNK_BYTES)
        if not data:
            self._printed.close()
        self._log = (self._log + data)[-LOG_BYTES:]
        self._output += len(data)
        if self._flooded:
            self._hang_up()

    def _reap(self) -> int:
        """The kernel lets the supervisor's exit be seen only once every other process inside is gone."""
        self._hang_up()
        deadline = time.monotonic() + _EXIT_SECONDS
        while not self._printed.closed:
            watched = select.poll()
            watched.register(self._printed, select.POLLIN)
            if watched.poll(_milliseconds_until(deadline)):
                self._read_log()
            if not self._printed.closed and time.monotonic() >= deadline:
                os.killpg(self._process.pid, signal.SIGKILL)
                self._printed.close()
        return self._process.wait()


def _milliseconds_until(deadline: float) -> int:
    return math.ceil(min(max(deadline - time.monotonic(), 0), 3600) * 1000)
