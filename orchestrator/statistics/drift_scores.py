"""How much worse a night is than its history, case by case, in standard deviations."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from statistics import NormalDist, fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_SCORE = 8.0
_TAIL = NormalDist().cdf(-MAX_SCORE)
# Above this the sum is as good as normal, and working it out exactly would be slow.
_EXACT_UP_TO_VARIANCE = 200
# In a very large job every wobble is significant. A standard deviation is taken as at least this.
_LEAST_RATE_SPREAD = 0.004
_PRIOR_NIGHTS = 4


class Count(NamedTuple):
    """One case on one night. More is worse: failures, inventions, dollars or seconds."""

    trials: int
    total: float


class Past(NamedTuple):
    """One case over several nights."""

    nights: int
    trials: int
    total: float
    squares: float
    """The sum, over the nights, of total squared over trials."""
    last_night: int


Pairs = Sequence[tuple[Past, Count]]


def means(pairs: Pairs) -> tuple[float, float]:
    """Per trial, before and now. Each case weighs the same in both, so a change of mix moves neither."""
    return (
        fmean([past.total / past.trials for past, _ in pairs]),
        fmean([now.total / now.trials for _, now in pairs]),
    )


def rate_score(pairs: Pairs, clumping: float = 1) -> float:
    """Fisher's exact test with each case as a stratum: were tonight's trials drawn from the case's own?"""
    seen = mean = variance = 0.0
    strata = []
    for past, now in pairs:
        trials, bad = past.trials + now.trials, past.total + now.total
        if 0 < bad < trials:
            share = bad / trials
            seen += now.total
            mean += now.trials * share
            variance += now.trials * share * (1 - share) * past.trials / (trials - 1)
            strata.append((trials, int(bad), now.trials))
    if not strata:
        return 0.0
    if variance > _EXACT_UP_TO_VARIANCE:
        score = (seen - mean) / math.sqrt(variance)
    else:
        score = _exact_score(strata, int(seen))
    before, after = means(pairs)
    limit = min(abs(after - before) / _LEAST_RATE_SPREAD, MAX_SCORE)
    return max(-limit, min(score / math.sqrt(clumping), limit))


def clumping(history: Mapping[str, Past]) -> float:
    """How many times more a case varies between nights than independent trials would, if it clearly does.

    At temperature 0, or behind a cache, a night's trials of a case tend to fail together.
    """
    pearson = freedom = 0.0
    for nights, trials, total, squares, _ in history.values():
        if nights > 1 and 0 < total < trials:
            share = total / trials
            pearson += (squares - total * share) / (share * (1 - share)) * (trials - 1) / trials
            freedom += nights - 1
    if not freedom or pearson / freedom < 1 + 3 * math.sqrt(2 / freedom):
        return 1.0
    return pearson / freedom


def amount_score(level: float, earlier: Sequence[float], history: int, usual_spread: float) -> float:
    """Student's t on the logarithm of a night's ratio to its history, as a normal score.

    A slow provider slows every case at once, so the noise is measured between nights. Differences of
    neighbours measure it without counting a trend, and `usual_spread` stands in until there are enough.
    """
    halves = [(b - a) ** 2 / 2 for a, b in pairwise(earlier)]
    variance = (sum(halves) + _PRIOR_NIGHTS * usual_spread**2) / (len(halves) + _PRIOR_NIGHTS)
    freedom = _PRIOR_NIGHTS + 2 * len(halves) / 3
    t_squared = level**2 / (variance * (1 + 1 / history))
    # Wallace's approximation.
    score = math.sqrt((freedom - 0.5) * math.log1p(t_squared / freedom))
    return math.copysign(min(score, MAX_SCORE), level)


def log_chance_of_streak(trials: int, failures: int, streak: int) -> float:
    """That the last `streak` trials all fail, if they are like the `trials` before them."""
    return _log_choose(failures + streak, streak) - _log_choose(trials + streak, streak)


def _exact_score(strata: Sequence[tuple[int, int, int]], seen: int) -> float:
    chances = np.ones(1)
    for stratum in strata:
        fewest, its_chances = _hypergeometric(*stratum)
        chances = np.convolve(chances, its_chances)
        seen -= fewest
    mid_p = float(chances[seen + 1 :].sum() + chances[seen] / 2)
    return -NormalDist().inv_cdf(min(max(mid_p, _TAIL), 1 - _TAIL))


@lru_cache(maxsize=20_000)
def _hypergeometric(trials: int, bad: int, drawn: int) -> tuple[int, NDArray[np.float64]]:
    """The fewest bad ones that a draw can hold, and the chance of each number from there."""
    fewest = max(0, drawn - (trials - bad))
    ways = [
        _log_choose(bad, count) + _log_choose(trials - bad, drawn - count)
        for count in range(fewest, min(bad, drawn) + 1)
    ]
    return fewest, np.exp(np.array(ways) - _log_choose(trials, drawn))


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
