"""The difference in pass^k between two jobs, paired by case. docs/comparing.md explains the method."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

from orchestrator.statistics.convolution import Draws, Tails, tails
from orchestrator.statistics.intervals import CONFIDENCE
from orchestrator.statistics.passes import Tally
from orchestrator.statistics.shuffling import Pair, shuffle_test

ALPHA = 0.05
POWER = 0.8
FEWEST_CASES = 6
"""With fewer, even a change in every case has a p-value above `ALPHA`."""

_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
_Z_SQUARED_FOR_POWER = (_Z + NormalDist().inv_cdf(POWER)) ** 2
# Divisible by every number up to 12, so that the usual differences are whole and their ties are kept.
_SCALE = 27_720
_PLACES = 12

Pairs = Mapping[Pair, int]
"""How many cases have each pair of tallies."""


class Difference(NamedTuple):
    baseline: float
    candidate: float
    value: float
    """The candidate's less the baseline's."""
    low: float
    high: float
    p_value: float
    p_drop: float
    """One-sided."""
    p_rise: float
    cases: int
    """Those with at least k graded trials in both jobs."""


class Needed(NamedTuple):
    """Either of these finds a difference in pass^1 four times in five."""

    cases: int
    """At the present number of trials."""
    trials: int | None
    """For each of the present cases. None when the cases disagree too much for any number to do."""


def difference(pairs: Pairs, k: int = 1) -> Difference | None:
    """None when no case has k graded trials in both jobs."""
    pairs = _with_trials(pairs, k)
    if not (cases := sum(pairs.values())):
        return None
    baseline = sum(count * pass_hat(pair.baseline, k) for pair, count in pairs.items()) / cases
    candidate = sum(count * pass_hat(pair.candidate, k) for pair, count in pairs.items()) / cases
    mean, found = candidate - baseline, _test(pairs, k)
    # As if half a case more had gone each way: cases that all agree do not make the difference certain.
    squares = sum(count * (_change(pair, k) - mean) ** 2 for pair, count in pairs.items()) + 1 + mean**2
    margin = _student(cases) * math.sqrt(squares) / cases
    low, high = max(-1.0, mean - margin), min(1.0, mean + margin)
    # Where the two disagree about zero, the exact test overrules the approximate interval.
    if found.both > ALPHA:
        low, high = min(low, 0.0), max(high, 0.0)
    elif mean > 0:
        low = max(low, 0.0)
    else:
        high = min(high, 0.0)
    figures = (round(figure, _PLACES) + 0.0 for figure in (baseline, candidate, mean, low, high))
    return Difference._make((*figures, found.both, found.lower, found.upper, cases))


def detectable(pairs: Pairs) -> float | None:
    """The smallest difference in pass^1 that jobs like these show four times in five, if any would."""
    noise = _Noise.of(pairs)
    if noise is None or noise.cases < FEWEST_CASES:
        return None
    # The root of d² = z² (variance + d / trials) / cases: a difference brings some variance of its own.
    pull = _Z_SQUARED_FOR_POWER / noise.cases
    half = pull / noise.trials / 2
    return min(1.0, half + math.sqrt(half**2 + pull * noise.total))


def needed(pairs: Pairs, target: float) -> Needed | None:
    """What it would take to find a difference of `target` in pass^1."""
    if (noise := _Noise.of(pairs)) is None:
        return None
    allowed = target**2 / _Z_SQUARED_FOR_POWER
    cases = max(FEWEST_CASES, math.ceil((noise.total + target / noise.trials) / allowed))
    # More trials tell nothing new of cases that always do the same.
    if noise.cases < FEWEST_CASES or noise.within == 0:
        return Needed(cases, None)
    room = noise.cases * allowed - max(0.0, noise.total - noise.within / noise.trials)
    return Needed(cases, math.ceil((noise.within + target) / room) if room > 0 else None)


@lru_cache(maxsize=65_536)
def pass_hat(tally: Tally, k: int) -> float:
    """One case's pass^k. It needs at least k graded trials."""
    return math.comb(tally.passed, k) / math.comb(tally.graded, k)


def _test(pairs: Pairs, k: int) -> Tails:
    """Flip the sign of each case's difference, in every way."""

    def score(pair: Pair) -> int:
        return round(_SCALE * _change(pair, k))

    changes: Counter[int] = Counter()
    for pair, count in pairs.items():
        changes[score(pair)] += count
    flipped = tails(
        Draws((-size, size), (0.5, 0.5), (changes[-size], changes[size]))
        for size in sorted({abs(change) for change in changes})
    )
    if all(pair.baseline.graded == pair.candidate.graded for pair in pairs):
        return flipped
    # With unequal trials a difference is skewed even between equal jobs, and flipping alone finds that skew.
    shuffled = shuffle_test(pairs, score)
    return Tails(max(flipped.lower, shuffled.lower), max(flipped.upper, shuffled.upper))


def _change(pair: Pair, k: int) -> float:
    return pass_hat(pair.candidate, k) - pass_hat(pair.baseline, k)


def _with_trials(pairs: Pairs, k: int) -> Pairs:
    return {
        pair: n for pair, n in pairs.items() if n and min(pair.baseline.graded, pair.candidate.graded) >= k
    }


def _student(freedom: int) -> float:
    """Student's quantile, by the first terms of Fisher's expansion."""
    return _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)


class _Noise(NamedTuple):
    cases: int
    trials: float
    total: float
    """The variance of a case's difference."""
    within: float
    """What a case's own trials would add to that, at one trial in each job."""

    @classmethod
    def of(cls, pairs: Pairs) -> "_Noise | None":
        pairs = _with_trials(pairs, 1)
        if not (cases := sum(pairs.values())):
            return None
        mean = sum(count * _change(pair, 1) for pair, count in pairs.items()) / cases
        squares = sum(count * (_change(pair, 1) - mean) ** 2 for pair, count in pairs.items())
        sides = [(tally, count) for pair, count in pairs.items() for tally in pair]
        within = sum(
            n * t.passed * (1 - t.passed / t.graded) / (t.graded - 1) for t, n in sides if t.graded > 1
        )
        trials = 2 * cases / sum(n / t.graded for t, n in sides)
        return cls(cases, trials, squares / max(cases - 1, 1), within / cases)
