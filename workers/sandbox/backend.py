"""What every sandbox back end offers.

IsolationError       this machine cannot isolate a trial; says how to fix that
SandboxError         a sandbox did not start, died or broke the protocol; another attempt may work
    RunawayError     the code inside passed a limit or broke the trial; another attempt would too
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Annotated, Protocol

from pydantic import Field, StrictInt, StringConstraints, field_validator

from orchestrator.dependencies.locks import Lock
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


class PackageSettings(Input):
    index_url: Annotated[str, StringConstraints(pattern=r"^(https?|file)://\S+$")] | None = None
    """Left out, the index that pip is configured to use."""
    seconds: float = Field(default=300, gt=0, le=3600)
    """For each of resolving, downloading and compiling."""
    max_mb: StrictInt = Field(default=2048, ge=1, le=1_000_000)
    cache_mb: StrictInt = Field(default=4096, ge=1, le=1_000_000)

    @field_validator("index_url")
    @classmethod
    def _check_index(cls, url: str | None) -> str | None:
        if url and "@" in url:
            raise ValueError("must hold no credentials; put them in the worker's .netrc or PIP_INDEX_URL")
        return url


@dataclass(frozen=True)
class Installed:
    """A lock's packages on the worker's disk."""

    folder: Path

    @property
    def base(self) -> Path:
        return self.folder / "base"

    @property
    def bytecode(self) -> Path:
        """The compiled files again, laid out for a Python that keeps them apart from the sources."""
        return self.folder / "bytecode"


@dataclass(frozen=True)
class Bundle:
    """The files that a sandbox can read, by relative path."""

    key: str
    """A hash of the files: bundles with the same key have the same."""
    files: Mapping[str, bytes] = field(repr=False)
    lock: Lock | None = field(default=None, repr=False)
    """The packages that its code imports."""
    installed: Installed | None = None
    """Where they are, once the installer has provided them."""
    has_our_jinja: bool = False
    """An upload may have a file of the same name, which nothing but a trial may import."""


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

    def cpu_wait(self) -> float:
        """The seconds that it has lost to others' use of the processors, as far as `read` has learned."""


class Backend(Protocol):
    """Shared by all the threads of a worker."""

    offer: SandboxOffer
    packages: PackageSettings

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
