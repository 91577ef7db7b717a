from decimal import Decimal

import pytest

from orchestrator.jobs.views import TrialCounts
from orchestrator.reports.facts import CaseFacts, FieldFacts, StepFacts, TrialFacts
from orchestrator.reports.summary import breakdown
from orchestrator.reports.views import Breakdown, CaseCounts, FieldCounts, FieldFigures, Handoffs, Tokens

PASSED = TrialFacts("passed")
FAILED = TrialFacts("failed", "wrong_answer")
ERROR = TrialFacts("error", "provider")
SKIPPED = TrialFacts("skipped", "cancelled")


def case(*trials, steps=(), origin="real", idle=None):
    return CaseFacts([], origin, idle, list(trials), list(steps))


def step(name="answer", model="local/a", cost="0.10", estimated="0", latencies=(100.0,)):
    return StepFacts(
        step=name,
        model=model,
        calls=len(latencies),
        faults=1,
        input=10,
        output=20,
        cache_read=30,
        cache_write=40,
        cost_usd=None if cost is None else Decimal(cost),
        estimated_usd=Decimal(estimated),
        latencies_ms=list(latencies),
        served_models=[f"{model}-0101"],
    )


def test_errors_skips_and_unfinished_trials_are_left_out_of_the_rates():
    figures = breakdown([case(PASSED, ERROR, SKIPPED, TrialFacts("running"))], 4)
    assert figures.trials == TrialCounts(total=4, passed=1, error=1, skipped=1)
    assert list(figures.pass_hat_k) == list(figures.pass_at_k) == [1]
    assert figures.pass_hat_k[1].value == 1
    assert (figures.failures, figures.errors) == ({}, {"provider": 1})


def test_cases_with_too_few_graded_trials_are_left_out_and_counted():
    cases = [case(PASSED, PASSED), case(PASSED, FAILED), case(FAILED, ERROR), case(ERROR, SKIPPED)]
    figures = breakdown(cases, 2)
    assert [(e.value, e.cases, e.left_out) for e in figures.pass_hat_k.values()] == [(0.5, 3, 1), (0.5, 2, 2)]
    assert figures.pass_at_k[2].value == 1
    assert figures.cases == CaseCounts(always=1, sometimes=1, never=1, ungraded=1)


def test_a_job_that_graded_nothing_has_no_rates():
    for figures in (breakdown([case(ERROR, idle=False)], 1), breakdown([], 1)):
        assert figures.pass_hat_k == figures.pass_at_k == {}
        assert figures.undetected is figures.conversation is figures.cost_per_passed_usd is None


def test_spending_adds_up_exactly_by_step_and_by_model():
    first = case(PASSED, steps=[step("agent", latencies=[100, 300]), step("customer", cost="0.20")])
    second = case(ERROR, steps=[step("agent", cost="0.000001", estimated="0.000001", latencies=[200])])
    figures = breakdown([first, second], 1)
    assert figures.cost_usd == figures.cost_per_passed_usd == Decimal("0.300001")
    assert figures.estimated_usd == Decimal("0.000001")
    agent = figures.steps["agent"]
    assert (agent.model, agent.calls, agent.faults, agent.cost_usd) == ("local/a", 3, 2, Decimal("0.100001"))
    assert agent.tokens == Tokens(input=20, output=40, cache_read=60, cache_write=80)
    assert (agent.latency_ms.p50, agent.latency_ms.max) == (200, 300)
    assert agent.served_models == ["local/a-0101"]
    assert (figures.models["local/a"].calls, figures.models["local/a"].cost_usd) == (4, figures.cost_usd)


def test_one_unknown_price_makes_every_total_that_holds_it_unknown():
    figures = breakdown([case(PASSED, steps=[step("agent"), step("customer", "local/b", cost=None)])], 1)
    assert figures.cost_usd is figures.cost_per_passed_usd is None
    assert figures.steps["customer"].cost_usd is figures.models["local/b"].cost_usd is None
    assert figures.steps["agent"].cost_usd == Decimal("0.10")


def test_conversation_figures_count_graded_trials_only():
    trials = [
        TrialFacts("passed", handoff="needed", seconds=1, customer_messages=2, agent_messages=1),
        TrialFacts("failed", "capped", "steps", "missed", seconds=3, customer_messages=4, tool_calls=30),
        TrialFacts("error", "provider", "usd", "needless", seconds=99, customer_messages=99),
    ]
    figures = breakdown([case(*trials, idle=True)], 3)
    assert figures.handoffs == Handoffs(needed=1, missed=1)
    assert figures.caps_hit == {"steps": 1}
    assert (figures.conversation.customer_messages.mean, figures.conversation.tool_calls.max) == (3, 30)
    assert figures.seconds.mean == 2
    assert figures.passed_by_doing_nothing == 1


def test_a_test_set_without_an_environment_has_no_conversation_figures():
    figures = breakdown([case(PASSED)], 1)
    assert figures.handoffs is figures.conversation is figures.passed_by_doing_nothing is None


def test_what_could_be_missed_follows_the_graded_trials_and_cases():
    undetected = breakdown([case(*[PASSED] * 4)] * 50 + [case(*[ERROR] * 4)], 4).undetected
    assert (round(undetected.per_trial, 4), round(undetected.per_case, 4)) == (0.0149, 0.0582)


def test_synthetic_cases_are_also_shown_apart():
    assert breakdown([case(PASSED)], 1).origins == {}
    figures = breakdown([case(FAILED), case(PASSED, origin="synthetic")], 1)
    rates = {origin: part.pass_hat_k[1].value for origin, part in figures.origins.items()}
    assert rates == {"real": 0, "synthetic": 1}
    assert Breakdown.model_validate_json(figures.model_dump_json()) == figures


def marked(*marks, status="failed"):
    return TrialFacts(status, fields=tuple(FieldFacts(*mark) for mark in marks))


def test_field_counts_are_of_the_output_of_graded_trials_and_each_step_has_its_own():
    first = marked((None, "total", "invented"), (None, "site", "guessed"), ("detect", "kind", "wrong"))
    second = marked((None, "total", "right"), (None, "mood", None), status="passed")
    lost = marked((None, "total", "invented"), status="error")
    figures = breakdown([case(first, second, lost, steps=[step("detect")])], 3)
    assert figures.fields == FieldCounts(right=1, guessed=1, invented=1)
    assert figures.by_field == {"total": FieldFigures(right=1, invented=1), "site": FieldFigures(guessed=1)}
    assert figures.steps["detect"].fields == FieldCounts(wrong=1)
    assert (figures.unasked, figures.quotes) == ({"mood": 1}, None)


def test_precision_recall_and_f1_count_a_blank_as_a_miss_and_a_guess_as_a_false_alarm():
    pairs = [("true", "true")] * 3 + [("true", "false"), ("true", None), (None, "true"), ("false", "false")]
    cases = [case(marked((None, "urgent", "wrong", None, *pair))) for pair in pairs]
    labels = breakdown(cases, 1).by_field["urgent"].labels
    yes, no = labels["true"], labels["false"]
    assert (yes.expected, yes.given, yes.precision.value, yes.recall.value) == (5, 4, 0.75, 0.6)
    assert (no.precision.value, no.recall.value) == (0.5, 1)
    assert yes.f1.low < yes.f1.value == pytest.approx(2 * 0.75 * 0.6 / 1.35)


def test_a_label_that_was_never_given_has_no_precision():
    scores = breakdown([case(marked((None, "kind", "missing", None, "sale", None)))], 1).by_field["kind"]
    assert (scores.labels["sale"].precision, scores.labels["sale"].f1.value) == (None, 0)


def test_only_more_cases_narrow_the_quote_score():
    trial = marked((None, "a", "right", True), (None, "b", "right", False), (None, "c", "right", None))
    few, repeated, many = (
        breakdown([case(*[trial] * trials)] * cases, trials) for cases, trials in ((5, 1), (5, 10), (50, 1))
    )
    assert (few.quotes.checked, few.quotes.found, few.by_field["b"].bad_quotes) == (10, 5, 5)
    assert few.quotes.score == repeated.quotes.score
    assert many.quotes.score.low > few.quotes.score.low


def test_steps_keep_the_pipelines_order_and_one_without_calls_is_among_them():
    early = TrialFacts("failed", failed_step="detect", steps={"detect": (False, 1), "check": (None, None)})
    late = TrialFacts("failed", failed_step="check", steps={"detect": (True, 2), "check": (False, 0.5)})
    sound = TrialFacts("passed", steps={"detect": (True, 3), "check": (True, 0.5)})
    lost = TrialFacts("error", steps={"detect": (False, 99)})
    steps = breakdown([case(early, late), case(sound, lost, steps=[step("agent"), step("detect")])], 2).steps
    assert list(steps) == ["detect", "check", "agent"]
    detect, check = steps["detect"], steps["check"]
    assert (detect.ran, detect.accuracy.value, detect.first_wrong, detect.seconds.max) == (3, 0.75, 1, 3)
    assert (check.model, check.calls, check.ran, check.skipped, check.accuracy.value) == (None, 0, 2, 1, 0.5)
    assert steps["agent"].accuracy is None
