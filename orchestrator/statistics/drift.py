"""All the detectors of one kind of drift: for the job, for each step and, for failures, for each case."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from orchestrator.statistics.drift_scores import clumping, log_chance_of_streak
from orchestrator.statistics.drift_tracks import FORGET_AFTER_NIGHTS, Amount, Sample, Track

Kind = Literal["drift", "inventions", "cost", "latency"]
"""Plain `drift` is that of reliability."""

JOB = ""
"""In place of a step's name."""

# How often each may raise a false alarm, relative to the job's reliability.
_SHARES: dict[Kind, float] = {"drift": 1, "inventions": 0.25, "cost": 0.2, "latency": 0.2}
_STEPS_SHARE = 0.1
_CASES_CHANCE = 0.0005
_ALWAYS = 0.9
_ABSENT_NIGHTS = 7
_AMOUNTS: dict[Kind, Amount] = {
    "cost": Amount(least_rise=1.15, usual_spread=0.05, offset=1e-6),
    "latency": Amount(least_rise=1.3, usual_spread=0.15, offset=0.5),
}


class Streak(NamedTuple):
    """A case's spell of nearly always passing, and the nights without a pass that have followed it."""

    trials: int = 0
    failures: int = 0
    failing: int = 0
    since: int = 0
    broken: bool = False
    last_night: int = 0


@dataclass
class Detectors:
    tracks: dict[str, Track] = field(default_factory=dict)
    streaks: dict[str, Streak] = field(default_factory=dict)
    broken: list[str] = field(default_factory=list)
    """The last night's cases that have gone from always to never."""
    absent: dict[str, int] = field(default_factory=dict)
    """For how many nights each step has not run, as when one before it is broken."""

    def observe(
        self,
        kind: Kind,
        night: int,
        samples: Mapping[str, Sample],
        *,
        patient: bool = False,
        ran: Container[str] = (),
    ) -> None:
        """Nights are numbered in order. An empty sample is a figure that could not be measured tonight.

        `ran` has the night's cases, even those of which no trial was graded.
        """
        gone = {name: self.absent.get(name, 0) + 1 for name in self.tracks if name not in samples}
        self.absent = {name: nights for name, nights in gone.items() if nights <= _ABSENT_NIGHTS}
        self.tracks = {name: self.tracks.get(name) or Track() for name in (*samples, *self.absent)}
        for name in self.absent:
            self.tracks[name].doubted = False
        if kind == "drift":
            self._follow_cases(night, samples[JOB], ran)
        for name, sample in samples.items():
            self.tracks[name].doubted &= bool(sample)
            share = _SHARES[kind] * (1 if name == JOB else _STEPS_SHARE / (len(samples) - 1))
            if sample:
                self.tracks[name].observe(
                    night, sample, share=share, amount=_AMOUNTS.get(kind), patient=patient
                )

    @property
    def alarms(self) -> dict[str, Track]:
        return {name: track for name, track in self.tracks.items() if track.alarm}

    @property
    def firing(self) -> bool:
        return bool(self.broken or self.alarms)

    @property
    def doubted(self) -> bool:
        return any(track.doubted for track in self.tracks.values())

    @property
    def since(self) -> int:
        """The first night of what is firing."""
        starts = [track.since for track in self.alarms.values()]
        return min(starts + [self.streaks[case].since for case in self.broken])

    def _follow_cases(self, night: int, sample: Sample, ran: Container[str]) -> None:
        limit = math.log(_CASES_CHANCE / max(len(sample), 1)) * clumping(self.tracks[JOB].baseline)
        for case, (trials, failures) in sample.items():
            self.streaks[case] = _extended(
                self.streaks.get(case, Streak()), night, trials, int(failures), limit
            )
        self.streaks = {
            case: streak
            for case, streak in self.streaks.items()
            if night - streak.last_night <= FORGET_AFTER_NIGHTS
        }
        self.broken = [
            case for case, streak in self.streaks.items() if streak.broken and (case in sample or case in ran)
        ]


def _extended(streak: Streak, night: int, trials: int, failures: int, limit: float) -> Streak:
    if failures == trials or (streak.broken and 2 * failures > trials):
        failing = streak.failing + failures
        broken = streak.broken or log_chance_of_streak(streak.trials, streak.failures, failing) <= limit
        since = streak.since if streak.failing else night
        return Streak(streak.trials, streak.failures, failing, since, broken, night)
    by_chance = 0 if streak.broken else streak.failing
    all_trials, all_failures = streak.trials + by_chance + trials, streak.failures + by_chance + failures
    if all_failures <= (1 - _ALWAYS) * all_trials:
        return Streak(all_trials, all_failures, last_night=night)
    return Streak(0 if failures else trials, last_night=night)
