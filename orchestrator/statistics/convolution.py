"""The distribution of a sum of independent draws, worked out rather than sampled."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

SMALLEST_P = 1e-9
"""Below this the transform's own rounding would show."""

_MOST_POINTS = 2**16
# By Hoeffding's inequality, a sum strays this many root-sum-squares of its ranges once in 10^13.
_REACH = 4


class Draws(NamedTuple):
    """Some independent draws from one distribution over whole numbers."""

    values: Sequence[int]
    chances: Sequence[float]
    seen: Sequence[int]
    """How many of the draws gave each value."""


class Tails(NamedTuple):
    """The chances of a sum at most, and at least, the one seen."""

    lower: float
    upper: float

    @property
    def both(self) -> float:
        return min(1.0, 2 * min(self))


def tails(groups: Iterable[Draws]) -> Tails:
    """Values are rounded when their sum would have too many. The result is then exact for the rounded sum."""
    varying = [group for group in groups if min(group.values) < max(group.values)]
    if not varying:
        return Tails(1.0, 1.0)
    unit = float(math.gcd(*(value for group in varying for value in group.values)))
    ranges = math.sqrt(sum(sum(g.seen) * (max(g.values) - min(g.values)) ** 2 for g in varying))
    unit *= math.ceil(2 * _REACH * ranges / unit / _MOST_POINTS)
    size = 2 ** math.ceil(math.log2(2 * _REACH * ranges / unit + 2))
    spectrum = np.ones(size // 2 + 1, dtype=complex)
    seen, mean = 0, 0.0
    for group in varying:
        values, count = np.rint(np.array(group.values) / unit).astype(int), sum(group.seen)
        spectrum *= np.fft.rfft(np.bincount(values % size, group.chances, size)) ** count
        seen += int(values @ group.seen)
        mean += count * float(values @ group.chances)
    first = round(mean) - size // 2
    chances = np.roll(np.fft.irfft(spectrum, size), -first)
    at = min(max(seen - first, 0), size - 1)
    return Tails(_tidy(chances[: at + 1].sum()), _tidy(chances[at:].sum()))


def _tidy(chance: float) -> float:
    """The last digits differ between processors, and a p-value must not."""
    return min(1.0, max(SMALLEST_P, round(float(chance), 10)))
