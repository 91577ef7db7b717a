"""What every sandbox back end offers.

IsolationError       this machine cannot isolate a trial; says how to fix that
SandboxError         a sandbox did not start, died or broke the protocol; another attempt may work
    RunawayError     the code inside passed a limit or broke the trial; another attempt would too
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Protocol

from pydantic import Field, StrictInt

from orchestrator.sandboxes.offer import SandboxOffer
from orchestrator.shapes import Input

MB = 1024 * 1024


class IsolationError(Exception):
    pass


class SandboxError(Exception):
    pass


class RunawayError(SandboxError):
    pass


class Limits(Input):
    """What one sandbox may use."""

    memory_mb: StrictInt = Field(default=1024, ge=64, le=1_000_000)
    processes: StrictInt = Field(default=64, ge=2, le=10_000)
    """Threads count too."""
    disk_mb: StrictInt = Field(default=256, ge=1, le=1_000_000)
    output_mb: StrictInt = Field(default=64, ge=1, le=10_000)
    """All that it prints and all that it sends through the door."""


@dataclass(frozen=True)
class Bundle:
    """The files that a sandbox can read, by relative path."""

    key: str
    """A hash of the content: bundles with the same key are the same."""
    files: Mapping[str, bytes] = field(repr=False)


def check_paths(files: Mapping[str, bytes]) -> None:
    for name in files:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or "\0" in name:
            raise SandboxError(f"the path {name!r} leaves its bundle")


class Sandbox(Protocol):
    """A byte stream to and from the code inside. Only `kill` may be called from another thread."""

    def read(self, timeout: float) -> bytes:
        """At least one byte. Raises TimeoutError, or a SandboxError that says how the sandbox ended."""

    def write(self, data: bytes, timeout: float) -> None:
        """Raises TimeoutError. Writing to a sandbox that has ended does nothing: `read` says why it ended."""

    def kill(self) -> None:
        """End the sandbox and wake its reader. Neither blocks nor raises."""

    def log(self) -> str:
        """The last few kilobytes that it printed."""


class Backend(Protocol):
    """Shared by all the threads of a worker."""

    offer: SandboxOffer

    def probe(self) -> None:
        """Run a real sandbox, or raise IsolationError."""

    def pin(self, image: str | None) -> str | None:
        """A name that will always mean what `image`, or the default, means now. None without images.

        Raises SandboxError if the image is not allowed or cannot be pulled.
        """

    def open(self, bundle: Bundle | None, image: str | None = None) -> AbstractContextManager[Sandbox]:
        """A fresh sandbox, of an image that `pin` gave or the default. Nothing is left after the block."""

    def close(self) -> None:
        """Remove what the back end keeps between sandboxes."""
