"""What became of one field."""

from typing import Literal

from pydantic import JsonValue

from orchestrator.shapes import Value

Verdict = Literal["right", "wrong", "missing", "guessed", "invented"]


class FieldMark(Value):
    field: str
    """Dotted, and without indexes, so that the marks of many trials add up."""
    step: str | None = None
    """None for the pipeline's output."""
    verdict: Verdict | None
    """None for a field that nobody asked for."""
    expected: JsonValue = None
    actual: JsonValue = None
    quote: str | None = None
    quote_found: bool | None = None
    """None when there was no quote to check."""
    note: str | None = None
    labels: tuple[str | None, str | None] | None = None
    """For a choice or a boolean, the expected and the given one. None stands for no valid one."""

    def brief(self) -> list[JsonValue]:
        """What a trial's row keeps for reports and comparisons, which read those of many trials."""
        return [self.step, self.field, self.verdict, self.quote_found, *(self.labels or ())]
