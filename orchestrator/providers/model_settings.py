"""The settings that a job gives a step's model."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictInt, StringConstraints, model_validator

from orchestrator.shapes import Input, Name

StopSequence = Annotated[str, StringConstraints(max_length=500)]


class ModelSettings(Input):
    """The model for one step. Only the settings that are given reach the provider."""

    model: str = Field(max_length=300)
    max_tokens: StrictInt = Field(default=4096, ge=1, le=1_000_000)
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    seed: StrictInt | None = None
    stop: tuple[StopSequence, ...] | None = Field(default=None, max_length=16)
    reasoning_effort: Name | None = None
    thinking: Literal["adaptive"] | Annotated[StrictInt, Field(ge=1024)] | None = None
    """Anthropic's extended thinking: adaptive, or a budget in tokens."""
    cache: Literal["5m", "1h"] | None = None
    """Anthropic's prompt caching, by how long an entry lives."""
    parallel_tool_calls: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"model": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check(self) -> "ModelSettings":
        if not (self.provider and self.name and self.model.isprintable()) or "://" in self.model:
            raise ValueError("a model is written provider/model, as in anthropic/claude-sonnet-5")
        if isinstance(self.thinking, int) and self.thinking >= self.max_tokens:
            raise ValueError("max_tokens must be above the thinking budget, which it includes")
        return self

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0]

    @property
    def name(self) -> str:
        return self.model.partition("/")[2]
