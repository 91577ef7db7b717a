import numpy as np
import pytest

from orchestrator.statistics.agreement import Verdicts, agreement, false_fail_rate, false_pass_rate, kappa

CELLS = ((True, True), (True, False), (False, True), (False, False))


def table(*counts):
    """Both passed, false passes, false fails and both failed, each on a case of its own."""
    pairs = [cell for cell, count in zip(CELLS, counts, strict=True) for _ in range(count)]
    return [Verdicts(case, *pair) for case, pair in enumerate(pairs)]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [((20, 5, 10, 15), 0.4), ((45, 15, 25, 15), 3 / 23), ((25, 35, 5, 35), 7 / 27), ((0, 5, 5, 0), -1)],
)
def test_kappa_is_the_agreement_beyond_chance(counts, expected):
    assert kappa(table(*counts)).value == pytest.approx(expected)


def test_a_large_sample_has_the_interval_of_fleiss_cohen_and_everitt():
    # By their formula this table's standard error is 0.1270 at 50 verdicts, and so 0.0127 at 5,000.
    found = kappa(table(2000, 500, 1000, 1500))
    assert (found.low, found.high) == pytest.approx((0.4 - 1.96 * 0.0127, 0.4 + 1.96 * 0.0127), abs=0.001)


def test_shares_have_newcombes_published_intervals():
    verdicts = table(133, 81, 15, 182)
    assert false_pass_rate(verdicts) == pytest.approx((81 / 263, 0.2535, 0.3682), abs=1e-4)
    assert false_fail_rate(verdicts) == pytest.approx((15 / 148, 0.0598, 0.1644), abs=1e-4)
    assert agreement(table(0, 10, 10, 0)) == pytest.approx((0, 0, 0.2005), abs=1e-4)


def test_a_judge_that_passes_everything_agrees_often_and_has_no_kappa_to_show():
    verdicts = table(90, 10, 0, 0)
    assert (agreement(verdicts).value, kappa(verdicts).value, false_pass_rate(verdicts).value) == (0.9, 0, 1)


def test_what_was_never_seen_is_unknown_and_not_perfect():
    verdicts = table(20, 0, 0, 0)
    assert (kappa(verdicts), false_pass_rate(verdicts), agreement([]), kappa([])) == (None,) * 4
    perfect = kappa(table(5, 0, 0, 5))
    assert (perfect.value, perfect.high) == (1, 1)
    assert perfect.low < 0.6


def test_labelling_the_same_cases_again_narrows_no_interval():
    once = table(8, 2, 1, 5)
    for figure in (agreement, kappa, false_pass_rate, false_fail_rate):
        assert figure(once * 4) == pytest.approx(figure(once))


@pytest.mark.parametrize("chances", [(0.6, 0.08, 0.07, 0.25), (0.85, 0.04, 0.03, 0.08)])
def test_kappas_interval_covers_the_truth_with_twenty_labels(chances):
    truth = kappa(table(*(round(100 * chance) for chance in chances))).value
    found = [kappa(table(*counts)) for counts in np.random.default_rng(1).multinomial(20, chances, 200)]
    assert np.mean([one.low <= truth <= one.high for one in found if one]) >= 0.92
