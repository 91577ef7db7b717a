"""The API, a worker or the scheduler as a child process, and the restarting of whatever has died."""

import logging
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from trialyard.embedded.address import Address
from trialyard.embedded.errors import StackError
from trialyard.embedded.process import Process, plain_environment

STOP_SECONDS = 30  # a worker takes up to 25 to let its calls finish
_LONGEST_PAUSE = 30

log = logging.getLogger(__name__)


class Restartable(Protocol):
    process: Process

    def start(self) -> None: ...


class Role:
    def __init__(self, name: str, arguments: list[str], environment: Mapping[str, str]) -> None:
        self._name = name
        self._command = [sys.executable, "-u", "-m", "trialyard", *arguments]
        self._environment = environment
        self.start()

    def start(self) -> None:
        self.process = Process(self._name, self._command, environment=self._environment)


def start_api(address: Address, database_url: str, config: Path | None, variables: Mapping[str, str]) -> Role:
    arguments = [
        "api",
        f"--host={address.host}",
        f"--port={address.port}",
        f"--config={config or os.devnull}",
    ]
    return Role(
        "api", arguments, {**plain_environment(), **variables, "TRIALYARD_DATABASE_URL": database_url}
    )


class Keeper:
    """Starts a part again when it has died: at once, then after ever longer pauses if it keeps dying."""

    def __init__(self, part: Restartable) -> None:
        self._part = part
        self._pause = 0.0
        self._started_at = time.monotonic()

    def check(self) -> None:
        elapsed = time.monotonic() - self._started_at
        if self._part.process.running or elapsed < self._pause:
            return
        self._pause = 1 if elapsed > 2 * _LONGEST_PAUSE else min(2 * self._pause + 1, _LONGEST_PAUSE)
        log.warning("%-9s | %s; starting it again", "stack", self._part.process.ending)
        try:
            self._part.start()
        except (StackError, OSError) as error:
            log.error("%-9s | %s", "stack", error)
        self._started_at = time.monotonic()
