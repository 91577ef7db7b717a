"""What a container's first process adds to the isolation that its runtime gave it. None of it can be undone.

A runtime's own system-call filter is laxer than ours, it leaves places other than /tmp writable, and a pod
has a network unless the cluster enforces a policy.
"""

from __future__ import annotations

import _socket
import _thread
import errno
import fcntl
import os
import resource
import select
import struct
import sys

from . import endings, kernel
from .boot import READY
from .supervisor import SCRATCH, Setting, supervise

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_PR_SET_NO_NEW_PRIVS = 38
_WITH_LISTENER = 8
_RECEIVE_CALL, _ANSWER_CALL, _GIVE_FILE = 0xC0502100, 0xC0182101, 0x40182103
_SO_BINDTODEVICE = 25

_LANDLOCK_CREATE, _LANDLOCK_ADD, _LANDLOCK_RESTRICT = 444, 445, 446
_WRITE_FILE, _CHANGE_FOLDER, _TRUNCATE = 0x2, 0x3FF0, 0x4000
_NO_FILTER = (
    "the sandbox cannot shut itself off from the network ({}). That takes Linux 5.9 and Python's ctypes. "
    "Under gVisor, or on an older kernel, enforce a NetworkPolicy and set trust_network_policy"
)


def start(
    memory: int,
    processes: int,
    processors: float,
    disk: int,
    own_user: bool,
    filters: dict[str, bytes],
    network_filters: dict[str, bytes] | None,
) -> NoReturn:
    """The filters are by machine. There is one for the network only if the container has a network."""
    # For whatever a runtime mounts from the host, should Landlock be missing. /tmp fills up first.
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 * disk, 2 * disk))
    for extra in (_shield, _write_only_to_scratch, lambda: kernel.add_filter(filters)):
        try:  # noqa: SIM105 (importing contextlib would slow every trial)
            extra()
        except OSError:
            pass  # Not every kernel and image has these, and the runtime's isolation stands without them.
    supervise(memory, processes, processors, _Container(own_user, network_filters))


class _Container(Setting):
    others = 3  # The supervisor, its thread that makes sockets, and the process that holds a pod open.

    def __init__(self, own_user: bool, network_filters: dict[str, bytes] | None) -> None:
        self.own_user = own_user
        self._network_filters = network_filters
        self._ours, self._drivers = _socket.socketpair()

    def in_driver(self) -> None:
        self._ours.close()
        try:
            if self._network_filters:
                self._have_sockets_made(self._network_filters)
            # Or it could not read its own files under /proc.
            kernel.set_dumpable(True)
        except OSError as error:
            if self._network_filters:
                print(_NO_FILTER.format(error), file=sys.stderr, flush=True)
                os._exit(endings.FAULT)
        self._drivers.close()
        os.write(1, READY)

    def in_supervisor(self) -> None:
        self._drivers.close()
        if self._network_filters:
            _thread.start_new_thread(self._make_sockets, ())

    def _have_sockets_made(self, filters: dict[str, bytes]) -> None:
        """From here on, the kernel passes each request for a network socket to the supervisor."""
        listener = kernel.add_filter(filters, _WITH_LISTENER)
        self._drivers.sendmsg([READY], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
        os.close(listener)
        _socket.socket().close()

    def _make_sockets(self) -> None:
        for _, _, passed in self._ours.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
            [listener] = struct.unpack("i", passed)
            waiting = select.poll()
            waiting.register(listener, select.POLLIN)
            while waiting.poll()[0][1] & select.POLLIN:
                try:
                    _answer(listener)
                except OSError:
                    continue  # The caller was interrupted, or has ended.


def _answer(listener: int) -> None:
    """Hand out only TCP over IPv4, tied to the loopback device. Untying that takes a capability.

    UDP can name another device with each packet, and IPv6 with each address.
    """
    request = bytearray(80)
    fcntl.ioctl(listener, _RECEIVE_CALL, request)
    call, family, kind, protocol = struct.unpack_from("Q24xQQQ", request)
    try:
        if family != _socket.AF_INET:
            raise OSError(errno.EAFNOSUPPORT, "not IPv4")
        if kind & 0xF != _socket.SOCK_STREAM or protocol not in (0, _socket.IPPROTO_TCP):
            raise OSError(errno.ENETUNREACH, "not TCP")
        made = _socket.socket()
        try:
            made.setsockopt(_socket.SOL_SOCKET, _SO_BINDTODEVICE, b"lo")
            made.setblocking(not kind & os.O_NONBLOCK)
            gift = bytearray(struct.pack("QIIII", call, 0, made.fileno(), 0, kind & os.O_CLOEXEC))
            result, failure = fcntl.ioctl(listener, _GIVE_FILE, gift), 0
        finally:
            made.close()
    except OSError as error:
        result, failure = 0, -(error.errno or errno.EIO)
    fcntl.ioctl(listener, _ANSWER_CALL, struct.pack("QqiI", call, result, failure, 0))


def _shield() -> None:
    """The trial runs as the same user, who could otherwise write to this process's memory."""
    kernel.set_dumpable(False)
    kernel.call("prctl", _PR_SET_NO_NEW_PRIVS, 1)


def _write_only_to_scratch() -> None:
    version = kernel.call("syscall", _LANDLOCK_CREATE, 0, 0, 1)
    if version < 2:
        return  # The first version forbids moving a file to another folder.
    to_file = _WRITE_FILE | (_TRUNCATE if version > 2 else 0)
    anything = to_file | _CHANGE_FOLDER
    rules = kernel.call("syscall", _LANDLOCK_CREATE, struct.pack("Q", anything), 8, 0)
    for path, rights in {**dict.fromkeys(SCRATCH, anything), os.devnull: to_file}.items():
        place = os.open(path, os.O_PATH)
        kernel.call("syscall", _LANDLOCK_ADD, rules, 1, struct.pack("=Qi", rights, place), 0)
        os.close(place)
    kernel.call("syscall", _LANDLOCK_RESTRICT, rules, 0)
    os.close(rules)
