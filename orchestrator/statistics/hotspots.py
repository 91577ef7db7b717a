"""Finding the few places, among many, where an event has become more common in one job than in another."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from orchestrator.statistics.shuffling import Margins, Pair, deals


class Threshold(NamedTuple):
    p_value: float
    """A place whose own p-value is at most this stands out."""
    spent: float
    """At most this often does any place stand out between equal jobs."""


def p_rise(place: Pair) -> float:
    """Fisher's exact test, one-sided."""
    return _upper_tails(Margins.of(place))[place.candidate.passed]


def threshold(places: Iterable[Pair], level: float) -> Threshold:
    """Bonferroni's bound, over only the p-values that each place could have had.

    With few trials, most places could not stand out however their events fell, and so cost nothing. That
    lets four events in four trials, against none, count among thousands of places. Only margins are read.
    """
    steps: defaultdict[float, float] = defaultdict(float)
    for margins, count in Counter(map(Margins.of, places)).items():
        before = 0.0
        for tail in sorted(_upper_tails(margins).values()):
            steps[tail] += count * (tail - before)
            before = tail
    found = Threshold(0.0, 0.0)
    for tail, step in sorted(steps.items()):
        if found.spent + step > level:
            break
        found = Threshold(tail, found.spent + step)
    return found


@lru_cache(maxsize=1024)
def _upper_tails(margins: Margins) -> dict[int, float]:
    tails, total = {}, 0.0
    for count, chance in reversed(list(deals(margins).items())):
        total += chance
        tails[count] = min(1.0, total)
    return tails
