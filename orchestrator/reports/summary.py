"""From the facts about some cases to their figures. docs/reports.md explains each one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from statistics import fmean

from orchestrator.jobs.views import TrialCounts
from orchestrator.reports.actions import action_figures
from orchestrator.reports.facts import CaseFacts, StepFacts, TrialFacts
from orchestrator.reports.forms import form_figures
from orchestrator.reports.views import (
    Breakdown,
    CaseCounts,
    Conversation,
    Estimate,
    FormFigures,
    Handoffs,
    Spending,
    Spread,
    StepFigures,
    Summary,
    Tokens,
    Undetected,
)
from orchestrator.statistics.intervals import rarest_seen
from orchestrator.statistics.passes import Rate, Tally, pass_at_k, pass_hat_k
from orchestrator.statistics.percentiles import percentile


@dataclass(slots=True)
class _StepRuns:
    seconds: list[float] = field(default_factory=list)
    skipped: int = 0
    tallies: Counter[Tally] = field(default_factory=Counter)


def breakdown(cases: Sequence[CaseFacts], trials_per_case: int) -> Breakdown:
    """The figures for these cases, and for the real and the synthetic ones apart."""
    origins: dict[str, Summary] = {}
    if any(case.origin == "synthetic" for case in cases):
        for origin in sorted({case.origin for case in cases}):
            origins[origin] = _summary([case for case in cases if case.origin == origin], trials_per_case)
    return Breakdown(**dict(_summary(cases, trials_per_case)), origins=origins)


def _summary(cases: Sequence[CaseFacts], trials_per_case: int) -> Summary:
    trials = [trial for case in cases for trial in case.trials]
    graded = [trial for trial in trials if trial.is_graded]
    statuses = Counter(trial.status for trial in trials)
    tallies = Counter(_tally(case) for case in cases)
    case_counts = count_cases(tallies)
    steps = [step for case in cases for step in case.steps]
    cost, likely = _cost(steps), _likely_cost(steps)
    idle = [case.passed_by_doing_nothing for case in cases if case.passed_by_doing_nothing is not None]
    has_environment = bool(idle)
    forms = form_figures(cases)
    return Summary(
        **dict(forms.get(None, FormFigures())),
        trials=TrialCounts(
            total=len(cases) * trials_per_case,
            passed=statuses["passed"],
            failed=statuses["failed"],
            error=statuses["error"],
            skipped=statuses["skipped"],
        ),
        pass_hat_k=estimates_of(pass_hat_k(tallies), len(cases)),
        pass_at_k=estimates_of(pass_at_k(tallies), len(cases)),
        cases=case_counts,
        failures=_ranked(trial.category or "other" for trial in trials if trial.status == "failed"),
        errors=_ranked(trial.category or "other" for trial in trials if trial.status == "error"),
        caps_hit=_ranked(trial.cap for trial in graded if trial.cap),
        actions=action_figures(cases),
        handoffs=_handoffs(graded) if has_environment else None,
        conversation=_conversation(graded) if has_environment and graded else None,
        seconds=_spread_if_any([trial.seconds for trial in graded if trial.seconds is not None]),
        cost_usd=cost,
        estimated_usd=sum((step.estimated_usd for step in steps), Decimal(0)),
        cost_per_passed_usd=_cost_per_passed(cost, statuses["passed"]),
        likely_cost_usd=likely,
        likely_cost_per_passed_usd=_cost_per_passed(likely, statuses["passed"]),
        steps=_by_step(cases, steps, forms),
        models=_by_model(steps),
        undetected=_undetected(len(graded), len(cases) - case_counts.ungraded),
        passed_by_doing_nothing=sum(idle) if has_environment else None,
    )


def _tally(case: CaseFacts) -> Tally:
    statuses = [trial.status for trial in case.trials]
    passed = statuses.count("passed")
    return Tally(graded=passed + statuses.count("failed"), passed=passed)


def estimates_of(rates: Mapping[int, Rate], cases: int) -> dict[int, Estimate]:
    return {k: Estimate(**rate._asdict(), left_out=cases - rate.cases) for k, rate in rates.items()}


def count_cases(tallies: Mapping[Tally, int]) -> CaseCounts:
    counts: Counter[str] = Counter()
    for tally, cases in tallies.items():
        if not tally.graded:
            counts["ungraded"] += cases
        elif tally.passed == tally.graded:
            counts["always"] += cases
        else:
            counts["sometimes" if tally.passed else "never"] += cases
    return CaseCounts(**counts)


def _ranked(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(names).items(), key=lambda item: (-item[1], item[0])))


def _handoffs(graded: Sequence[TrialFacts]) -> Handoffs:
    counts = Counter(trial.handoff for trial in graded)
    return Handoffs(needed=counts["needed"], needless=counts["needless"], missed=counts["missed"])


def _conversation(graded: Sequence[TrialFacts]) -> Conversation:
    return Conversation(
        customer_messages=_spread([trial.customer_messages for trial in graded]),
        agent_messages=_spread([trial.agent_messages for trial in graded]),
        tool_calls=_spread([trial.tool_calls for trial in graded]),
    )


def _undetected(graded_trials: int, graded_cases: int) -> Undetected | None:
    if not graded_trials:
        return None
    return Undetected(per_trial=rarest_seen(graded_trials), per_case=rarest_seen(graded_cases))


def _spread(values: Sequence[float]) -> Spread:
    ordered = sorted(values)
    return Spread(
        mean=fmean(ordered), p50=percentile(ordered, 0.5), p95=percentile(ordered, 0.95), max=ordered[-1]
    )


def _spread_if_any(values: Sequence[float]) -> Spread | None:
    return _spread(values) if values else None


def _cost(steps: Sequence[StepFacts]) -> Decimal | None:
    known = [step.cost_usd for step in steps if step.cost_usd is not None]
    return sum(known, Decimal(0)) if len(known) == len(steps) else None


def _likely_cost(steps: Sequence[StepFacts]) -> Decimal | None:
    cost = _cost(steps)
    return None if cost is None else cost - sum(step.overcharged_usd for step in steps)


def _cost_per_passed(cost: Decimal | None, passed: int) -> Decimal | None:
    return round(cost / passed, 12) if cost is not None and passed else None


def _by_step(
    cases: Sequence[CaseFacts], steps: Sequence[StepFacts], forms: Mapping[str | None, FormFigures]
) -> dict[str, StepFigures]:
    """In the pipeline's order, followed by the others that made calls, such as the customer."""
    groups: defaultdict[str, list[StepFacts]] = defaultdict(list)
    for step in steps:
        groups[step.step].append(step)
    runs = _step_runs(cases)
    first_wrong = Counter(t.failed_step for case in cases for t in case.trials if t.status == "failed")
    figures = {}
    for name in dict.fromkeys([*runs, *sorted(groups)]):
        group, run = groups[name], runs.get(name, _StepRuns())
        figures[name] = StepFigures(
            **dict(_spending(group)),
            **dict(forms.get(name, FormFigures())),
            model=group[0].model if group else None,
            ran=len(run.seconds),
            skipped=run.skipped,
            accuracy=estimates_of(pass_hat_k(run.tallies), len(cases)).get(1),
            first_wrong=first_wrong[name],
            seconds=_spread_if_any(run.seconds),
        )
    return figures


def _step_runs(cases: Sequence[CaseFacts]) -> dict[str, _StepRuns]:
    runs: defaultdict[str, _StepRuns] = defaultdict(_StepRuns)
    for case in cases:
        results: dict[str, list[bool]] = {}
        for trial in case.trials:
            for name, (passed, seconds) in trial.steps.items() if trial.steps and trial.is_graded else ():
                if seconds is None:
                    runs[name].skipped += 1
                else:
                    runs[name].seconds.append(seconds)
                if passed is not None:
                    results.setdefault(name, []).append(passed)
        for name, passes in results.items():
            runs[name].tallies[Tally(len(passes), sum(passes))] += 1
    return runs


def _by_model(steps: Sequence[StepFacts]) -> dict[str, Spending]:
    groups: defaultdict[str, list[StepFacts]] = defaultdict(list)
    for step in steps:
        groups[step.model].append(step)
    return {model: _spending(group) for model, group in sorted(groups.items())}


def _spending(steps: Sequence[StepFacts]) -> Spending:
    return Spending(
        calls=sum(step.calls for step in steps),
        faults=sum(step.faults for step in steps),
        tokens=Tokens(
            input=sum(step.input for step in steps),
            output=sum(step.output for step in steps),
            cache_read=sum(step.cache_read for step in steps),
            cache_write=sum(step.cache_write for step in steps),
        ),
        cost_usd=_cost(steps),
        likely_cost_usd=_likely_cost(steps),
        latency_ms=_spread_if_any([latency for step in steps for latency in step.latencies_ms]),
        served_models=sorted({model for step in steps for model in step.served_models}),
    )
