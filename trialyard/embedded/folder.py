"""The data folder: what is where in it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from trialyard.embedded.errors import StackError
from trialyard.embedded.programs import user_folder


@dataclass(frozen=True)
class DataFolder:
    path: Path

    @classmethod
    def choose(cls, given: Path | None) -> Self:
        chosen = given or os.environ.get("TRIALYARD_DATA_DIR") or user_folder("XDG_DATA_HOME", ".local/share")
        return cls(Path(chosen).expanduser().resolve())

    @property
    def postgres(self) -> Path:
        return self.path / "postgres"

    @property
    def redis(self) -> Path:
        return self.path / "redis"

    @property
    def run(self) -> Path:
        return self.path / "run"

    @property
    def serving(self) -> Path:
        """Every `serve` shares the lock on this file."""
        return self.run / "serving"

    @property
    def token(self) -> Path:
        return self.path / "admin-token"

    @property
    def log(self) -> Path:
        return self.path / "logs" / "stack.log"

    @property
    def supervisor_errors(self) -> Path:
        return self.path / "logs" / "supervisor.log"

    def prepare(self) -> None:
        """Make our parts of it, closed to other users. A folder that exists keeps its own permissions."""
        hint = "Choose another with --data-dir or TRIALYARD_DATA_DIR."
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            for part in (self.run, self.postgres, self.redis, self.log.parent):
                part.mkdir(mode=0o700, exist_ok=True)
                # Even root keeps out: it would leave files there that the owner cannot open.
                if part.stat().st_uid != os.geteuid():
                    raise StackError(f"the data folder {self.path} holds another user's data. {hint}")
                part.chmod(0o700)
        except OSError as error:
            raise StackError(
                f"cannot use {self.path} as the data folder: {error.strerror}. {hint}"
            ) from error
