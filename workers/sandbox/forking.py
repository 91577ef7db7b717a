"""The worker's side of fork servers. One runs for each set of files, for as long as a sandbox has those."""

import marshal
import socket
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from workers.sandbox.backend import MB, Limits
from workers.sandbox.process import ProcessSandbox

_PATIENCE_SECONDS = 60.0

Launch = Callable[[ExitStack], ProcessSandbox]
"""Starts `fork_server.main` in a sandbox, and leaves the closing of that to the stack."""


@dataclass
class _Shared:
    users: int = 0
    server: ProcessSandbox | None = None
    starting: threading.Lock = field(default_factory=threading.Lock)
    launched: ExitStack = field(default_factory=ExitStack)


class ForkServers:
    def __init__(self, limits: Limits, processors: float, filters: dict[str, bytes]) -> None:
        self._limits = limits
        terms = {"memory": limits.memory_mb * MB, "processes": limits.processes, "disk": limits.disk_mb * MB}
        self._terms = marshal.dumps(terms | {"processors": processors, "filters": filters})
        self._lock = threading.Lock()
        self._shared: dict[Hashable, _Shared] = {}

    @contextmanager
    def fork(self, files: Hashable, launch: Launch) -> Iterator[ProcessSandbox]:
        with self._sharing(files) as shared:
            sandbox = ProcessSandbox(partial(self._order, shared, launch), self._limits)
            try:
                yield sandbox
            finally:
                sandbox.close()

    @contextmanager
    def _sharing(self, files: Hashable) -> Iterator[_Shared]:
        with self._lock:
            shared = self._shared.setdefault(files, _Shared())
            shared.users += 1
        try:
            yield shared
        finally:
            with self._lock:
                shared.users -= 1
                if is_last := not shared.users:
                    del self._shared[files]
            if is_last:
                shared.launched.close()

    def _order(self, shared: _Shared, launch: Launch, door: int, log: int) -> "_Forked":
        with shared.starting:
            if shared.server is None or shared.server.has_hung_up():
                shared.launched.close()
                shared.server = None
                shared.server = self._started(launch(shared.launched))
            server = shared.server
        ours, theirs = socket.socketpair()
        with theirs, ExitStack() as unless_sent:
            unless_sent.enter_context(ours)
            server.hand_over([door, log, theirs.fileno()], _PATIENCE_SECONDS)
            unless_sent.pop_all()
        return _Forked(ours, server)

    def _started(self, server: ProcessSandbox) -> ProcessSandbox:
        server.write(self._terms, _PATIENCE_SECONDS)
        server.read(_PATIENCE_SECONDS)
        return server


class _Forked:
    """Held by a leash: the server kills the sandbox when that is let go, and answers with its status."""

    def __init__(self, leash: socket.socket, server: ProcessSandbox) -> None:
        self._leash = leash
        self._server = server

    def kill(self) -> None:
        with suppress(OSError):
            self._leash.shutdown(socket.SHUT_WR)

    def wait(self) -> int | str:
        with self._leash, suppress(ConnectionError):
            self._leash.settimeout(_PATIENCE_SECONDS)
            try:
                if status := self._leash.recv(16):
                    return int(status)
            except TimeoutError:
                self._server.kill()
        return "ended with the process that it was forked from"
