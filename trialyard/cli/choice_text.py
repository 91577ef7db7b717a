"""A per-step comparison, for a terminal."""

from collections.abc import Sequence

from orchestrator.choosing import wording
from orchestrator.choosing.spec import Measure
from orchestrator.choosing.views import (
    Assessment,
    Combination,
    ComparisonDryRun,
    ComparisonPlan,
    ComparisonSummary,
    StepComparison,
    StepOption,
    StepTable,
)
from orchestrator.numerals import counted, usd
from trialyard.cli.terminal import heading, pairs, say, table

_COLUMNS: dict[Measure, str] = {
    "accuracy": "Accuracy",
    "inventions": "Inventions",
    "quote_failures": "Quote failures",
    "p95_seconds": "p95 latency",
}


def so_far(comparison: StepComparison) -> str:
    done = f"{comparison.trials_ended:,} of {counted(comparison.trials_total, 'trial')}"
    words = f"{comparison.summary} {done}, {usd(comparison.cost_usd)}"
    waiting = next((job.waiting for job in comparison.jobs if job.waiting), None)
    return f"{words}. {waiting.describe()}" if waiting else words


def print_comparison(comparison: StepComparison) -> None:
    plan, findings = comparison.plan, comparison.findings
    say(f"Comparison {comparison.id}: {comparison.status}", "bold")
    spent = f"{usd(comparison.cost_usd)} of {usd(plan.budget_usd)}"
    pairs([*_plan_rows(plan), ("Spent", f"{spent}, on {counted(comparison.trials_ended, 'trial')}")])
    for step in findings.steps if findings else ():
        _print_step(step, list(plan.requirements.limits))
    if findings and findings.recommended and findings.confirmation:
        heading(f"Confirmation, job {comparison.jobs[-1].id}")
        _print_confirmation(findings.recommended, findings.confirmation)
    if not comparison.complete:
        heading("Jobs")
        rows = (
            (
                job.id,
                job.title,
                job.status,
                f"{job.progress.graded:,} of {job.progress.total:,}",
                usd(job.cost_usd),
            )
            for job in comparison.jobs
        )
        table(("=Job", "", "=Status", ">Graded", ">Cost"), rows)
    heading(comparison.summary)
    for note in [*comparison.caveats, *plan.notes]:
        say(f"Note: {note}", "yellow")


def print_dry_run(dry_run: ComparisonDryRun) -> None:
    plan, cost = dry_run.plan, "unknown: no earlier job to go by"
    if likely := dry_run.likely:
        cost = (
            f"{usd(likely.total_usd)}: {usd(likely.baseline_usd)} for the baseline, "
            f"{usd(likely.candidates_usd)} for the candidates "
            f"and up to {usd(likely.confirmation_usd)} to confirm, "
            f"going by {counted(likely.from_trials, 'earlier trial')}"
        )
    say("The comparison is valid. Nothing was run.", "bold")
    pairs(
        [
            *_plan_rows(plan),
            *(("Candidate", wording.models({each.step: each.model.settings})) for each in plan.candidates),
            ("Size", f"{counted(dry_run.jobs, 'job')}, {counted(dry_run.total_trials, 'trial')}"),
            ("Budget", usd(plan.budget_usd)),
            ("Likely cost", cost),
        ]
    )
    for note in [*plan.notes, *dry_run.warnings]:
        say(f"Note: {note}", "yellow")


def print_list(comparisons: Sequence[ComparisonSummary]) -> None:
    if not comparisons:
        say("There are no comparisons yet.")
        return
    rows = (
        (
            each.id,
            f"{each.created_at.astimezone():%Y-%m-%d %H:%M}",
            str(each.plan.baseline.test_set),
            _words(each.conclusion or each.status),
            usd(each.cost_usd),
        )
        for each in comparisons
    )
    table(("=Comparison", "=Started", "Test set", "=Result", ">Cost"), rows)


def _plan_rows(plan: ComparisonPlan) -> list[tuple[str, str]]:
    baseline = plan.baseline
    size = f"{counted(baseline.cases, 'case')}, {counted(baseline.trials, 'trial')} each"
    limits = plan.requirements.limits.items()
    return [
        ("Test set", f"{baseline.test_set}: {size}"),
        *([("Pipeline", str(baseline.pipeline))] if baseline.pipeline else []),
        (
            "Required",
            "; ".join(f"{wording.NAMES[name]} {wording.required(name, limit)}" for name, limit in limits),
        ),
    ]


def _print_step(step: StepTable, measures: list[Measure]) -> None:
    """Two tables, so that each fits a narrow terminal."""
    heading(f"Step {step.step}")
    numbered = [(str(number), option) for number, option in enumerate(step.options, start=1)]
    table(
        (">", "Model", "Accuracy (95% interval)", ">Per trial", "Requirements"),
        (
            (number, option.label + " (baseline)" * option.is_baseline, *_headline(option))
            for number, option in numbered
        ),
    )
    say()
    others = [measure for measure in measures if measure != "accuracy"]
    table(
        (">", "Points gained", "Step alone", *(_COLUMNS[measure] for measure in others), "Frontier"),
        (
            (
                number,
                _against_baseline(option),
                wording.with_interval("accuracy", option.step_accuracy) if option.step_accuracy else "",
                *(_figure(option.pipeline, measure) for measure in others),
                "yes" if option.on_frontier else "",
            )
            for number, option in numbered
            if option.pipeline
        ),
    )


def _headline(option: StepOption) -> tuple[str, str, str]:
    if (whole := option.pipeline) is None:
        return "", "", "left out"
    return _figure(whole, "accuracy"), usd(whole.cost_per_trial_usd), _words(whole.standing)


def _against_baseline(option: StepOption) -> str:
    if (test := option.against_baseline) is None:
        return ""
    verdict = ("better" if test.value > 0 else "worse") if test.significant else "unclear"
    return f"{test.value * 100:+.1f}, {verdict}"


def _print_confirmation(picked: Combination, fresh: Assessment) -> None:
    rows = [
        (
            _COLUMNS[check.measure],
            _figure(fresh, check.measure),
            wording.required(check.measure, check.limit),
            _words(check.standing),
        )
        for check in fresh.checks
    ]
    pairs((step, wording.label(settings)) for step, settings in picked.models.items())
    say()
    table(("", "Fresh job", "Required", ""), [*rows, ("Per trial", usd(fresh.cost_per_trial_usd), "", "")])


def _figure(assessment: Assessment, measure: Measure) -> str:
    figure = assessment.figures.get(measure)
    return wording.with_interval(measure, figure) if figure else "unmeasured"


def _words(name: str) -> str:
    return name.replace("_", " ")
