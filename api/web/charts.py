"""The geometry of charts. Templates draw it as SVG, with the macros of `charts.html`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from api.web.formats import number, percent
from orchestrator.numerals import round_step

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 14, 12, 44
_INSET = 16


class Interval(Protocol):
    @property
    def value(self) -> float: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Mapping[float, str]
    title: str = ""

    def share(self, value: float) -> float:
        """How far along it a value lies, from 0 to 1."""
        length = self.high - self.low
        return (value - self.low) / length if length else 0.5


def rate_axis(lowest: float = 0, title: str = "") -> Axis:
    """Up to 100%, from a round rate at or below `lowest`."""
    step = round_step(max(1 - lowest, 0.05) / 5 - 1e-9)
    rates = [round(1 - step * n, 6) for n in range(max(1, math.ceil((1 - lowest) / step - 1e-9)) + 1)]
    return Axis(rates[-1], 1, {rate: percent(rate) for rate in rates}, title)


def count_axis(highest: int, title: str = "") -> Axis:
    """Whole numbers from 1."""
    step = int(round_step(max(1, highest / 10)))
    return Axis(1, highest, {n: number(n) for n in (1, *range(step, highest + 1, step))}, title)


class Dot(NamedTuple):
    """An estimate, in the chart's own units."""

    x: float
    y: float
    low: float
    high: float


@dataclass(frozen=True)
class Plot:
    across: Axis
    up: Axis
    width: int = 520
    height: int = 240

    @property
    def edges(self) -> tuple[int, int, int, int]:
        """Left, right, top and bottom."""
        return _LEFT, self.width - _RIGHT, _TOP, self.height - _BOTTOM + (0 if self.across.title else 16)

    def x(self, value: float) -> float:
        left, right, _, _ = self.edges
        return round(left + _INSET + (right - left - 2 * _INSET) * self.across.share(value), 1)

    def y(self, value: float) -> float:
        _, _, top, bottom = self.edges
        return round(bottom - (bottom - top) * self.up.share(value), 1)

    def dot(self, at: float, estimate: Interval) -> Dot:
        return Dot(self.x(at), self.y(estimate.value), self.y(estimate.low), self.y(estimate.high))

    def dots(self, estimates: Iterable[tuple[float, Interval]]) -> list[Dot]:
        return [self.dot(at, estimate) for at, estimate in estimates]

    @staticmethod
    def line(dots: Sequence[Dot]) -> str:
        """The `points` of a polyline through the values."""
        return " ".join(f"{dot.x},{dot.y}" for dot in dots)

    @staticmethod
    def band(dots: Sequence[Dot]) -> str:
        """The `points` of a polygon around the intervals."""
        return " ".join([*(f"{d.x},{d.high}" for d in dots), *(f"{d.x},{d.low}" for d in reversed(dots))])
