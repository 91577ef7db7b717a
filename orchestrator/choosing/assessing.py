"""Holding figures against the requirements, and predicting those of a combination that has not run."""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from orchestrator.choosing.measuring import Measured
from orchestrator.choosing.spec import Measure, Requirements
from orchestrator.choosing.views import Assessment, Figure, RequirementCheck, Standing

_WORST_FIRST: tuple[Standing, ...] = ("misses", "unmeasured", "probably_misses", "probably_meets", "meets")
# Sums of floats stray in the last digits, and a rate of exactly 0.9 must not read as just under it.
_PLACES = 12


def assess(figures: Mapping[Measure, Figure], cost: Decimal | None, requirements: Requirements) -> Assessment:
    checks = [
        RequirementCheck(
            measure=measure, limit=limit, standing=_standing(measure, figures.get(measure), limit)
        )
        for measure, limit in requirements.limits.items()
    ]
    return Assessment(
        figures=dict(figures),
        cost_per_trial_usd=cost,
        checks=checks,
        standing=min((check.standing for check in checks), key=_WORST_FIRST.index),
    )


def total(costs: Iterable[Decimal | None]) -> Decimal | None:
    every = list(costs)
    known = [cost for cost in every if cost is not None]
    return round(sum(known, Decimal(0)), _PLACES) if len(known) == len(every) else None


def predict_cost(baseline: Measured, changes: Sequence[Measured]) -> Decimal | None:
    """Each change scales each step's cost: its own by its price, a later one's by how often that runs."""
    if len(changes) == 1:
        return total(changes[0].costs.values())
    costs = []
    for step, usual in baseline.costs.items():
        changed = [cost for each in changes if (cost := each.costs.get(step, Decimal(0))) is not None]
        if usual is None or len(changed) < len(changes):
            return None
        costs.append(
            math.prod((cost / usual for cost in changed), start=usual) if usual else sum(changed, usual)
        )
    return total(costs)


def predict_figures(baseline: Measured, changes: Sequence[Measured]) -> Mapping[Measure, Figure]:
    """As if the changes, which are to different steps, did not interact."""
    if len(changes) <= 1:
        return (changes[0] if changes else baseline).figures
    return {
        measure: _predict(measure, usual, [each.figures[measure] for each in changes])
        for measure, usual in baseline.figures.items()
        if all(measure in each.figures for each in changes)
    }


def _predict(measure: Measure, usual: Figure, changed: Sequence[Figure]) -> Figure:
    if measure == "accuracy" and usual.value:
        # A trial passes only if every step does its part.
        value = math.prod((each.value / usual.value for each in changed), start=usual.value)
    else:
        value = usual.value + sum(each.value - usual.value for each in changed)
    ceiling = math.inf if measure == "p95_seconds" else 1.0
    value = min(ceiling, max(0.0, value))
    if measure in ("inventions", "quote_failures"):
        # Two changes may each mend the same faults, and mending them twice would hide a third's new ones.
        rises = sum(max(0.0, each.value - usual.value) for each in changed)
        value = min(ceiling, max(value, min(usual.value, *(each.value for each in changed)) + rises))
    parts = [*changed, *[usual] * (len(changed) - 1)]
    below = math.hypot(*(each.value - each.low for each in parts))
    above = math.hypot(*(math.inf if each.high is None else each.high - each.value for each in parts))
    high = min(ceiling, value + above)
    return Figure(
        value=round(value, _PLACES),
        low=round(max(0.0, value - below), _PLACES),
        high=None if math.isinf(high) else round(high, _PLACES),
    )


def _standing(measure: Measure, figure: Figure | None, limit: float) -> Standing:
    if figure is None:
        return "unmeasured"
    high = math.inf if figure.high is None else figure.high
    if measure == "accuracy":
        worst, likely, best = (each >= limit for each in (figure.low, figure.value, high))
    else:
        worst, likely, best = (each <= limit for each in (high, figure.value, figure.low))
    if likely:
        return "meets" if worst else "probably_meets"
    return "probably_misses" if best else "misses"
