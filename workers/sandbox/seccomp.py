"""The system calls that a sandbox may not make, as BPF programs."""

import struct

from workers.sandbox.backend import IsolationError

# Each tuple of numbers has one for each machine, in this order.
MACHINES = ("x86_64", "aarch64")
_AUDIT_ARCH = (0xC000003E, 0xC00000B7)
_MAKE_NAMESPACES = {"clone": (56, 220), "unshare": (272, 97)}
_ABSENT = {
    # Its flags are out of a filter's sight. The C library falls back to clone.
    "clone3": (435, 435),
    # These hold memory that belongs to no process and no file system, so no limit would see it.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
    "mq_open": (240, 180),
    # Keyrings are inherited from the worker and outlive the sandbox.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # These would let a tool take over the supervisor.
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438),
    # Large parts of the kernel that no tool needs.
    "bpf": (321, 280),
    "io_uring_setup": (425, 425),
    "perf_event_open": (298, 241),
    "syslog": (103, 116),
    "userfaultfd": (323, 282),
}
_SOCKET = (41, 198)
# Unix, IPv4 and IPv6 stay within the network namespace. Not every family does: vsock reaches a hypervisor.
_UNIX = 1
_FAMILIES = (_UNIX, 2, 10)

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCH, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
# Linux's numbers, which a worker on macOS would not find in `errno`.
_EPERM, _ENOSYS, _EAFNOSUPPORT = 1, 38, 97
_X32_CALL = 0x40000000
_CLONE_NEWUSER = 0x10000000


def program(machine: str) -> bytes:
    if machine not in MACHINES:
        raise IsolationError(f"sandboxes run on {' and '.join(MACHINES)} machines, and this is {machine}")
    column = MACHINES.index(machine)
    allow, absent = _op(_RETURN, _ALLOW), _op(_RETURN, _FAIL | _ENOSYS)
    first_argument = _op(_LOAD, _FIRST_ARGUMENT)

    code = _load_native_call(column)
    for numbers in _ABSENT.values():
        code += _when(_IF_EQUAL, numbers[column], [absent])
    no_user_namespace = _when(_IF_ANY_BIT, _CLONE_NEWUSER, [_op(_RETURN, _FAIL | _EPERM)])
    for numbers in _MAKE_NAMESPACES.values():
        code += _when(_IF_EQUAL, numbers[column], [first_argument, *no_user_namespace, allow])
    known_family = [op for family in _FAMILIES for op in _when(_IF_EQUAL, family, [allow])]
    unknown_family = _op(_RETURN, _FAIL | _EAFNOSUPPORT)
    code += _when(_IF_EQUAL, _SOCKET[column], [first_argument, *known_family, unknown_family])
    return b"".join([*code, allow])


def network_program(machine: str) -> bytes:
    """Leaves it to another process to answer each request for a socket, other than a Unix one."""
    column = MACHINES.index(machine)
    allow = _op(_RETURN, _ALLOW)
    ask = [_op(_LOAD, _FIRST_ARGUMENT), *_when(_IF_EQUAL, _UNIX, [allow]), _op(_RETURN, _ASK)]
    # A ring makes sockets without the call.
    no_ring = _when(_IF_EQUAL, _ABSENT["io_uring_setup"][column], [_op(_RETURN, _FAIL | _ENOSYS)])
    return b"".join([*_load_native_call(column), *no_ring, *_when(_IF_EQUAL, _SOCKET[column], ask), allow])


def _load_native_call(column: int) -> list[bytes]:
    absent = _op(_RETURN, _FAIL | _ENOSYS)
    code = [_op(_LOAD, _ARCH), _op(_IF_EQUAL, _AUDIT_ARCH[column], skip_if_true=1), absent]
    return [*code, _op(_LOAD, _NUMBER), *_when(_IF_ANY_BIT, _X32_CALL, [absent])]


def _when(test: int, value: int, body: list[bytes]) -> list[bytes]:
    return [_op(test, value, skip_if_false=len(body)), *body]


def _op(code: int, value: int, *, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, value)
