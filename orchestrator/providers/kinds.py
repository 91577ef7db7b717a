"""The wire formats that a provider can speak, and the model settings that each lacks."""

from typing import Literal

from orchestrator.jobs.spec import ModelSettings

Kind = Literal["anthropic", "openai"]

_LACKS = {"anthropic": ("seed",), "openai": ("thinking", "cache")}


def unsupported_settings(kind: str, settings: ModelSettings) -> list[str]:
    """The given settings that this kind cannot honour. A replay takes any, since it calls no model."""
    return [name for name in _LACKS.get(kind, ()) if getattr(settings, name) is not None]
