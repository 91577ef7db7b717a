"""Finding out whether a back end works, by running a real sandbox."""

from typing import Literal

from pydantic import TypeAdapter

from orchestrator.shapes import Value
from workers.sandbox.backend import Backend, SandboxError
from workers.sandbox.door import Door

_SECONDS = 30.0


class _Probe(Value):
    """Sent in, and sent back."""

    type: Literal["probe"] = "probe"


def echo(backend: Backend) -> None:
    """Raises SandboxError."""
    with backend.open(None) as sandbox:
        door = Door(sandbox)
        door.send(_Probe())
        try:
            door.receive(TypeAdapter(_Probe), _SECONDS)
        except TimeoutError as error:
            raise SandboxError(str(error)) from None
