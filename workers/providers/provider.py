"""What the gateway needs of a provider."""

from collections.abc import Mapping
from typing import Protocol

from orchestrator.calls.messages import Reply, Request
from orchestrator.providers.model_settings import ModelSettings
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
        """Send one request, once, from any thread. Raises `CallError`.

        `max_tokens` takes the place of the one in `settings`.
        """

    def close(self) -> None: ...
