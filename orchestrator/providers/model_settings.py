"""The settings that a job gives a step's model."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictInt, StringConstraints, model_validator

from orchestrator.shapes import Input, Name

StopSequence = Annotated[str, StringConstraints(max_length=500)]

PLAIN_LIMIT = 4096
"""The default output limit of a model that does not reason."""
DEFAULT_LIMITS = (32_700, 24_500, 16_300, 8_100)
"""Those of the other models. Nobody types these numbers, so a stored plan shows that they are defaults."""
_BESIDE_A_BUDGET = 8192


class ModelSettings(Input):
    """The model for one step. Only the settings that are given reach the provider."""

    model: str = Field(max_length=300)
    max_tokens: StrictInt = Field(default=PLAIN_LIMIT, ge=1, le=1_000_000)
    """Left out, it is set to fit the model when the job is planned."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    seed: StrictInt | None = None
    stop: tuple[StopSequence, ...] | None = Field(default=None, max_length=16)
    reasoning_effort: Name | None = None
    thinking: Literal["adaptive", "disabled"] | Annotated[StrictInt, Field(ge=1024)] | None = None
    """Anthropic's extended thinking: adaptive, disabled, or a budget in tokens."""
    cache: Literal["5m", "1h"] | None = None
    """Anthropic's prompt caching, by how long an entry lives."""
    parallel_tool_calls: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"model": value} if isinstance(value, str) else value

    @model_validator(mode="before")
    @classmethod
    def _make_room_for_thinking(cls, value: Any) -> Any:
        if isinstance(value, dict) and type(budget := value.get("thinking")) is int and budget > 0:
            return {"max_tokens": budget + _BESIDE_A_BUDGET} | value
        return value

    @model_validator(mode="after")
    def _check(self) -> "ModelSettings":
        if not (self.provider and self.name and self.model.isprintable()) or "://" in self.model:
            raise ValueError("a model is written provider/model, as in anthropic/claude-sonnet-5")
        if isinstance(self.thinking, int) and self.thinking >= self.max_tokens:
            raise ValueError("max_tokens must be above the thinking budget, which it includes")
        return self

    @property
    def has_default_limit(self) -> bool:
        """Whether planning chose `max_tokens`, so that it may be lowered to what a server takes."""
        return self.max_tokens in DEFAULT_LIMITS and not isinstance(self.thinking, int)

    def as_given(self) -> "ModelSettings":
        """The settings without the output limit that planning chose."""
        if not self.has_default_limit:
            return self
        return ModelSettings.model_validate(self.model_dump(exclude={"max_tokens"}, exclude_none=True))

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0]

    @property
    def name(self) -> str:
        return self.model.partition("/")[2]
