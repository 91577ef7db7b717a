"""The ways in which a sandbox ends before its work does. The numbers are its exit statuses.

BrokenError     the environment's own code made the trial impossible; says how
"""

from __future__ import annotations

import errno
import os

FAULT = 70
"""Our own code failed, or had nothing more to do."""
MEMORY = 71
PROCESSES = 72
DISK = 73
EXITED = 74
CRASHED = 75
KILLED = 76

_SIGKILL = 9
_BY_ERRNO = {errno.ENOMEM: MEMORY, errno.ENOSPC: DISK}


class BrokenError(Exception):
    pass


def of_child(wait_status: int) -> int:
    """What the end of a process that ran the environment's code means for the sandbox."""
    status = os.waitstatus_to_exitcode(wait_status)
    if status < 0:
        # The machine sends SIGKILL when it is short of memory, which need not be this trial's doing.
        return KILLED if status == -_SIGKILL else CRASHED
    return status if FAULT <= status <= KILLED else EXITED


def exit_if_exhausted(error: BaseException | None) -> None:
    """End at once if a limit lies behind this exception: there may be no memory left to say more."""
    for _ in range(100):
        if error is None:
            return
        if isinstance(error, MemoryError):
            os._exit(MEMORY)
        if isinstance(error, OSError) and error.errno in _BY_ERRNO:
            os._exit(_BY_ERRNO[error.errno])
        if isinstance(error, BlockingIOError) and error.errno == errno.EAGAIN and _cannot_fork():
            os._exit(PROCESSES)
        if isinstance(error, RuntimeError) and error.args == ("can't start new thread",):
            os._exit(PROCESSES if _cannot_fork() else MEMORY)
        error = error.__cause__ or error.__context__


def _cannot_fork() -> bool:
    try:
        child = os.fork()
    except OSError:
        return True
    if child == 0:
        os._exit(0)
    os.waitpid(child, 0)
    return False
