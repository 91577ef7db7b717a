import itertools
import math
from collections import Counter

import numpy as np
import pytest

from orchestrator.statistics.convolution import SMALLEST_P
from orchestrator.statistics.corrections import holm
from orchestrator.statistics.paired import detectable, difference, needed
from orchestrator.statistics.passes import Tally
from orchestrator.statistics.shuffling import Pair, shuffle_test


def pairs(baseline, candidate, trials, candidate_trials=None):
    return Counter(
        Pair(Tally(trials, int(before)), Tally(candidate_trials or trials, int(after)))
        for before, after in zip(baseline, candidate, strict=True)
    )


@pytest.mark.parametrize("k", [1, 2, 5])
def test_the_p_value_is_the_share_of_all_sign_flips_that_go_as_far(k):
    baseline, candidate = [5, 4, 5, 0, 3, 5, 2, 5, 1, 5], [2, 4, 1, 1, 0, 4, 3, 0, 0, 3]
    changes = [math.comb(b, k) - math.comb(a, k) for a, b in zip(baseline, candidate, strict=True)]
    sums = [np.dot(signs, changes) for signs in itertools.product((-1, 1), repeat=10)]
    found = difference(pairs(baseline, candidate, 5), k)
    assert found.value == pytest.approx(sum(changes) / 10 / math.comb(5, k))
    assert found.p_drop == pytest.approx(np.mean([total <= sum(changes) for total in sums]))
    assert found.p_value == pytest.approx(np.mean([abs(total) >= abs(sum(changes)) for total in sums]))


def test_thousands_of_cases_still_get_the_exact_binomial_tail():
    found = difference(pairs([1] * 2600 + [0] * 2400, [0] * 2600 + [1] * 2400, 1))
    assert found.p_drop == pytest.approx(sum(math.comb(5000, n) for n in range(2401)) / 2**5000)
    assert difference(pairs([1] * 5000, [0] * 5000, 1)).p_value == 2 * SMALLEST_P


def test_one_case_is_one_piece_of_evidence_however_many_trials_it_has():
    assert difference(pairs([100] * 20, [0] + [100] * 19, 100)).p_value == 1


def test_identical_jobs_still_have_an_interval_and_a_difference_that_they_could_have_missed():
    same = pairs([5] * 20, [5] * 20, 5)
    found = difference(same)
    assert (found.value, found.p_value) == (0, 1)
    assert found.low < -0.05 < 0.05 < found.high
    assert 0.05 < detectable(same) < 0.2
    assert detectable(pairs([5] * 5, [0] * 5, 5)) is None


def test_cases_without_k_graded_trials_in_both_jobs_are_left_out():
    counted = Counter([Pair(Tally(4, 3), Tally(4, 4)), Pair(Tally(4, 4), Tally(1, 0))])
    assert difference(counted, 2)[:3] == (0.5, 1, 0.5)
    assert difference(counted, 5) is None


def test_shuffling_one_case_is_fishers_exact_test():
    found = shuffle_test(pairs([0], [4], 4), lambda pair: pair.candidate.passed)
    assert found.upper == pytest.approx(1 / 70)


@pytest.mark.parametrize("k", [1, 2])
def test_unequal_trials_do_not_make_equal_jobs_differ(k):
    random = np.random.default_rng(1)
    runs = [pairs(random.binomial(20, 0.97, 20), random.binomial(2, 0.97, 20), 20, 2) for _ in range(200)]
    assert np.mean([difference(run, k).p_value <= 0.05 for run in runs]) <= 0.05


@pytest.mark.parametrize(
    ("cases", "trials", "factor"), [(20, 5, 1), (20, 5, 0.6), (50, 4, 0.9), (30, 1, 0.7)]
)
def test_the_interval_covers_the_true_difference_and_agrees_with_the_test(cases, trials, factor):
    random, covered = np.random.default_rng(2), []
    for _ in range(400):
        rates = random.beta(0.64, 0.86, cases)
        found = difference(
            pairs(random.binomial(trials, rates), random.binomial(trials, rates * factor), trials)
        )
        covered.append(found.low <= (factor - 1) * 0.64 / 1.5 <= found.high)
        assert found.low <= found.value <= found.high
        assert found.low * found.high >= 0 if found.p_value <= 0.05 else found.low <= 0 <= found.high
    assert np.mean(covered) >= 0.94


def test_the_cases_said_to_be_needed_find_the_difference_about_four_times_in_five():
    random = np.random.default_rng(3)

    def run(cases, trials):
        rates = random.beta(0.64, 0.86, cases)
        return pairs(
            random.binomial(trials, rates), random.binomial(trials, rates * (1 - 0.08 / 0.4267)), trials
        )

    advice = [needed(run(50, 4), 0.08) for _ in range(21)]
    cases = int(np.median([each.cases for each in advice]))
    trials = int(np.median([each.trials or 1000 for each in advice]))
    for size in ((cases, 4), (50, trials)):
        assert 0.72 < np.mean([difference(run(*size)).p_value <= 0.05 for _ in range(200)]) < 0.93


def test_holm_adjusts_in_the_order_given():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
