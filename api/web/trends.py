"""A schedule's latest nights, ready to draw."""

from dataclasses import dataclass
from datetime import UTC
from itertools import groupby
from typing import NamedTuple

import sqlalchemy as sa

from api.web.charts import Axis, Dot, Plot, rate_axis
from orchestrator.access.caller import Caller
from orchestrator.database.pages import Window
from orchestrator.jobs.queries import get_job
from orchestrator.schedules import store
from orchestrator.schedules.views import Night, Schedule

_NIGHTS_DRAWN = 30
_MOST_TICKS = 4


class PassRate(NamedTuple):
    value: float
    low: float
    high: float


class Mark(NamedTuple):
    night: Night
    x: float
    dot: Dot | None
    """None for a night that was not measured, which must not look like a fall."""


@dataclass(frozen=True)
class Trend:
    schedule: Schedule
    nights: list[Night]
    """Those that have ended, oldest first."""
    notes: list[str]
    """What a reader must know to trust the latest."""

    def plot(self, width: int, height: int) -> Plot:
        rates = filter(None, map(pass_rate, self.nights))
        last = len(self.nights) - 1
        places = sorted({round(last * n / (_MOST_TICKS - 1)) for n in range(_MOST_TICKS)})
        # As everywhere on the page, whatever the database's own time zone.
        times = [night.created_at.astimezone(UTC) for night in self.nights]
        one_day = times[0].date() == times[-1].date()
        labels = {times[n].strftime("%H:%M" if one_day else "%b %d"): n for n in places}
        across = Axis(0, last, {float(n): label for label, n in labels.items()})
        return Plot(across, rate_axis(min((rate.low for rate in rates), default=0)), width, height)

    def marks(self, plot: Plot) -> list[Mark]:
        return [
            Mark(night, plot.x(n), plot.dot(n, rate) if (rate := pass_rate(night)) else None)
            for n, night in enumerate(self.nights)
        ]

    def stretches(self, plot: Plot) -> list[list[Dot]]:
        """No line crosses a night that was not measured."""
        runs = groupby((mark.dot for mark in self.marks(plot)), key=bool)
        return [[*filter(None, dots)] for measured, dots in runs if measured]


def pass_rate(night: Night) -> PassRate | None:
    if night.pass_rate is None or night.pass_rate_low is None or night.pass_rate_high is None:
        return None
    return PassRate(night.pass_rate, night.pass_rate_low, night.pass_rate_high)


def read_trend(db: sa.Connection, caller: Caller, schedule: Schedule) -> Trend:
    latest = store.list_nights(db, caller, schedule.name, Window(limit=_NIGHTS_DRAWN)).items
    ended = [night for night in reversed(latest) if night.verdict]
    return Trend(schedule, ended, get_job(db, caller, ended[-1].job_id).plan.notes if ended else [])
