from collections import Counter
from fractions import Fraction
from math import comb

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.statistics.intervals import rarest_seen
from orchestrator.statistics.passes import Tally, pass_at_k, pass_hat_k
from orchestrator.statistics.percentiles import percentile

tallies = st.integers(0, 12).flatmap(lambda n: st.builds(Tally, st.just(n), st.integers(0, n)))


def test_three_passes_in_four_give_a_half_for_two_trials_not_the_square():
    assert pass_hat_k({Tally(4, 3): 1})[2].value == 0.5


def test_the_published_airline_figures_are_reproduced():
    airline = {Tally(4, passed): cases for passed, cases in enumerate([14, 12, 10, 4, 10])}
    rates = pass_hat_k(airline)
    assert [round(rate.value, 3) for rate in rates.values()] == [0.42, 0.273, 0.22, 0.2]
    assert (round(rates[1].low, 2), round(rates[1].high, 2)) == (0.32, 0.53)
    assert pass_at_k(airline)[4].value == 0.72


@settings(derandomize=True, deadline=None)
@given(st.lists(tallies, max_size=30))
def test_rates_equal_their_definitions_and_lie_inside_their_intervals(cases):
    every, some = pass_hat_k(Counter(cases)), pass_at_k(Counter(cases))
    assert list(every) == list(some) == list(range(1, max((n for n, _ in cases), default=0) + 1))
    for k in every:
        kept = [(n, c) for n, c in cases if n >= k]
        exact_every = sum(Fraction(comb(c, k), comb(n, k)) for n, c in kept) / len(kept)
        exact_some = 1 - sum(Fraction(comb(n - c, k), comb(n, k)) for n, c in kept) / len(kept)
        for rate, exact in ((every[k], exact_every), (some[k], exact_some)):
            assert rate.value == pytest.approx(float(exact), abs=1e-11)
            assert rate.cases == len(kept)
            assert 0 <= rate.low <= rate.value <= rate.high <= 1
            assert rate.low < rate.high


def test_passing_every_trial_leaves_room_for_cases_that_were_not_drawn():
    few, many = (pass_hat_k({Tally(trials, trials): 20})[1] for trials in (1, 1000))
    assert few == many
    assert (few.value, round(few.low, 2), few.high) == (1, 0.8, 1)


def test_single_trials_get_the_textbook_corrected_wilson_interval():
    # Newcombe (1998), "Two-sided confidence intervals for the single proportion": 81 of 263, method 4.
    rate = pass_hat_k({Tally(1, 1): 81, Tally(1, 0): 182})[1]
    assert (round(rate.low, 4), round(rate.high, 4)) == (0.2535, 0.3682)


def test_more_trials_of_cases_that_vary_narrow_the_interval():
    once = pass_hat_k({Tally(1, 1): 10, Tally(1, 0): 10})[1]
    often = pass_hat_k({Tally(10, 4): 10, Tally(10, 6): 10})[1]
    assert once.low < often.low < 0.5 < often.high < once.high


def test_a_thousand_trials_a_case_lose_no_precision():
    assert pass_hat_k({Tally(1000, 999): 1})[500].value == 0.5
    assert pass_at_k({Tally(1000, 1): 1})[900].value == 0.9


@pytest.mark.parametrize("draws", [1, 20, 200, 1_000_000])
def test_the_rarest_failure_seen_is_missed_one_time_in_twenty(draws):
    assert (1 - rarest_seen(draws)) ** draws == pytest.approx(0.05)


def test_percentiles_interpolate_between_neighbours():
    assert [percentile([10, 20, 30, 40], share) for share in (0, 0.5, 0.95, 1)] == pytest.approx(
        [10, 25, 38.5, 40]
    )
    assert percentile([7], 0.95) == 7
