"""Runs between fork and exec: ties a program's life to its parent's and, if asked, gives up root.

Usage: launcher.py PARENT_PID SIGNAL [FOLDER ...] -- PROGRAM [ARGUMENT ...]

With folders, the program runs as an unprivileged user who can reach them. This is a script of its own,
on the standard library alone, because `preexec_fn` can deadlock in a process that has threads.
"""

import ctypes
import os
import pwd
import signal
import stat
import sys
import time
from pathlib import Path

# Not nobody's own group: a process can be traced, or its folders reached through /proc, only by one with
# the same user and group, so this keeps out whatever else runs as nobody.
GROUP = 65533

_CLONE_NEWNS = 0x20000
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
_PR_SET_PDEATHSIG = 1

_libc = ctypes.CDLL(None, use_errno=True)


def unprivileged_user() -> int:
    return pwd.getpwnam("nobody").pw_uid


def _check(result: int, action: str) -> None:
    if result != 0:
        raise OSError(f"cannot {action}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: Path, kind: bytes | None, flags: int, options: bytes | None = None) -> None:
    result = _libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), options)
    _check(result, f"mount on {target}")


def _open_the_way(folders: list[Path]) -> None:
    """In a private mount namespace, replace each closed parent by an empty one that holds just our folders.

    The real permissions stay as they are, and nothing else under such a parent can be seen.
    """
    _check(_libc.unshare(_CLONE_NEWNS), "make a mount namespace (in a container, run as an ordinary user)")
    _mount("none", Path("/"), None, _MS_REC | _MS_SLAVE)
    handles = {folder: os.open(folder, os.O_PATH) for folder in folders}
    os.umask(0o022)
    for folder, handle in handles.items():
        for parent in reversed(folder.parents):
            parent.mkdir(exist_ok=True)
            if not parent.stat().st_mode & stat.S_IXOTH:
                _mount("tmpfs", parent, b"tmpfs", 0, b"mode=0755")
        folder.mkdir(exist_ok=True)
        _mount(f"/proc/self/fd/{handle}", folder, None, _MS_BIND | _MS_REC)


def _leave_a_watcher(parent: int, last_signal: int) -> None:
    """For a kernel with no parent-death signal. A grandchild, as Postgres minds unknown children."""
    program = os.getpid()
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        if os.fork() == 0:
            os.closerange(0, 4096)
            while _exists(program):
                if not _exists(parent):
                    os.kill(program, last_signal)
                    break
                time.sleep(0.2)
    finally:
        os._exit(0)


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def main(arguments: list[str]) -> None:
    divider = arguments.index("--")
    parent, last_signal, *folders = arguments[:divider]
    command = arguments[divider + 1 :]
    if folders and sys.platform != "linux":
        raise OSError("Postgres refuses to run as root: run Trialyard as an ordinary user")
    if folders:
        _open_the_way([Path(folder) for folder in folders])
        os.chdir("/")
        os.setgroups([])
        os.setgid(GROUP)
        os.setuid(unprivileged_user())
    # Ignored signals survive exec: Python ignores the first two, a shell's background job the others.
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    if sys.platform == "linux":
        # After setuid, which clears it.
        _check(_libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(int(last_signal))), "follow the parent process")
    else:
        _leave_a_watcher(int(parent), int(last_signal))
    if os.getppid() == int(parent):
        os.execv(command[0], command)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (OSError, KeyError) as error:
        sys.exit(str(error))
