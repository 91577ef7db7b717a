"""Whether the worker's machine, or its container, has the processors and the memory for another trial."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from workers.sandbox.backend import MB
from workers.sandbox.cpu_wait import ALL_SANDBOXES

_SAMPLE_SECONDS = 0.25
_WINDOW_SECONDS = 2.0
_WARY_SECONDS = 10.0
_SPARE_BYTES = 256 * MB
_NEW_TRIAL_BYTES = 64 * MB
# The limit, the use, and the part of the use that the kernel would give back, for cgroup v2 and for v1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


class Cgroups:
    """The limits of this process's control groups and of those above them."""

    def __init__(
        self, mount: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
    ) -> None:
        self._cpu = list(_folders(mount, membership, "cpu"))
        self._memory = list(_folders(mount, membership, "memory"))

    def processors(self) -> float:
        counts = [float(len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count() or 1)]
        for folder in self._cpu:
            for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
                # Where there is no limit, the quota is "max" or -1.
                with suppress(OSError, ValueError):
                    quota, period = (int(word) for name in names for word in _words(folder / name))
                    counts += [quota / period] if quota > 0 else []
        return min(counts)

    def available_bytes(self) -> int:
        available = [psutil.virtual_memory().available]
        for folder in self._memory:
            for limit, used, reclaimable in _MEMORY_FILES:
                with suppress(OSError, ValueError, IndexError):
                    room = int(_words(folder / limit)[0]) - int(_words(folder / used)[0])
                    if room < available[0]:
                        stat = _words(folder / "memory.stat")
                        available.append(room + int(stat[stat.index(reclaimable) + 1]))
        return min(available)


@dataclass(frozen=True)
class _Sample:
    at: float
    running: int
    cpu_wait: float
    available_bytes: int


class Machine:
    """Any thread may ask. It looks at the machine four times a second at most."""

    def __init__(
        self,
        cgroups: Cgroups | None = None,
        cpu_wait: Callable[[], float] = lambda: ALL_SANDBOXES.seconds,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self._cgroups = cgroups or Cgroups()
        self._processors = self._cgroups.processors()
        self._cpu_wait = cpu_wait
        self._now = now
        self._lock = threading.Lock()
        self._samples: deque[_Sample] = deque()
        self._wary_until = 0.0

    def has_room(self, running: int) -> bool:
        """Whether to start a trial beside the `running` ones. A worker that runs none always may."""
        with self._lock:
            self._sample(running)
            return running == 0 or (self._has_memory(running) and self._has_processors(running))

    def _sample(self, running: int) -> None:
        now, samples = self._now(), self._samples
        if not samples or now - samples[-1].at >= _SAMPLE_SECONDS:
            samples.append(_Sample(now, running, self._cpu_wait(), self._cgroups.available_bytes()))
            while len(samples) > 2 and now - samples[0].at > _WINDOW_SECONDS:
                samples.popleft()

    def _has_memory(self, running: int) -> bool:
        """The trials that have only just started have yet to take theirs."""
        return self._samples[-1].available_bytes >= _SPARE_BYTES + (self._new(running) + 1) * _NEW_TRIAL_BYTES

    def _has_processors(self, running: int) -> bool:
        """Only our own sandboxes' waits count, so trials that mostly wait on a model ignore others' load."""
        first, last = self._samples[0], self._samples[-1]
        if running < self._processors or first is last:
            return True
        queueing = (last.cpu_wait - first.cpu_wait) / (last.at - first.at)
        most = max(self._processors, running / 4)
        if queueing > most:
            self._wary_until = last.at + _WARY_SECONDS
        # Or every free slot would be filled the moment that the queue is short, before it could show again.
        return queueing + (self._new(running) if last.at < self._wary_until else 0) <= most

    def _new(self, running: int) -> int:
        return running - min(running, *(sample.running for sample in self._samples))


def _folders(mount: Path, membership: Path, controller: str) -> Iterator[Path]:
    """A container may see its own group as the root, and then only that folder exists."""
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                folders = (mount / controllers / each for each in (group, *group.parents))
                yield from filter(Path.is_dir, folders)


def _words(file: Path) -> list[str]:
    return file.read_text().split()
