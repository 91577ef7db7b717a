"""The kinds of provider, the APIs that each can speak, and the one that a model is called on."""

from typing import Literal

from orchestrator.providers.model_settings import ModelSettings
from orchestrator.providers.model_traits import Traits

Kind = Literal["anthropic", "openai", "azure", "bedrock", "vertex"]
Api = Literal["chat", "responses", "messages"]

APIS: dict[str, tuple[Api, ...]] = {
    "anthropic": ("messages",),
    "openai": ("chat", "responses"),
    "azure": ("chat", "responses", "messages"),
    "bedrock": ("messages",),
    "vertex": ("messages",),
}
"""The first is the kind's default."""

LACKS: dict[str | None, tuple[str, ...]] = {
    "messages": ("seed",),
    "chat": ("thinking", "cache"),
    "responses": ("seed", "stop", "thinking", "cache"),
}
"""The settings that each API has no place for."""

LEAST_RESPONSES_LIMIT = 16


def api_of(kind: str, api: str | None, traits: Traits) -> str | None:
    """The operator's choice of API, else the one that the model needs, else the kind's default."""
    apis = APIS.get(kind, ())
    return api or (traits.api if traits.api in apis else next(iter(apis), None))


def needs_chat(settings: ModelSettings) -> bool:
    """Whether the settings ask for something that Chat Completions has and Responses lacks."""
    return settings.seed is not None or bool(settings.stop) or settings.max_tokens < LEAST_RESPONSES_LIMIT
