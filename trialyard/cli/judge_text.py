"""What people's labels say of judges, for a person to read."""

from collections.abc import Iterator, Sequence

from orchestrator.numerals import counted, percent
from orchestrator.reviews.judge_views import JudgeCheck, Measured
from trialyard.cli.terminal import heading, pairs, say, shortened


def print_judges(checks: Sequence[JudgeCheck]) -> None:
    for check in checks:
        what = shortened(check.condition, 200) if check.condition else counted(check.conditions, "condition")
        heading(f"Judge {check.model}{f' of step {check.step}' if check.step else ''}: {what}")
        if check.checked:
            pairs(_figures(check))
        else:
            say("  It has not been checked against people's labels. See `trialyard review sample`.", "yellow")


def _figures(check: JudgeCheck) -> Iterator[tuple[str, str]]:
    basis = f"{counted(check.labels, 'label')} in {check.test_set}"
    if check.picked:
        basis += f", {check.picked:,} of trials that were picked and not drawn at random"
    if unchecked := check.conditions - check.conditions_checked:
        basis += f"; {unchecked:,} of the conditions not checked"
    yield "Checked on", basis
    if check.agreement:
        yield "Agreement", f"{percent(check.agreement.value)} {_interval(check.agreement)}"
    if kappa := check.kappa:
        yield "Kappa", f"{kappa.value:.2f} (95% interval {kappa.low:.2f} to {kappa.high:.2f})"
    else:
        yield "Kappa", "undefined, since every verdict is the same"
    yield "False passes", _mistakes(check.false_passes, check.false_pass_rate, "failed")
    yield "False fails", _mistakes(check.false_fails, check.false_fail_rate, "passed")


def _mistakes(count: int, rate: Measured | None, people: str) -> str:
    if rate is None:
        return f"unknown, since people {people} none"
    return f"{count:,}, or {percent(rate.value)} of what people {people} {_interval(rate)}"


def _interval(share: Measured) -> str:
    return f"(95% interval {percent(share.low)} to {percent(share.high)})"
