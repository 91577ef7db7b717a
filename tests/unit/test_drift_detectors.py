import math
from itertools import combinations
from statistics import NormalDist

import numpy as np
import pytest

from benchmarks import drift as simulation
from orchestrator.drift.changes import silent_changes
from orchestrator.drift.records import Served
from orchestrator.drift.watch import Watch
from orchestrator.statistics.drift import JOB, Detectors
from orchestrator.statistics.drift_scores import Count, Past, rate_score


class Nights:
    """The detectors' state goes through JSON between nights, as it does in the service."""

    def __init__(self, kind="drift", trials=4, **options):
        self.kind, self.trials, self.options = kind, trials, options
        self.watch = Watch(detectors={kind: Detectors()})

    @property
    def detectors(self):
        return self.watch.detectors[self.kind]

    def run(self, totals, nights=1, **steps):
        """Whether it was firing after each night."""
        samples = {name: self.sample(each) for name, each in {JOB: totals, **steps}.items()}
        firing = []
        for _ in range(nights):
            self.watch.night += 1
            self.detectors.observe(self.kind, self.watch.night, samples, **self.options)
            self.watch = Watch.load(self.watch.dump())
            firing.append(self.detectors.firing)
        return firing

    def sample(self, totals):
        named = totals.items() if isinstance(totals, dict) else enumerate(totals)
        return {str(case): Count(self.trials, total) for case, total in named}


MIXED = [0] * 10 + [1] * 10 + [2] * 10 + [4] * 10


def worse(by):
    return [*MIXED[:10], *(failures + (n < by) for n, failures in enumerate(MIXED[10:30])), *MIXED[30:]]


def test_the_score_is_the_mid_p_of_every_way_to_deal_each_cases_trials():
    pairs = [(Past(2, 4, 1, 0, 0), Count(2, 2)), (Past(2, 5, 2, 0, 0), Count(3, 2))]
    first = [sum(drawn) for drawn in combinations([1] * 3 + [0] * 3, 2)]
    second = [sum(drawn) for drawn in combinations([1] * 4 + [0] * 4, 3)]
    sums = [a + b for a in first for b in second]
    mid_p = (sum(total > 4 for total in sums) + sums.count(4) / 2) / len(sums)
    assert rate_score(pairs) == pytest.approx(-NormalDist().inv_cdf(mid_p))


def test_a_collapse_is_caught_with_one_night_of_history_and_never_becomes_normal():
    nights = Nights()
    assert nights.run([0] * 10) == [False]
    assert all(nights.run([2] * 10, 100))
    assert nights.run([0] * 10) == [False]


def test_hard_cases_and_edits_to_the_test_set_are_not_drift():
    nights = Nights()
    easy = {f"easy{n}": 0 for n in range(20)}
    hard = {f"hard{n}": 4 for n in range(20)}
    assert not any(nights.run(easy, 14) + nights.run(easy | hard, 3) + nights.run(hard, 3) + nights.run(easy))


def test_a_small_lasting_drop_is_one_slow_alarm_that_one_good_night_does_not_end():
    nights = Nights()
    nights.run(MIXED, 14)
    firing = nights.run(worse(8), 10)
    assert firing == sorted(firing)
    assert (firing[0], firing[6]) == (False, True)
    assert (nights.detectors.tracks[JOB].alarm.detector, nights.detectors.since) == ("slow", 15)
    assert nights.run(MIXED, 5)[::4] == [True, False]


def test_one_case_that_goes_from_always_to_never_is_caught_among_many_noisy_ones():
    nights = Nights()
    nights.run([0] + [2] * 200, 14)
    assert nights.run([4] + [2] * 200) == [True]
    assert (nights.detectors.broken, nights.detectors.alarms) == (["0"], {})
    assert nights.run([0] + [2] * 200) == [False]


def test_an_outage_of_a_broken_case_is_not_its_recovery_and_an_absent_step_keeps_its_history():
    detectors, others = Detectors(), {f"c{n}": Count(4, 2) for n in range(200)}
    for night in range(1, 16):
        detectors.observe("drift", night, {JOB: others | {"a": Count(4, 4 * (night == 15))}, "late": others})
    history = detectors.tracks["late"].history
    detectors.observe("drift", 16, {JOB: others}, ran={"a", *others})
    assert (detectors.broken, detectors.tracks["late"].history) == (["a"], history)
    detectors.observe("drift", 17, {JOB: others}, ran=others)
    assert detectors.broken == []


def test_a_step_is_watched_even_where_its_trials_fail_anyway():
    nights = Nights()
    nights.run([4] * 10, 5, first=[4] * 10, second=[0] * 10)
    assert nights.run([4] * 10, first=[4] * 10, second=[2] * 10) == [True]
    assert list(nights.detectors.alarms) == ["second"]


@pytest.mark.parametrize(("good_nights", "alarm"), [(1, False), (2, False), (7, True)])
def test_an_improvement_becomes_the_baseline_only_once_it_has_lasted(good_nights, alarm):
    nights = Nights()
    nights.run([2] * 40, 14)
    nights.run([0] * 40, good_nights)
    assert any(nights.run([2] * 40, 20)) is alarm


@pytest.mark.parametrize(("again", "alarm"), [(MIXED, False), (worse(16), True)])
def test_a_patient_detector_lets_the_next_night_decide_a_borderline(again, alarm):
    nights = Nights(patient=True)
    nights.run(MIXED, 14)
    assert nights.run(worse(16)) == [False]
    assert nights.detectors.doubted
    assert nights.run(again) == [alarm]
    assert not nights.detectors.doubted


@pytest.mark.parametrize(
    ("kind", "before", "after", "alarm"),
    [
        ("cost", 0.01, 0.02, True),
        ("cost", 0.01, 0.0105, False),
        ("cost", 0.01, 0.001, False),
        ("cost", 0, 0.01, True),
        ("latency", 8, 24, True),
        ("latency", 0.04, 0.2, False),
        ("inventions", 0, 1, True),
    ],
)
def test_a_rise_must_be_large_enough_to_matter(kind, before, after, alarm):
    nights = Nights(kind)
    nights.run([before] * 10, 7)
    assert nights.run([after] * 10, 10) == [alarm] * 10
    if alarm:
        assert nights.run([before] * 10, 2)[-1] is False


def test_a_cost_that_creeps_up_is_caught():
    nights = Nights("cost")
    assert any(nights.run([math.exp(night / 300)] * 3)[0] for night in range(150))


def test_a_night_that_could_not_be_measured_changes_nothing():
    nights = Nights("cost")
    nights.run([1] * 5, 7)
    assert nights.run([]) + nights.run([3] * 5) + nights.run([]) == [False, True, True]


def test_a_short_simulation_is_near_the_figures_of_the_long_one():
    random = np.random.default_rng(1)
    assert simulation.false_alarms(simulation.EASY, 8, random) <= 1.5
    assert simulation.caught(simulation.HARD, lambda each: each.lower(15), 1, 50, random) >= 0.9
    assert simulation.caught(simulation.HARD, lambda each: each.lower(5), 7, 50, random) >= 0.65


@pytest.mark.parametrize(
    ("nights", "changed"),
    [
        ([("m", "a", "1"), ("m", "a", "2")], ["fingerprint"]),
        ([("m", "a", "1"), ("m", "b", "2")], ["served_model"]),
        ([("m", "a", "1"), ("m", "b", "2"), ("m", "a", "1")], ["served_model"]),
        ([("m", "a", "1"), ("other", "b", "2")], []),
        ([("m", "a", "12"), ("m", "a", "2"), ("m", "a", "13")], []),
        ([("m", "a", "123456"), ("m", "a", "789")], []),
        ([("m", "a", "1"), ("m", "", "")], []),
    ],
)
def test_only_another_model_behind_the_same_name_is_a_silent_change(nights, changed):
    *earlier, now = (
        {"step": Served(asked_for=name, models=list(models), fingerprints=list(prints))}
        for name, models, prints in nights
    )
    assert [change.what for change in silent_changes(earlier[::-1], now)] == changed
