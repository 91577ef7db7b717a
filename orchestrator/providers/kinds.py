"""The kinds of provider, the wire formats that each can speak, and the model settings that those lack."""

from typing import Literal

from orchestrator.providers.model_settings import ModelSettings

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

_LACKS: dict[str | None, tuple[str, ...]] = {
    "messages": ("seed",),
    "chat": ("thinking", "cache"),
    "responses": ("seed", "stop", "thinking", "cache"),
}


def api_of(kind: str, api: str | None = None) -> str | None:
    return api or next(iter(APIS.get(kind, ())), None)


def unsupported_settings(kind: str, settings: ModelSettings, api: str | None = None) -> list[str]:
    """The given settings that this kind cannot honour. A replay takes any, since it calls no model."""
    return [name for name in _LACKS.get(api_of(kind, api), ()) if getattr(settings, name) is not None]
