"""The provider for each kind."""

from workers.providers.provider import Provider
from workers.settings import ProviderSettings


def open_provider(settings: ProviderSettings) -> Provider:
    # Each SDK takes a second or more to import.
    match settings.kind:
        case "anthropic":
            from workers.providers.anthropic_messages import AnthropicMessages

            return AnthropicMessages(settings)
        case "openai":
            from workers.providers.chat_completions import ChatCompletions

            return ChatCompletions(settings)
