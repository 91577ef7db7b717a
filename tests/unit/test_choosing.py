"""Weighing candidates, and drawing them."""

import math
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from orchestrator.choosing.assessing import predict_cost, predict_figures
from orchestrator.choosing.chart import draw
from orchestrator.choosing.measuring import Measured, p95, rate
from orchestrator.choosing.spec import ComparisonSpec, Requirements
from orchestrator.choosing.weighing import Run, weigh
from orchestrator.choosing.wording import caveats, conclusion
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.providers.price_list import find_price
from orchestrator.statistics.passes import Tally
from trialyard.cli.job_file import SpecFile

ROOT = Path(__file__).resolve().parents[2]
SVG = "{http://www.w3.org/2000/svg}"
NINETY = Requirements(min_accuracy=0.9)


def share(count, cases):
    return rate(Tally(1, int(n < count)) for n in range(cases))


def measured(passes, a="1", b="1", cases=100, **figures):
    """`a` and `b` are what the two steps cost."""
    tallies = {str(n): Tally(1, int(n < passes)) for n in range(cases)}
    costs = {"a": a and Decimal(a), "b": b and Decimal(b)}
    return Measured(tallies, {"accuracy": share(passes, cases)} | figures, costs)


def weighed(baseline, requirements=NINETY, **by_step):
    usual = dict.fromkeys("ab", ModelSettings(model="p/base"))
    candidates = [
        Run(
            f"{step}-{name}",
            1,
            {step: ModelSettings(model=f"p/{name}")},
            found,
            None if found else "an outage",
        )
        for step, named in by_step.items()
        for name, found in named.items()
    ]
    return weigh(Run("baseline", 1, usual, baseline), candidates, requirements)


def names(combination):
    return [settings.name for settings in combination.models.values()]


def simulated(random, rates, trials):
    tallies = {str(n): Tally(trials, int(passed)) for n, passed in enumerate(random.binomial(trials, rates))}
    return Measured(tallies, {"accuracy": rate(tallies.values())}, {"a": Decimal(1), "b": Decimal(1)})


@pytest.mark.parametrize(("cases", "trials"), [(20, 5), (50, 4)])
def test_among_eight_equal_candidates_any_is_called_different_at_most_one_time_in_twenty(cases, trials):
    random, rounds, alarms = np.random.default_rng(cases), 400, 0
    for _ in range(rounds):
        rates = random.beta(0.64, 0.86, cases)
        equals = {step: {n: simulated(random, rates, trials) for n in "wxyz"} for step in "ab"}
        found = weighed(simulated(random, rates, trials), **equals)
        alarms += any(option.against_baseline.significant for t in found.steps for option in t.options[1:])
    assert alarms / rounds <= 0.05


def test_a_worse_candidate_is_called_worse_among_equal_ones():
    found = weighed(measured(95), a={"same": measured(95), "worse": measured(80)})
    same, worse = (option.against_baseline for option in found.steps[0].options[1:])
    assert (same.significant, worse.significant, worse.value) == (False, True, -0.15)
    assert worse.p_value == pytest.approx(2 * 2 * 0.5**15)


def test_two_savings_that_each_meet_the_requirement_may_not_meet_it_together():
    found = weighed(measured(100), a={"small": measured(93, a="0.5")}, b={"small": measured(93, b="0.1")})
    assert names(found.recommended) == ["base", "small"]
    assert found.recommended.predicted.standing == "probably_meets"
    assert names(found.safer) == ["base", "base"]
    assert names(found.cheaper) == ["small", "small"]
    assert found.cheaper.predicted.figures["accuracy"].value == 0.8649
    assert found.cheaper.predicted.cost_per_trial_usd == Decimal("0.6")


def test_two_upgrades_that_each_miss_the_requirement_may_meet_it_together():
    found = weighed(measured(50), a={"large": measured(70, a="3")}, b={"large": measured(70, b="3")})
    assert names(found.recommended) == ["large", "large"]


def test_a_step_that_skips_a_later_one_more_often_never_makes_it_cost_less_than_nothing():
    changes = [measured(100, a="1", b="2"), measured(100, a="1", b="1")]
    assert predict_cost(measured(100, a="1", b="10"), changes) == Decimal("1.2")


def test_faults_that_two_changes_both_mend_do_not_hide_those_that_a_third_brings():
    baseline, *changes = (measured(90, inventions=share(count, 100)) for count in (10, 0, 0, 18))
    assert predict_figures(baseline, changes)["inventions"].value == 0.08


@pytest.mark.parametrize(
    ("requirement", "good", "bad"),
    [
        ({"max_inventions": 0.02}, {"inventions": share(2, 100)}, {"inventions": share(3, 100)}),
        ({"max_quote_failures": 0}, {"quote_failures": share(0, 100)}, {"quote_failures": share(1, 100)}),
        ({"max_quote_failures": 0.5}, {"quote_failures": share(0, 100)}, {}),
        ({"max_p95_seconds": 2}, {"p95_seconds": p95([2] * 9, 9)}, {"p95_seconds": p95([1] * 8 + [9], 9)}),
    ],
)
def test_a_cheaper_candidate_is_passed_over_unless_it_is_seen_to_meet_every_requirement(
    requirement, good, bad
):
    candidates = {"good": measured(90, a="0.5", **good), "bad": measured(100, a="0.1", **bad)}
    found = weighed(measured(100, **good), Requirements(min_accuracy=0.9, **requirement), a=candidates)
    assert names(found.recommended) == ["good", "base"]


def test_an_unknown_cost_is_not_the_cheapest():
    found = weighed(measured(99), a={"unknown": measured(100, a=None)})
    assert names(found.recommended) == ["base", "base"]
    assert [option.on_frontier for option in found.steps[0].options] == [True, False]
    assert "p/unknown for a is unknown" in next(caveats(found))


def test_with_nothing_good_enough_the_closest_is_named_with_what_it_lacks():
    found = weighed(measured(60), a={"better": measured(88), "lost": None})
    assert found.recommended is None
    assert conclusion(found).startswith("Among the candidates that could be measured, no combination meets")
    assert "p/better for a, p/base for b: accuracy 88% (79.6% to 93.4%), where at least 90%" in conclusion(
        found
    )
    assert [note.split(":")[0] for note in caveats(found)] == [
        "p/lost is left out for a",
        "Too close to call",
    ]


def test_the_interval_of_a_p95_covers_it_and_has_no_top_while_the_cases_are_too_few():
    random, truth = np.random.default_rng(1), -math.log(0.05)
    assert p95(sorted(random.exponential(size=700)), 70).high is None
    for cases in (72, 100, 400):
        found = [p95(sorted(random.exponential(size=cases)), cases) for _ in range(1000)]
        assert sum(figure.low <= truth <= figure.high for figure in found) >= 940


@pytest.mark.parametrize(
    "costs", [("0", "0"), ("0.001", "0.001"), ("0", "3"), ("0.00001", "40"), (None, None)]
)
@pytest.mark.parametrize("passes", [0, 100])
def test_a_chart_keeps_its_points_on_the_page_and_its_labels_as_text(costs, passes):
    name = '<script>&"]]>'
    candidates = {name: measured(passes, a=costs[0], b="0"), "lost": None}
    [table] = weighed(measured(passes, a=costs[1], b="0"), a=candidates).steps
    svg = ElementTree.fromstring(draw(table, passes / 100, table.options[1]))
    assert f"p/{name}" in [text.text for text in svg.iter(f"{SVG}text")]
    assert not list(svg.iter(f"{SVG}script"))
    for circle in svg.iter(f"{SVG}circle"):
        assert 0 < float(circle.get("cx")) < float(svg.get("width"))
        assert 0 < float(circle.get("cy")) < float(svg.get("height"))


def test_a_chart_joins_the_frontier_and_puts_the_required_line_among_the_points():
    [table] = weighed(measured(99), a={"beaten": measured(70, a="0.6"), "cheap": measured(90, a="0.2")}).steps
    svg = ElementTree.fromstring(draw(table, 0.9, None))
    cheap, beaten, base = [(c.get("cx"), c.get("cy")) for c in svg.iter(f"{SVG}circle")][:3]
    assert svg.find(f"{SVG}polyline").get("points") == f"{','.join(cheap)} {','.join(base)}"
    assert svg.find(f"{SVG}line[@class='required']").get("y1") == cheap[1]
    assert float(base[1]) < float(cheap[1]) < float(beaten[1])


def test_the_example_is_a_valid_file_of_priced_models():
    path = ROOT / "examples" / "intake" / "choose.yaml"
    SpecFile(path, ComparisonSpec)
    models = {word.strip("[],") for word in path.read_text().split() if "anthropic/" in word}
    assert len(models) == 3
    for model in models:
        assert find_price(model.partition("/")[2], kind="anthropic", list_provider="anthropic", overrides={})
