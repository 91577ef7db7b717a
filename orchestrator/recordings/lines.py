"""The format of a recording: JSON Lines, an optional header and then one line per trial."""

from typing import Literal

from pydantic import Field, StrictInt, field_validator

from orchestrator.calls.messages import Stop, ToolCall, Usage
from orchestrator.shapes import Input
from orchestrator.trials.record import Failure

MAX_TOKENS = 500_000_000


class Header(Input):
    recording: Literal[1]
    """The version of the format."""
    note: str = Field(default="", max_length=1000)
    """Where the replies come from. Every report on them repeats it."""


class RecordedCall(Input):
    step: str
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    stop: Stop | None = None
    usage: Usage | None = None
    served_model: str | None = None
    latency_ms: float = Field(default=0, ge=0, le=86_400_000)
    request: str | None = None
    """The hash of the request that got this reply. If given, no other request gets it."""

    @field_validator("usage")
    @classmethod
    def _check_usage(cls, usage: Usage | None) -> Usage | None:
        if usage and usage.prompt + usage.output > MAX_TOKENS:
            raise ValueError(f"a call has at most {MAX_TOKENS:,} tokens")
        return usage


class RecordedTrial(Input):
    case: str = Field(max_length=200, pattern=r"^[^\x00]+$")
    trial: StrictInt = Field(ge=0, lt=2000)
    calls: tuple[RecordedCall, ...]
    failure: Failure | None = None
    """How the trial ends if it asks for more than was recorded."""
