"""One figure of a schedule, followed from night to night: its baseline, and whether it has left it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import NormalDist, median_high
from typing import Literal, NamedTuple

from orchestrator.statistics.drift_scores import Count, Pairs, Past, amount_score, clumping, means, rate_score

WARM_NIGHTS = 5
FORGET_AFTER_NIGHTS = 30
# A case's baseline then stands still, so that no decline is slow enough to drag it along.
_BASELINE_NIGHTS = 60

# These are set by benchmarks/drift.py.
_SUDDEN_CHANCE = 0.0014
_SLACK = 0.75
_SLOW_LIMIT = 4.8
_RECOVERY_EVIDENCE = 4.0
_BORDERLINE, _BEYOND_DOUBT = 2.5, 5.0
_IMPROVED_LIMIT, _IMPROVED_PER_NIGHT = 9.0, 3.0

Sample = Mapping[str, Count]
"""By case."""
Pool = dict[str, Past]


class Amount(NamedTuple):
    """How a figure that is not a count of trials is judged."""

    least_rise: float
    """The smallest ratio worth an alert."""
    usual_spread: float
    offset: float
    """Added to both sides of the ratio, so that a multiple of next to nothing is not a rise."""


@dataclass
class Alarm:
    detector: Literal["sudden", "slow"]
    nights: int
    scores: float
    """Their sum over those nights."""
    recovery: float = 0


@dataclass
class Track:
    baseline: Pool = field(default_factory=dict)
    worse: Pool = field(default_factory=dict)
    """The nights since the CUSUM left zero. They join the baseline only if it gets back without an alarm."""
    better: Pool = field(default_factory=dict)
    cusum: float = 0
    gain: float = 0
    """The CUSUM for an improvement."""
    best_gain: float = 0
    run: int = 0
    """The nights in `worse`."""
    since: int = 0
    """The first of them, or the night of a sudden alarm."""
    levels: list[float] = field(default_factory=list)
    alarm: Alarm | None = None
    doubted: bool = False
    """The last night was borderline, and the next one decides."""
    history: int = 0
    """The nights in the baseline of the last night's median case."""
    score: float = 0
    tonight: tuple[float, float] | None = None
    """The last night's mean per trial, as expected and as seen."""

    def observe(
        self, night: int, sample: Sample, *, share: float, amount: Amount | None, patient: bool
    ) -> None:
        """`share` scales how often it may raise a false alarm. A `patient` track waits out a borderline."""
        pairs = [(self.baseline[case], count) for case, count in sample.items() if case in self.baseline]
        self.tonight = means(pairs) if pairs else None
        if not pairs:
            earlier = self.baseline
            self.restart(night, sample)
            self.baseline |= earlier
            return
        history = median_high([past.nights for past, _ in pairs])
        self.score = self._score(pairs, history, amount)
        if self.alarm:
            self._follow_alarm(self.alarm)
        else:
            self._test(night, history, share, patient=patient)
        self._keep(night, sample, history)

    def restart(self, night: int, sample: Sample) -> None:
        """Take this night as the only history of its cases."""
        self._calm()
        self.worse, self.better, self.levels = {}, {}, []
        self.gain = self.best_gain = self.score = 0
        self.baseline = _pooled(night, sample)
        self.history = 1

    @property
    def beyond_doubt(self) -> bool:
        return self.score >= _BEYOND_DOUBT

    def _score(self, pairs: Pairs, history: int, amount: Amount | None) -> float:
        if amount is None:
            return rate_score(pairs, clumping(self.baseline))
        before, after = (mean + amount.offset for mean in means(pairs))
        level = math.log(after / before)
        score = amount_score(level, self.levels, history, amount.usual_spread)
        if not self.alarm and abs(score) < _BEYOND_DOUBT:
            self.levels = [*self.levels, level][-_BASELINE_NIGHTS:]
        # Half as much keeps an alarm up, so that a rise near the limit does not come and go.
        least = math.log(amount.least_rise) / (2 if self.alarm else 1)
        return score if abs(level) >= least else 0.0

    def _test(self, night: int, history: int, share: float, *, patient: bool) -> None:
        if not self.cusum:
            self.since = night
        # A short baseline is itself off by a little, and by the same little every night.
        slack = _SLACK + 1 / history
        sudden = self.score >= -NormalDist().inv_cdf(_SUDDEN_CHANCE * share)
        if history >= WARM_NIGHTS or self.doubted or self.score >= _BORDERLINE:
            self.cusum = max(self.cusum + self.score - slack, 0)
        else:
            self.cusum = 0
        self.gain = max(self.gain + min(-self.score, _IMPROVED_PER_NIGHT) - slack, 0)
        self.best_gain = max(self.best_gain, self.gain, -self.score - slack)
        self.run = self.run + 1 if self.cusum else 0
        slow = self.cusum >= _SLOW_LIMIT - math.log(share) / (2 * _SLACK) and self.score > slack
        doubted, self.doubted = self.doubted, False
        if patient and not doubted and not self.beyond_doubt:
            self.doubted = sudden or slow or self.score >= _BORDERLINE - math.log(share) / 3
        elif sudden:
            self.alarm = Alarm("sudden", 1, self.score)
            self.since = night - doubted
        elif slow:
            self.alarm = Alarm("slow", self.run, self.cusum + self.run * slack)
        if self.alarm:
            self.gain = 0

    def _follow_alarm(self, alarm: Alarm) -> None:
        """Weigh the old level against the alarm's: one good night ends a deep drop, several a shallow one."""
        depth = max(alarm.scores / alarm.nights, 2 * _SLACK)
        alarm.recovery = max(alarm.recovery + depth * (depth / 2 - self.score), 0)
        alarm.nights += 1
        alarm.scores += self.score
        if alarm.recovery >= _RECOVERY_EVIDENCE and self.score < 2 * _SLACK:
            self._calm()

    def _calm(self) -> None:
        self.alarm, self.doubted, self.cusum, self.run = None, False, 0, 0

    def _keep(self, night: int, sample: Sample, history: int) -> None:
        if history < WARM_NIGHTS and self.score <= -_BEYOND_DOUBT:
            self.restart(night, sample)
            return
        improving = self.gain > 0 and history >= WARM_NIGHTS
        tonight = _pooled(night, sample)
        if self.alarm:
            self.worse = {}
        elif self.cusum:
            _add(self.worse, tonight)
        else:
            _add(self.better if improving else self.baseline, tonight)
            _add(self.baseline, self.worse)
            self.worse = {}
        if self.gain >= _IMPROVED_LIMIT and improving:
            self.baseline, self.better, self.gain, self.best_gain = self.better, {}, 0, 0
            self.levels = []
        elif not improving:
            # A spell that was far better and did not last would leave a baseline that no usual night meets.
            if self.best_gain < _SLOW_LIMIT:
                _add(self.baseline, self.better)
            self.better, self.gain, self.best_gain = {}, 0, 0
        self._forget(night, sample)

    def _forget(self, night: int, sample: Sample) -> None:
        """Drop the cases that have left the test set. One that is soon put back keeps its history."""
        for case, past in list(self.baseline.items()):
            if night - past.last_night > FORGET_AFTER_NIGHTS:
                if case in sample:
                    self.baseline[case] = past._replace(last_night=night)
                else:
                    del self.baseline[case]
        known = [self.baseline[case].nights if case in self.baseline else 0 for case in sample]
        self.history = median_high(known)


def _pooled(night: int, sample: Sample) -> Pool:
    return {case: Past(1, n, total, total * total / n, night) for case, (n, total) in sample.items()}


def _add(pool: Pool, more: Pool) -> None:
    for case, new in more.items():
        if (old := pool.get(case)) is None:
            pool[case] = new
        elif old.nights < _BASELINE_NIGHTS:
            pool[case] = Past(
                old.nights + new.nights,
                old.trials + new.trials,
                old.total + new.total,
                old.squares + new.squares,
                max(old.last_night, new.last_night),
            )
