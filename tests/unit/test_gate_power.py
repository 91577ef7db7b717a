"""Seeded simulations of the promises that comparisons and gates make."""

import itertools
import math

import pytest

from benchmarks.gate_power import (
    World,
    any_of_four_called_different,
    called_different,
    gate_fails,
    gate_fails_with_rerun,
    rate,
)
from orchestrator.comparing.pairing import Matched
from orchestrator.gates.regressions import regressions
from orchestrator.gates.spec import GatePlan, GateSpec
from orchestrator.results.cases import CaseResult, Fault, Outcome
from orchestrator.statistics.passes import Tally

GATE = GatePlan(rules=GateSpec(baseline="main"), baseline=None, grades_fields=True)
SIZES = pytest.mark.parametrize("size", [(20, 5), (50, 4)])


def case(name, *trials):
    """Each trial is the letters of the fields that it invents, or None for an error."""
    outcomes = tuple(
        None
        if one is None
        else Outcome(not one, marked=True, faults=tuple(Fault(None, f, "invented") for f in one))
        for one in trials
    )
    return CaseResult(
        name, "", (), False, Tally(len(trials) - trials.count(None), trials.count("")), outcomes
    )


def failed(matched):
    return [rule.rule for rule in regressions(GATE, matched).rules if rule.status == "failed"]


@SIZES
def test_equal_jobs_are_called_different_at_most_one_time_in_twenty(size):
    assert rate(called_different, World(*size), 2000) <= 0.05
    assert rate(any_of_four_called_different, World(*size), 500) <= 0.05


@SIZES
def test_all_the_baseline_rules_together_fail_an_unchanged_job_at_most_one_time_in_twenty(size):
    assert rate(gate_fails_with_rerun, World(*size, prone=0.1), 400) <= 0.05


def test_a_drop_of_fifteen_points_is_caught():
    assert rate(called_different, World(50, 4, drop=0.15), 400) >= 0.85
    assert rate(gate_fails, World(50, 4, drop=0.15), 400) >= 0.85


@pytest.mark.parametrize("fields", ["a", "abcde"])
def test_one_case_that_always_invents_stands_out_among_many_that_sometimes_do(fields):
    noise = [
        Matched(case(f"n{n}", "a", "", "b", ""), case(f"n{n}", "", "a", "a", "")) for n in range(0, 300, 2)
    ]
    noise += [
        Matched(case(f"n{n}", "", "a", "a", ""), case(f"n{n}", "a", "", "b", "")) for n in range(1, 300, 2)
    ]
    assert failed(noise) == []
    assert failed([*noise, Matched(case("x", *[""] * 4), case("x", *[fields] * 4))]) == ["inventions"]


def test_a_rise_spread_thinly_over_many_cases_is_caught_by_the_total():
    matched = [Matched(case(f"c{n}", "", "", "", ""), case(f"c{n}", "a", "", "", "")) for n in range(12)]
    assert "inventions" in failed(matched)
    assert not any(one.confirmed_by for one in regressions(GATE, matched).new_inventions)


def test_errors_in_the_baseline_are_no_evidence_of_a_new_invention():
    assert failed([Matched(case("x", "", None, None, None), case("x", *"aaaa"))]) == []


def test_over_every_way_that_the_same_trials_could_fall_at_most_one_in_twenty_fails():
    """Two cases with four inventions in eight trials, where single fields take the most that they may."""
    wrong = 0.0
    for counts in itertools.product(range(5), repeat=2):
        matched = [
            Matched(case(name, *"a" * (4 - n), *[""] * n), case(name, *"a" * n, *[""] * (4 - n)))
            for name, n in zip("xy", counts, strict=True)
        ]
        wrong += bool(failed(matched)) * math.prod(math.comb(4, n) ** 2 / 70 for n in counts)
    assert 1 / 70 < wrong <= 0.05
