"""Exact tests that deal each case's trials out again between two jobs.

Their null hypothesis is that a case's trials are alike in both jobs. They hold for any numbers of trials.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

from orchestrator.statistics.convolution import Draws, Tails, tails
from orchestrator.statistics.passes import Tally


class Pair(NamedTuple):
    """One case in two jobs. `passed` may count any event, such as an invention."""

    baseline: Tally
    candidate: Tally


class Margins(NamedTuple):
    """What dealing the trials out again leaves as it was."""

    baseline_trials: int
    candidate_trials: int
    events: int

    @classmethod
    def of(cls, pair: Pair) -> "Margins":
        return cls(pair.baseline.graded, pair.candidate.graded, pair.baseline.passed + pair.candidate.passed)

    def dealt(self, to_candidate: int) -> Pair:
        return Pair(
            Tally(self.baseline_trials, self.events - to_candidate),
            Tally(self.candidate_trials, to_candidate),
        )


@lru_cache(maxsize=1024)
def deals(margins: Margins) -> Mapping[int, float]:
    """The chance of each number of events falling to the candidate: the hypergeometric distribution."""
    baseline, candidate, events = margins
    ways = math.comb(baseline + candidate, events)
    return {
        count: math.comb(candidate, count) * math.comb(baseline, events - count) / ways
        for count in range(max(0, events - baseline), min(candidate, events) + 1)
    }


def shuffle_test(pairs: Mapping[Pair, int], score: Callable[[Pair], int]) -> Tails:
    """Of the sum of `score` over cases, given how many cases have each pair of tallies."""
    seen: defaultdict[Margins, Counter[int]] = defaultdict(Counter)
    for pair, cases in pairs.items():
        seen[Margins.of(pair)][pair.candidate.passed] += cases
    return tails(
        Draws(
            [score(margins.dealt(count)) for count in deals(margins)],
            list(deals(margins).values()),
            [counts[count] for count in deals(margins)],
        )
        for margins, counts in seen.items()
    )
