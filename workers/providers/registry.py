"""The client for each wire format."""

from workers.providers.fitting import FittingProvider
from workers.providers.provider import Provider
from workers.settings import ProviderSettings


def open_provider(settings: ProviderSettings) -> Provider:
    # Each SDK takes a second or more to import.
    if settings.wire == "messages":
        from workers.providers.anthropic_messages import AnthropicClient

        return FittingProvider(settings, AnthropicClient(settings))
    from workers.providers.openai_client import OpenAiClient

    return FittingProvider(settings, OpenAiClient(settings))
