"""What commands and the supervisor say to each other, as lines of JSON on a socket in the data folder.

A command uses the stack for as long as it is connected, so one that is killed has left. It hears `Running`
or `Failed`. To leave, it closes its half of the connection. It then hears `Staying`, or, if it was the last,
nothing: the connection ends with the supervisor.
"""

import contextlib
import os
import selectors
import socket
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from trialyard.embedded.address import Address
from trialyard.embedded.folder import DataFolder


class Options(BaseModel, frozen=True):
    """What the command that starts a stack may choose."""

    address: Address = Address()
    workers: int = 1
    concurrency: int = 32
    admin_token: str | None = Field(default=None, repr=False)


class Setup(BaseModel, frozen=True):
    """The settings that a worker would have, in a form that can be compared and gives no key away."""

    config: Path | None
    digests: dict[str, str]


class Plan(BaseModel, frozen=True):
    """Sent to a new supervisor's stdin, since keys belong neither in its environment nor on disk."""

    folder: Path
    programs: Path
    options: Options
    setup: Setup
    worker_environment: dict[str, str] = Field(repr=False)
    webhook_environment: dict[str, str] = Field(default={}, repr=False)
    sign_in_environment: dict[str, str] = Field(default={}, repr=False)


class Running(BaseModel, frozen=True):
    kind: Literal["running"] = "running"
    options: Options
    setup: Setup
    token: str = Field(repr=False)
    database_url: str


class Failed(BaseModel, frozen=True):
    kind: Literal["failed"] = "failed"
    cause: str


class Staying(BaseModel, frozen=True):
    kind: Literal["staying"] = "staying"


Message = Running | Failed | Staying
MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="kind")])


@contextlib.contextmanager
def socket_path(folder: DataFolder) -> Iterator[str]:
    """A name for the socket that fits in 107 bytes, however long the folder's path is."""
    if sys.platform != "linux":
        with tempfile.TemporaryDirectory(dir="/tmp") as short:
            Path(short, "run").symlink_to(folder.run)
            yield f"{short}/run/control"
        return
    handle = os.open(folder.run, os.O_PATH)
    try:
        yield f"/proc/self/fd/{handle}/control"
    finally:
        os.close(handle)


class Commands:
    """The supervisor's side: the commands that are using the stack."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._connected: list[socket.socket] = []
        self._greeting: Message | None = None
        self._selector = selectors.DefaultSelector()
        self._selector.register(listener, selectors.EVENT_READ)

    def any_left(self, seconds: float) -> bool:
        """Let commands come and go for up to `seconds`."""
        stirred = [key.fileobj for key, _ in self._selector.select(seconds)]
        if self._listener in stirred:
            self._accept()
        for connection in [each for each in self._connected if each in stirred]:
            if len(self._connected) == 1:
                return False
            self._connected.remove(connection)
            self._selector.unregister(connection)
            _tell(connection, Staying())
            connection.close()
        return True

    def announce(self, message: Message) -> None:
        """To those here now and those who come later."""
        self._greeting = message
        for connection in self._connected:
            _tell(connection, message)

    def admit_no_more(self) -> None:
        """Whoever is connecting just now is cut off, and starts a new stack when this one has gone."""
        self._listener.close()

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        self._connected.append(connection)
        self._selector.register(connection, selectors.EVENT_READ)
        if self._greeting:
            _tell(connection, self._greeting)


def _tell(connection: socket.socket, message: Message) -> None:
    with contextlib.suppress(OSError):
        connection.sendall(message.model_dump_json().encode() + b"\n")
