"""A child process that cannot outlive its parent, and whose output is logged."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trialyard.embedded import launcher
from trialyard.embedded.errors import StackError

# Children start here, so that `python -m` finds our `api` and `workers` and not the user's.
PACKAGE_ROOT = Path(__file__).resolve().parents[2]

_PLAIN_VARIABLES = ("HOME", "LANG", "LD_LIBRARY_PATH", "PATH", "PYTHON", "TMPDIR", "TZ")
_LONGEST_LINE = 16_384

log = logging.getLogger(__name__)

# The kernel signals a child when the *thread* that started it ends, so one lasting thread starts them all.
_starter = ThreadPoolExecutor(max_workers=1, thread_name_prefix="starter")


def plain_environment() -> dict[str, str]:
    """What a program needs in order to run. A key's variable can have any name, so this lists what stays."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in (*_PLAIN_VARIABLES, "TRIALYARD_REQUESTS_PER_SECOND") or name.startswith(("LC_", "PYTHON"))
    }


class Process:
    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        environment: Mapping[str, str],
        if_orphaned: signal.Signals = signal.SIGKILL,
        unprivileged_in: Sequence[Path] = (),
        keep_open: Sequence[int] = (),
    ) -> None:
        """Start `command`. Root names `unprivileged_in`, the folders it needs, to run it as another user."""
        self.name = name
        self._last_lines: deque[str] = deque(maxlen=15)
        launch = [sys.executable, "-I", "-S", launcher.__file__, str(os.getpid()), str(if_orphaned.value)]
        self._child = _starter.submit(
            lambda: subprocess.Popen(
                [*launch, *unprivileged_in, "--", *command],
                cwd=PACKAGE_ROOT,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=keep_open,
                umask=0o022,
                start_new_session=True,
            )
        ).result()
        self._reader = threading.Thread(target=self._read, name=f"{name} output", daemon=True)
        self._reader.start()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    @property
    def ending(self) -> str:
        code = self._child.returncode
        return f"{self.name} was killed by signal {-code}" if code < 0 else f"{self.name} exited with {code}"

    def wait_until(self, ready: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            if not self.running and not ready():
                raise self.failure()
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {seconds:.0f} s")
            time.sleep(0.01)

    def finish(self, seconds: float) -> None:
        """Wait for a program that does one thing and ends."""
        try:
            self.wait_until(lambda: not self.running, seconds)
        finally:
            self.stop(signal.SIGKILL)
        if self._child.returncode != 0:
            raise self.failure()

    def ask_to_stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self._child.send_signal(how)

    def stop(self, how: signal.Signals = signal.SIGTERM, seconds: float = 30) -> None:
        self.ask_to_stop(how)
        self.wait_or_kill(seconds)

    def wait_or_kill(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(seconds)
        self._child.kill()
        self._child.wait()
        # The output ends when the last descendant does.
        self._reader.join(5)

    def failure(self, what: str | None = None) -> StackError:
        if not self.running:
            self._reader.join(1)
        output = "".join(f"\n  {line}" for line in self._last_lines.copy())
        cause = f"{self.name} {what}" if what else self.ending
        return StackError(f"{cause}:{output}" if output else cause)

    def _read(self) -> None:
        assert self._child.stdout is not None
        with self._child.stdout as output:
            while raw := output.readline(_LONGEST_LINE):
                line = raw.decode(errors="replace").rstrip()
                self._last_lines.append(line)
                log.info("%-9s | %s", self.name, line)
