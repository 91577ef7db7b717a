"""Makes sandboxes by forking, which costs a fraction of starting bubblewrap and Python for each.

It runs in a bubblewrap sandbox with the files that they are to see. It reads no frame and runs nothing
uploaded, so every fork starts from the same blank memory. Each gets namespaces, a /tmp and a /proc of its
own, and gives up its capabilities and takes on the system-call filter before it reads its first frame.
"""

from __future__ import annotations

import _socket
import fcntl
import gc
import marshal
import os
import select
import struct
import sys

from . import endings, kernel
from .supervisor import Setting, leave_root, supervise
from .templates import load_jinja

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

READY = b"\x06"

_CLONE = {"x86_64": 56, "aarch64": 220}
_CLOSE_RANGE = 436
_SIGKILL, _SIGCHLD, _WITH_PIDFD = 9, 17, 0x1000
_NAMESPACES = {
    "mount": 0x00020000,
    "cgroup": 0x02000000,
    "hostname": 0x04000000,
    "ipc": 0x08000000,
    "user": 0x10000000,
    "pid": 0x20000000,
    "network": 0x40000000,
}
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC = 1, 2, 4, 8
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_PR_CAPBSET_DROP, _CAPABILITIES_VERSION = 24, 0x20080522


def main() -> None:
    """The worker sends the terms, and then for each sandbox one byte with its door, log and leash."""
    terms = marshal.loads(os.read(0, 65536))
    _close_all_but_the_standard_files()
    if os.getuid() == 0:
        # For root, bubblewrap covers parts of /proc, and only who can see a whole one may mount another.
        _mount_proc(0)
        leave_root()
    _load_what_sandboxes_will_need()
    server = _Server(**terms)
    gc.freeze()
    os.write(1, READY)
    server.serve()


def _load_what_sandboxes_will_need() -> None:
    from . import driver  # noqa: F401

    if os.access("/bundle/environment", os.F_OK):
        from . import agent  # noqa: F401
    if "jinja" in sys.argv:
        load_jinja()


class _Server:
    def __init__(
        self, memory: int, processes: int, processors: float, disk: int, filters: dict[str, bytes]
    ) -> None:
        self._processors = processors
        self._memory, self._processes, self._disk, self._filters = memory, processes, disk, filters
        self._ids = {"uid_map": os.getuid(), "gid_map": os.getgid()}
        self._capabilities = range(int(_read("/proc/sys/kernel/cap_last_cap")) + 1)
        self._worker = _socket.socket(fileno=0)
        self._watched = select.poll()
        self._watched.register(0, select.POLLIN)
        self._running: dict[int, tuple[int, int]] = {}
        """By the descriptor that tells of its end, a sandbox's process id and its leash."""
        self._leashed: dict[int, int] = {}
        """By its leash, the process id of a sandbox that has not been killed."""

    def serve(self) -> NoReturn:
        while True:
            ready = [descriptor for descriptor, _ in self._watched.poll()]
            for descriptor in ready:
                if descriptor in self._running:
                    self._report(descriptor)
                elif descriptor in self._leashed:
                    os.kill(self._unleash(descriptor), _SIGKILL)
            # Last, as it may be given the number of a descriptor that was ready, and has been closed.
            if 0 in ready:
                self._take_order()

    def _take_order(self) -> None:
        try:
            order, passed, _, _ = self._worker.recvmsg(1, _socket.CMSG_SPACE(12))
        except ConnectionError:
            order = b""
        if not order:
            os._exit(0)  # The kernel ends every sandbox with this process.
        door, log, leash = struct.unpack("3i", passed[0][2])
        ending = bytearray(4)
        flags = sum(_NAMESPACES.values()) | _WITH_PIDFD | _SIGCHLD
        try:
            # Unlike fork and unshare, this needs no process in between.
            child = kernel.call("syscall", _CLONE[os.uname().machine], flags, 0, ending)
        except OSError as error:
            os.write(log, f"no namespaces could be made: {error}".encode())
            _tell(leash, endings.FAULT)
        else:
            if child == 0:
                self._become_sandbox(door, log)
            self._leashed[leash] = child
            self._running[struct.unpack("i", ending)[0]] = child, leash
            self._watched.register(leash, select.POLLIN)
            self._watched.register(struct.unpack("i", ending)[0], select.POLLIN)
        os.close(door)
        os.close(log)

    def _report(self, ending: int) -> None:
        child, leash = self._running.pop(ending)
        self._watched.unregister(ending)
        os.close(ending)
        if leash in self._leashed:
            self._unleash(leash)
        _tell(leash, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

    def _unleash(self, leash: int) -> int:
        self._watched.unregister(leash)
        return self._leashed.pop(leash)

    def _become_sandbox(self, door: int, log: int) -> NoReturn:
        try:
            self._worker.detach()
            for source, target in ((door, 0), (door, 1), (log, 2)):
                os.dup2(source, target)
            _close_all_but_the_standard_files()
            self._furnish()
            self._give_up_privileges()
            supervise(self._memory, self._processes, self._processors, _Forked())
        except BaseException as error:
            print(f"it could not be set up: {error!r}", file=sys.stderr, flush=True)
        finally:
            os._exit(endings.FAULT)

    def _furnish(self) -> None:
        kernel.set_dumpable(True)  # Leaving root made these files root's.
        _write("/proc/self/setgroups", "deny")
        for name, number in self._ids.items():
            _write(f"/proc/self/{name}", f"{number} {number} 1")
        # Should the whole machine run out of memory, a sandbox goes before the worker or Postgres.
        _write("/proc/self/oom_score_adj", "1000")
        _mount_proc(_READ_ONLY)
        options = f"mode=1777,size={self._disk}".encode()
        kernel.call("mount", b"tmpfs", b"/tmp", b"tmpfs", _NO_SUID | _NO_DEVICES, options)
        os.chdir("/tmp")
        any_socket = _socket.socket()
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        any_socket.close()

    def _give_up_privileges(self) -> None:
        for capability in self._capabilities:
            kernel.call("prctl", _PR_CAPBSET_DROP, capability)
        kernel.call("capset", struct.pack("Ii", _CAPABILITIES_VERSION, 0), bytes(24))
        kernel.set_dumpable(False)
        kernel.add_filter(self._filters)


class _Forked(Setting):
    def in_driver(self) -> None:
        kernel.set_dumpable(True)


def _tell(leash: int, status: int) -> None:
    try:  # noqa: SIM105 (importing contextlib would slow every trial)
        os.write(leash, str(status).encode())
    except ConnectionError:
        pass
    os.close(leash)


def _mount_proc(flags: int) -> None:
    kernel.call("mount", b"proc", b"/proc", b"proc", flags | _NO_SUID | _NO_DEVICES | _NO_EXEC, 0)


def _close_all_but_the_standard_files() -> None:
    kernel.call("syscall", _CLOSE_RANGE, 3, 0xFFFFFFFF, 0)


def _read(path: str) -> bytes:
    with open(path, "rb") as file:  # noqa: PTH123 (importing pathlib would slow every trial)
        return file.read()


def _write(path: str, text: str) -> None:
    file = os.open(path, os.O_WRONLY)
    os.write(file, text.encode())
    os.close(file)
