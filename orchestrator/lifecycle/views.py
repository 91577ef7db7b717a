"""What is known of a model's end."""

from datetime import date
from typing import Literal

from pydantic import field_validator

from orchestrator.providers.model_settings import ModelSettings
from orchestrator.shapes import Input, Value

State = Literal["active", "legacy", "deprecated", "retired"]
Source = Literal["settings", "model list", "SDK"]

WARNING_DAYS = 60


class Notice(Input):
    """What one source says of a model."""

    state: State | None = None
    retires_on: date | None = None
    replacement: str | None = None

    @field_validator("retires_on", mode="before")
    @classmethod
    def _check_date(cls, value: object) -> object:
        # Pydantic would read a number as seconds since 1970.
        if value is None or isinstance(value, date) or (isinstance(value, str) and "-" in value[1:]):
            return value
        raise ValueError("must be a date, such as 2027-01-22")

    @field_validator("replacement")
    @classmethod
    def _check_replacement(cls, model: str | None) -> str | None:
        try:
            return model if model is None else ModelSettings(model=model).model
        except ValueError:
            raise ValueError("a model is written provider/model, as in anthropic/claude-sonnet-5") from None


class Standing(Value):
    """What the sources say between them."""

    model: str
    state: State = "active"
    retires_on: date | None = None
    days_left: int | None = None
    """Below zero when the date has passed."""
    replacement: str | None = None
    source: Source | None = None
    """Of the state. None when nothing is known of the model."""

    @property
    def ending(self) -> bool:
        return self.state == "retired" or (self.days_left is not None and self.days_left <= WARNING_DAYS)

    def describe(self) -> str:
        if self.state == "retired":
            past = self.days_left is not None and self.days_left <= 0
            news = f"was retired on {self.retires_on}" if past else "is retired"
        elif self.days_left is None:
            news = f"is {self.state}, with no retirement date"
        elif self.days_left < 0:
            news = f"was due to retire on {self.retires_on}"
        else:
            when = {0: "today", 1: "tomorrow"}.get(self.days_left, f"in {self.days_left} days")
            news = f"retires on {self.retires_on}, {when}"
        return f"{self.model} {news}" + (
            f"; its replacement is {self.replacement}" if self.replacement else ""
        )


class ModelView(Standing):
    in_use: bool
    """A schedule that is not paused names it, or a recent job did."""
    schedules: list[str]
    last_job_id: str | None
    """The newest complete job that used it."""

    def compare_words(self) -> tuple[str, ...]:
        """The arguments of the command that tries its replacement."""
        return ("models", "compare", self.model, *(() if self.replacement else ("--with", "PROVIDER/MODEL")))
