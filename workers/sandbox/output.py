"""What a sandbox has put out, and what that and its exit status say of how it ended."""

import math
import time

from orchestrator.text import storable
from workers.inside import endings
from workers.sandbox.backend import MB, Limits, RunawayError, SandboxError
from workers.sandbox.cpu_wait import Reports

CHUNK_BYTES = 256 * 1024
_LOG_BYTES = 4096


class Output:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._size = 0
        self._log = b""
        self.cpu_wait = Reports()

    def count(self, data: bytes) -> None:
        self._size += len(data)

    def note(self, printed: bytes) -> None:
        self.count(printed)
        self._log = (self._log + self.cpu_wait.take_from(printed))[-_LOG_BYTES:]

    @property
    def log(self) -> str:
        return self._log.decode(errors="replace")

    @property
    def flooded(self) -> bool:
        return self._size > self._limits.output_mb * MB

    def explain(self, ending: int | str) -> SandboxError:
        """`ending` is the supervisor's exit status, or what else became of the sandbox."""
        limits = self._limits
        if self.flooded:
            return RunawayError(f"the sandbox wrote more than its {limits.output_mb} MB of output")
        runaways: dict[int | str, str] = {
            endings.MEMORY: f"the sandbox needed more than its {limits.memory_mb} MB of memory",
            endings.PROCESSES: f"the sandbox needed more than its {limits.processes} processes and threads",
            endings.DISK: f"the sandbox needed more than its {limits.disk_mb} MB of disk",
            endings.EXITED: "the uploaded code exited",
            endings.CRASHED: "the uploaded code crashed Python",
        }
        if ending in runaways:
            return RunawayError(runaways[ending])
        if isinstance(ending, int):
            ending = "was killed by a signal" if ending == endings.KILLED else f"ended with status {ending}"
        last_words = self.log.strip()[-1000:]
        return SandboxError(storable(f"the sandbox {ending}" + (f": {last_words}" if last_words else "")))


def milliseconds_until(deadline: float) -> int:
    return math.ceil(min(max(deadline - time.monotonic(), 0), 3600) * 1000)
