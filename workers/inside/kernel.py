"""The system calls that Python has no function for. They raise OSError, also where ctypes is missing."""

from __future__ import annotations

import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PR_SET_DUMPABLE = 4
_SECCOMP = {"x86_64": 317, "aarch64": 277}
_SET_FILTER = 1

_functions: dict[str, Any] = {}


def call(name: str, *arguments: int | bytes | bytearray) -> int:
    """A function of the C library. It may write into a bytearray."""
    try:
        import ctypes
    except ImportError as error:
        raise OSError(str(error)) from None
    if name not in _functions:
        _functions[name] = getattr(ctypes.CDLL(None, use_errno=True), name)
        _functions[name].restype = ctypes.c_long if name in ("syscall", "memmove") else ctypes.c_int

    def in_c(value: int | bytes | bytearray) -> object:
        if isinstance(value, bytearray):
            return ctypes.byref(ctypes.c_char.from_buffer(value))
        return ctypes.c_long(value) if isinstance(value, int) else value

    result: int = _functions[name](*map(in_c, (*arguments, 0, 0, 0)))
    if result == -1:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def set_dumpable(dumpable: bool) -> None:
    """Whether its own user may look into this process, through /proc."""
    call("prctl", _PR_SET_DUMPABLE, dumpable)


def add_filter(programs: dict[str, bytes], flags: int = 0) -> int:
    """Bind this process and its children by the seccomp program for this machine."""
    machine = os.uname().machine
    if machine not in programs:
        raise OSError(f"there is no filter for {machine}")
    program = programs[machine]
    # Moving nothing, this gives back the program's address.
    address = call("memmove", program, program, 0)
    described = struct.pack("HP", len(program) // 8, address)
    return call("syscall", _SECCOMP[machine], _SET_FILTER, flags, described)
