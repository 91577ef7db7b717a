"""What the gateway needs of a provider, and what a provider needs of an API."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from orchestrator.calls.messages import Reply, Request
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.providers.model_traits import Traits
from workers.interrupt import Interrupt


class Provider(Protocol):
    def complete(
        self,
        request: Request,
        settings: ModelSettings,
        *,
        max_tokens: int,
        headers: Mapping[str, str],
        interrupt: Interrupt,
    ) -> Reply:
        """Send one request from any thread, so that it is billed at most once. Raises `CallError`.

        `max_tokens` takes the place of the one in `settings`.
        """

    def close(self) -> None: ...


@dataclass(frozen=True)
class Call:
    """A request that has been fitted to its model."""

    request: Request
    settings: ModelSettings
    traits: Traits
    max_tokens: int
    headers: Mapping[str, str]
    interrupt: Interrupt
    instruction: str = ""
    """What the model must be told about its reply's format, since the API cannot enforce it."""


class Client(Protocol):
    def send(self, call: Call) -> Reply:
        """Send one request, once. Raises `CallError`."""

    def close(self) -> None: ...
