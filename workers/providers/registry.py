"""The provider for each wire format."""

from workers.providers.provider import Provider
from workers.settings import ProviderSettings


def open_provider(settings: ProviderSettings) -> Provider:
    # Each SDK takes a second or more to import.
    match settings.wire:
        case "messages":
            from workers.providers.anthropic_messages import AnthropicMessages

            return AnthropicMessages(settings)
        case "chat":
            from workers.providers.chat_completions import ChatCompletions

            return ChatCompletions(settings)
        case "responses":
            from workers.providers.responses import Responses

            return Responses(settings)
