# ruff: noqa: PTH116, PTH123, PTH208 (importing pathlib would double the time that a sandbox takes to start)
"""The first process of a sandbox. It sets the limits, starts the driver and watches over the totals.

The kernel shields a namespace's first process from the signals of the others, and kills them when it exits.
"""

from __future__ import annotations

import os
import resource
import select
import sys
import time

from . import endings, packages
from .cpu_wait import CpuWait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

NOBODY = 65534
SCRATCH = ("/tmp", "/dev/shm")
NOW_FILE, NOW_VARIABLE = ".now", "TRIALYARD_NOW"
"""The time that the test set states: in the bundle, and for the code that runs."""

_OPEN_FILES = 256
_FILE_OVERHEAD_BYTES = 4096
_CALM_MS, _CONTENDED_MS, _BUSY_MS = 200, 50, 20


class Setting:
    """What differs by back end. As it stands, it is bubblewrap's."""

    own_user = True
    """Whether the kernel counts this user's processes apart from those of other sandboxes."""
    others = 1
    """How many of that user's processes and threads are not the trial's."""

    def in_driver(self) -> None:
        pass

    def in_supervisor(self) -> None:
        pass


def main() -> None:
    memory, processes = map(int, sys.argv[1:3])
    if os.getuid() == 0:
        leave_root()
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    supervise(memory, processes, float(sys.argv[3]), Setting())


def leave_root() -> None:
    os.setgroups([])
    os.setresgid(NOBODY, NOBODY, NOBODY)
    os.setresuid(NOBODY, NOBODY, NOBODY)


def supervise(memory: int, processes: int, processors: float, setting: Setting) -> NoReturn:
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_NOFILE, _OPEN_FILES)
    _limit(resource.RLIMIT_AS, memory)
    if setting.own_user:
        # One more, so that passing the limit can be told from reaching it.
        _limit(resource.RLIMIT_NPROC, processes + setting.others + 1)
    cpu_wait = CpuWait(processors)
    driver = os.fork()
    if driver == 0:
        os.setsid()
        setting.in_driver()
        if os.access(f"/bundle/{packages.PREPARE}", os.F_OK):
            from . import preparing

            preparing.serve()
        from .driver import serve

        _tell_the_time()
        packages.activate()
        serve()
    setting.in_supervisor()
    os._exit(_watch(driver, memory, processes, cpu_wait))


def _tell_the_time() -> None:
    if os.access(path := f"/bundle/{NOW_FILE}", os.F_OK):
        with open(path, "rb") as file:
            os.environ[NOW_VARIABLE] = file.read().decode()


def _limit(kind: int, value: int) -> None:
    _, ceiling = resource.getrlimit(kind)
    if ceiling != resource.RLIM_INFINITY:
        value = min(value, ceiling)
    resource.setrlimit(kind, (value, value))


def _watch(driver: int, memory: int, processes: int, cpu_wait: CpuWait) -> int:
    door = select.poll()
    door.register(0, select.POLLHUP)
    pause, used = _CALM_MS, None
    while not door.poll(pause):
        used, used_before = _processor_time(driver), used
        if pause == _CALM_MS and used is not None and used == used_before:
            continue  # The only process has not run, as while it waits for a model.
        pids = [name for name in os.listdir("/proc") if name.isdigit() and name != "1"]
        cpu_wait.sample(pids)
        pause = _CONTENDED_MS if cpu_wait.contended else _CALM_MS
        # The kernel's own limits are enough for a single process.
        if len(pids) > 1:
            pause = _BUSY_MS
            usage = [_usage(pid) for pid in pids]
            if sum(threads for threads, _ in usage) > processes:
                return endings.PROCESSES
            if sum(held for _, held in usage) > memory:
                return endings.MEMORY
        if _disk_is_full():
            return endings.DISK
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == driver:
                return endings.of_child(ended[1])
    return endings.FAULT


def _processor_time(process: int) -> int | None:
    try:
        return time.clock_gettime_ns(~process << 3 | 2)  # As clock_getcpuclockid numbers it.
    except OSError:
        return None


def _usage(pid: str) -> tuple[int, int]:
    """The threads of a process, and the bytes that it holds."""
    try:
        threads = os.listdir(f"/proc/{pid}/task")
        # The first thread reports nothing once it has exited, though the others live on.
        with open(f"/proc/{pid}/task/{threads[-1]}/status", "rb") as status:
            lines = [line for line in status if line.startswith((b"RssAnon:", b"RssShmem:", b"VmSwap:"))]
    except (FileNotFoundError, ProcessLookupError, IndexError):
        return 0, 0
    return len(threads), 1024 * sum(int(line.split()[1]) for line in lines)


def _disk_is_full() -> bool:
    """An empty file takes no block, and yet takes the kernel's memory."""
    # Docker cannot make the two one file system. They are of one size, and here they share it.
    disks = list({os.stat(path).st_dev: os.statvfs(path) for path in SCRATCH}.values())
    size = disks[0].f_blocks * disks[0].f_frsize
    used = sum((disk.f_blocks - disk.f_bfree) * disk.f_frsize for disk in disks)
    files = sum(disk.f_files - disk.f_ffree for disk in disks)
    return used >= size or files * _FILE_OVERHEAD_BYTES > size
