"""pass^k and pass@k: the chance that all of k trials of a case pass, and that at least one does."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from orchestrator.statistics.intervals import mean_interval

# Sums of floats stray in the last digits, and a rate of exactly 0.9 must not read as just under it.
_PLACES = 12


class Tally(NamedTuple):
    """The trials of one case."""

    graded: int
    passed: int


class Rate(NamedTuple):
    value: float
    low: float
    high: float
    cases: int
    """Those with at least k graded trials."""


def pass_hat_k(tallies: Mapping[Tally, int]) -> dict[int, Rate]:
    """The mean of C(c,k)/C(n,k) for each k, given how many cases have each tally."""
    return _rates(tallies, lambda tally: _all_among(tally.passed, tally.graded))


def pass_at_k(tallies: Mapping[Tally, int]) -> dict[int, Rate]:
    """The mean of 1 - C(n-c,k)/C(n,k) for each k, given how many cases have each tally."""
    return _rates(
        tallies, lambda tally: (1 - none for none in _all_among(tally.graded - tally.passed, tally.graded))
    )


def _all_among(chosen: int, trials: int) -> Iterator[float]:
    """C(chosen,k)/C(trials,k) for k from 1 to `trials`, each from the one before."""
    chance = 1.0
    for drawn in range(trials):
        chance = chance * max(chosen - drawn, 0) / (trials - drawn)
        yield chance


def _rates(tallies: Mapping[Tally, int], scores: Callable[[Tally], Iterator[float]]) -> dict[int, Rate]:
    most = max((tally.graded for tally in tallies), default=0)
    cases, totals, squares = [0] * most, [0.0] * most, [0.0] * most
    for tally, count in tallies.items():
        for index, score in enumerate(scores(tally)):
            cases[index] += count
            totals[index] += count * score
            squares[index] += count * score * score
    return {k: _rate(*sums) for k, sums in enumerate(zip(cases, totals, squares, strict=True), start=1)}


def _rate(cases: int, total: float, squares: float) -> Rate:
    low, high = mean_interval(cases, total, squares)
    return Rate(round(total / cases, _PLACES), round(low, _PLACES), round(high, _PLACES), cases)
