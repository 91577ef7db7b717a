"""What a `requirements.txt` asks for, and what it was resolved to."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from orchestrator.shapes import Value
from orchestrator.text import digest

Purpose = Literal["tools", "graders", "code"]
"""Each runs in a sandbox of its own, so each has its own lock."""

_Word = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._+!-]*$")]
_Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


class Wanted(Value):
    """One requirement of a `requirements.txt` or a `pyproject.toml`."""

    name: str
    requirement: str
    sha256: tuple[str, ...] = ()
    file: str
    line: int


class Pin(Value):
    name: _Word
    version: _Word
    sha256: tuple[_Sha256, ...] = Field(min_length=1)
    """Of each wheel for Linux that the index had of this version. No other file is ever installed."""

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"


class Lock(Value):
    packages: tuple[Pin, ...]
    resolved_for: str
    """The Python and the machine."""
    source: str = ""
    """A hash of the requirements' files and the image."""

    @property
    def key(self) -> str:
        return digest([[pin.name, pin.version, *pin.sha256] for pin in self.packages])


class Resolution(Value):
    lock: Lock | None = None
    refusal: str = ""
    """Why there is no lock, with the end of the installer's log."""
    blamed: str | None = None
    """The package that it is about, if that is known."""
