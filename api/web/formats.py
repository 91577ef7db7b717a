"""How pages write numbers, money, times and values. Each is a template filter that gives plain text."""

import json
from collections.abc import Callable
from datetime import UTC, datetime

from orchestrator import numerals
from orchestrator.numerals import cost, counted, usd


def number(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.1f}".removesuffix(".0")


def percent(share: float) -> str:
    """As in a terminal, but without the zero that lines up its columns."""
    return numerals.percent(share).replace(".0%", "%")


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def moment(when: datetime) -> str:
    return when.astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


def words(name: str) -> str:
    return name.replace("_", " ")


def as_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def as_text(value: object) -> str:
    """Text as it is, and anything else as indented JSON."""
    return value if isinstance(value, str) else as_json(value, 2)


FILTERS: dict[str, Callable[..., str]] = {
    write.__name__: write
    for write in (number, counted, percent, usd, cost, duration, moment, words, as_json, as_text)
}
