"""From the baseline's and the candidates' runs to a table for each step, and a combination to confirm."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import product

from orchestrator.choosing.assessing import assess, predict_cost, predict_figures, total
from orchestrator.choosing.measuring import Measured
from orchestrator.choosing.spec import Requirements
from orchestrator.choosing.views import AgainstBaseline, Combination, Findings, StepOption, StepTable
from orchestrator.choosing.wording import label
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.statistics.corrections import holm
from orchestrator.statistics.paired import ALPHA, difference
from orchestrator.statistics.shuffling import Pair

_UNKNOWN = Decimal("Infinity")


@dataclass(frozen=True)
class Run:
    job_id: str
    revision: int
    models: Mapping[str, ModelSettings]
    """By step: all of the baseline's, or the one that a candidate changes."""
    measured: Measured | None
    left_out: str | None = None


def weigh(baseline: Run, candidates: Sequence[Run], requirements: Requirements) -> Findings:
    assert baseline.measured is not None
    tests = _tests(baseline.measured, candidates)
    by_step: dict[str, list[Run]] = {}
    for run in candidates:
        [step] = run.models
        by_step.setdefault(step, []).append(run)
    tables = []
    for step, runs in by_step.items():
        options = [
            _option(step, run, requirements, tests.get(run.job_id), is_baseline=run is baseline)
            for run in (baseline, *runs)
        ]
        tables.append(StepTable(step=step, options=_with_frontier(options)))
    ranked = _cheapest_first(baseline, list(by_step.values()), requirements)
    recommended = next((each for each in ranked if each.predicted.passes), None)
    if recommended is None:
        closest = min(ranked, key=_distance)
        return Findings(steps=tables, recommended=None, cheaper=None, safer=None, closest=closest)
    safer = next((each for each in ranked if each.predicted.standing == "meets"), None)
    near = next((each for each in ranked if each.predicted.standing == "probably_misses"), None)
    return Findings(
        steps=tables,
        recommended=recommended,
        cheaper=near if near and _cost(near) < _cost(recommended) else None,
        safer=None if safer is recommended else safer,
        closest=None,
    )


def _tests(baseline: Measured, candidates: Sequence[Run]) -> dict[str, AgainstBaseline]:
    """By job. Together they call an equal candidate different at most `ALPHA` of the time."""
    found = {}
    for run in candidates:
        if run.measured:
            after = run.measured.tallies
            pairs = Counter(
                Pair(tally, after[case]) for case, tally in baseline.tallies.items() if case in after
            )
            if paired := difference(pairs):
                found[run.job_id] = paired
    adjusted = holm([paired.p_value for paired in found.values()])
    return {
        job_id: AgainstBaseline(
            value=paired.value,
            low=paired.low,
            high=paired.high,
            p_value=p_value,
            significant=p_value <= ALPHA,
        )
        for (job_id, paired), p_value in zip(found.items(), adjusted, strict=True)
    }


def _option(
    step: str, run: Run, requirements: Requirements, test: AgainstBaseline | None, *, is_baseline: bool
) -> StepOption:
    measured = run.measured
    return StepOption(
        label=label(run.models[step]),
        settings=run.models[step],
        is_baseline=is_baseline,
        job_id=run.job_id,
        revision=run.revision,
        left_out=run.left_out,
        pipeline=assess(measured.figures, total(measured.costs.values()), requirements) if measured else None,
        step_accuracy=measured.step_accuracy.get(step) if measured else None,
        step_cost_per_trial_usd=total([measured.costs.get(step)]) if measured else None,
        against_baseline=test,
    )


def _with_frontier(options: list[StepOption]) -> list[StepOption]:
    points = {
        index: (option.pipeline.cost_per_trial_usd, option.pipeline.figures["accuracy"].value)
        for index, option in enumerate(options)
        if option.pipeline and option.pipeline.cost_per_trial_usd is not None
    }

    def beaten(cost: Decimal, accuracy: float) -> bool:
        return any(c <= cost and a >= accuracy and (c, a) != (cost, accuracy) for c, a in points.values())

    return [
        option.model_copy(update={"on_frontier": index in points and not beaten(*points[index])})
        for index, option in enumerate(options)
    ]


def _cheapest_first(baseline: Run, steps: list[list[Run]], requirements: Requirements) -> list[Combination]:
    """Every combination. At one cost the more accurate comes first, and then the one that changes less."""
    assert baseline.measured is not None
    found = []
    for picked in product(*([None, *(run for run in runs if run.measured)] for runs in steps)):
        models, changes = dict(baseline.models), []
        for run in picked:
            if run and run.measured:
                models |= run.models
                changes.append(run.measured)
        figures = predict_figures(baseline.measured, changes)
        predicted = assess(figures, predict_cost(baseline.measured, changes), requirements)
        combination = Combination(models=models, predicted=predicted)
        found.append(((_cost(combination), -figures["accuracy"].value, len(changes)), combination))
    return [combination for _, combination in sorted(found, key=lambda item: item[0])]


def _cost(combination: Combination) -> Decimal:
    cost = combination.predicted.cost_per_trial_usd
    return _UNKNOWN if cost is None else cost


def _distance(combination: Combination) -> tuple[int, float]:
    predicted = combination.predicted
    missed = sum(check.standing not in ("meets", "probably_meets") for check in predicted.checks)
    return missed, -predicted.figures["accuracy"].value
