"""A comparison's figures and conclusions in words."""

import json
from collections.abc import Iterator, Mapping
from decimal import Decimal

from orchestrator.choosing.spec import Measure
from orchestrator.choosing.views import Assessment, Combination, Figure, Findings, RequirementCheck
from orchestrator.numerals import usd
from orchestrator.providers.model_settings import ModelSettings

NAMES: dict[Measure, str] = {
    "accuracy": "accuracy",
    "inventions": "trials with an invention",
    "quote_failures": "trials with a failed quote",
    "p95_seconds": "p95 latency",
}


def label(settings: ModelSettings) -> str:
    given = settings.as_given().model_dump(mode="json", exclude_defaults=True, exclude={"model"})
    shown = ", ".join(f"{name} {json.dumps(value)}" for name, value in given.items())
    return f"{settings.model} ({shown})" if shown else settings.model


def dollars(amount: Decimal | None) -> str:
    return "an unknown amount" if amount is None else usd(amount)


def amount(measure: Measure, value: float) -> str:
    if measure == "p95_seconds":
        return f"{value:.3g} s" if value < 100 else f"{value:,.0f} s"
    # Only all reads as 100%, and only none as 0%.
    places = 3 if 0 < min(value, 1 - value) < 0.001 else 1
    return f"{value * 100:.{places}f}".removesuffix(".0") + "%"


def with_interval(measure: Measure, figure: Figure) -> str:
    low = amount(measure, figure.low)
    span = f"{low} or more" if figure.high is None else f"{low} to {amount(measure, figure.high)}"
    return f"{amount(measure, figure.value)} ({span})"


def required(measure: Measure, limit: float) -> str:
    return f"{'at least' if measure == 'accuracy' else 'at most'} {amount(measure, limit)}"


def models(chosen: Mapping[str, ModelSettings]) -> str:
    return ", ".join(f"{label(settings)} for {step}" for step, settings in chosen.items())


def conclusion(findings: Findings) -> str:
    """Of a comparison that has finished."""
    among = "Among the candidates that could be measured, no" if findings.left_out else "No"
    if findings.closest:
        closest = findings.closest
        return (
            f"{among} combination meets the requirements. The closest is {models(closest.models)}: "
            f"{_misses(closest.predicted)}."
        )
    assert findings.recommended is not None
    assert findings.confirmation is not None
    chosen, fresh = models(findings.recommended.models), findings.confirmation
    if not fresh.passes:
        return f"The best candidate was {chosen}, but a fresh job did not confirm it: {_misses(fresh)}."
    accuracy = with_interval("accuracy", fresh.figures["accuracy"])
    thin = "" if fresh.standing == "meets" else " The evidence is too thin to be sure of every requirement."
    return (
        f"Use {chosen}. In a fresh job its accuracy was {accuracy}, "
        f"at {dollars(fresh.cost_per_trial_usd)} a trial.{thin}"
    )


def caveats(findings: Findings) -> Iterator[str]:
    for step, option in findings.left_out:
        yield f"{option.label} is left out for {step}: {option.left_out}."
    for table in findings.steps:
        for option in table.options:
            if option.pipeline and option.pipeline.cost_per_trial_usd is None:
                yield f"The cost with {option.label} for {table.step} is unknown, so it ranks as the dearest."
    judged = findings.confirmation or (findings.closest.predicted if findings.closest else None)
    yield from _close_calls(judged) if judged else ()
    if findings.cheaper:
        near = findings.cheaper
        yield f"Cheaper, and not ruled out: {_offer(near)}. Predicted: {_misses(near.predicted)}."
    if findings.safer and not (findings.confirmation and findings.confirmation.standing == "meets"):
        yield f"Predicted to meet the requirements clearly, but not confirmed: {_offer(findings.safer)}."


def _close_calls(assessment: Assessment) -> Iterator[str]:
    for check in assessment.checks:
        if check.standing in ("probably_meets", "probably_misses"):
            flawless = check.limit == (1 if check.measure == "accuracy" else 0)
            remedy = "No run proves that a fault never happens" if flawless else "More cases would tell"
            yield f"Too close to call: {_against(assessment, check)}. {remedy}."


def _offer(combination: Combination) -> str:
    return f"{models(combination.models)}, at {dollars(combination.predicted.cost_per_trial_usd)} a trial"


def _misses(assessment: Assessment) -> str:
    missed = (check for check in assessment.checks if check.standing not in ("meets", "probably_meets"))
    return "; ".join(_against(assessment, check) for check in missed)


def _against(assessment: Assessment, check: RequirementCheck) -> str:
    name, figure = NAMES[check.measure], assessment.figures.get(check.measure)
    if figure is None:
        return f"{name} could not be measured, as the output had nothing to check"
    limit = required(check.measure, check.limit)
    return f"{name} {with_interval(check.measure, figure)}, where {limit} is required"
