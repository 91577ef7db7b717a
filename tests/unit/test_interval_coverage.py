"""A seeded simulation of how often the 95% intervals hold the true value. With `-s` it prints the figures."""

import random
from collections import Counter
from functools import cache
from itertools import product
from math import comb, prod

import pytest

from orchestrator.statistics.passes import Tally, pass_at_k, pass_hat_k

JOBS = 1000
CASES = (20, 50)
TRIALS = (1, 4, 5)


# A population is given by its moments: the chance that a random case passes `i` given trials and fails `j`.
def beta(a, b):
    def rising(start, length):
        return prod(start + step for step in range(length))

    return lambda i, j: rising(a, i) * rising(b, j) / rising(a + b, i + j)


def mixture(shares):
    return lambda i, j: sum(share * rate**i * (1 - rate) ** j for rate, share in shares.items())


POPULATIONS = {
    "Beta(0.64, 0.86)": beta(0.64, 0.86),
    "Beta(4.5, 0.5)": beta(4.5, 0.5),
    **{f"Beta, mean {mean}": beta(5 * mean, 5 * (1 - mean)) for mean in (0.95, 0.98, 0.995, 0.02)},
    **{f"{share:.1%} never pass": mixture({0: share, 1: 1 - share}) for share in (0.05, 0.02, 0.005, 0.98)},
    "5% never pass, the rest 97%": mixture({0: 0.05, 0.97: 0.95}),
    "10% never pass, the rest 90%": mixture({0: 0.1, 0.9: 0.9}),
    **{f"all {rate}": mixture({rate: 1}) for rate in (0.01, 0.5, 0.8, 0.95, 0.99)},
}


@cache
def estimates(trials, counts):
    tallies = {Tally(trials, passed): cases for passed, cases in counts}
    return [*pass_hat_k(tallies).values(), *pass_at_k(tallies).values()]


def coverages(moment, cases, trials, generator):
    """The share of simulated jobs whose interval holds the truth, for pass^k and pass@k at every k."""
    ks = range(1, trials + 1)
    truths = [moment(k, 0) for k in ks] + [1 - moment(0, k) for k in ks]
    weights = [comb(trials, passed) * moment(passed, trials - passed) for passed in range(trials + 1)]
    held = [0] * len(truths)
    for _ in range(JOBS):
        counts = Counter(generator.choices(range(trials + 1), weights, k=cases))
        for index, rate in enumerate(estimates(trials, frozenset(counts.items()))):
            held[index] += rate.low <= truths[index] <= rate.high
    return [count / JOBS for count in held]


@pytest.mark.parametrize("population", POPULATIONS)
def test_intervals_hold_the_true_rate_at_least_93_times_in_100(population):
    generator = random.Random(population)
    shares = [
        share
        for cases, trials in product(CASES, TRIALS)
        for share in coverages(POPULATIONS[population], cases, trials, generator)
    ]
    print(f"\n{population:30} lowest {min(shares):.1%}  mean {sum(shares) / len(shares):.1%}", end=" ")
    assert min(shares) >= 0.93
