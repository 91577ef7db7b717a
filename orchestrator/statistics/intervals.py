"""A 95% interval for the mean, over cases, of a score between 0 and 1."""

import math
from statistics import NormalDist

CONFIDENCE = 0.95
_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


def mean_interval(cases: int, total: float, squares: float) -> tuple[float, float]:
    """Wilson's interval on the effective sample size, from the scores' sum and sum of squares.

    The continuity correction is what keeps the coverage up near 0 and 1: without it, twenty
    cases with a true rate of 99.5% are covered nine times in ten.
    """
    mean = total / cases
    size = _effective_size(cases, total, squares)
    return _lower_bound(mean, size), 1 - _lower_bound(1 - mean, size)


def rarest_seen(draws: int) -> float:
    """The smallest rate at which an event shows up at least once in `draws`, 19 times in 20."""
    return -math.expm1(math.log(1 - CONFIDENCE) / draws)


def _effective_size(cases: int, total: float, squares: float) -> float:
    """How many independent pass-or-fail results would give the mean this variance.

    A small sample often lacks the rare case that always fails, and then looks more uniform than its
    population. So the variance is taken as if one case more had scored 0 and one more had scored 1.
    Scores that are all 0 or 1 get exactly `cases`.
    """
    mean = (total + 1) / (cases + 2)
    variance = (squares + 1) / (cases + 2) - mean**2
    return cases * mean * (1 - mean) / variance


def _lower_bound(mean: float, size: float) -> float:
    rate = mean - 0.5 / size
    if rate <= 0:
        return 0.0
    pull = _Z**2 / size
    margin = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return max(0.0, (rate + pull / 2 - margin) / (1 + pull))
