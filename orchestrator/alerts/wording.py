"""An alert in words. A summary names no case, so that every reader may see it."""

from collections.abc import Iterator, Sequence

from orchestrator.alerts.views import Alert, Change, Explanation, Shift

_FIGURES = {
    "drift": "the pass rate fell",
    "inventions": "the share of trials with an invented field rose",
    "cost": "the cost of a trial rose",
    "latency": "the time of a trial rose",
}
_THEIRS = ("served_model", "fingerprint")
_NAMED = 5


def summarise(kind: str, schedule: str, step: str | None, explanation: Explanation) -> str:
    overall = explanation.overall
    if explanation.detector == "case":
        count = len(explanation.cases)
        what = "a case that always passed now fails"
        if count > 1:
            what = f"{count} cases that always passed now fail"
    elif (
        overall and (overall.after < overall.before) == (kind == "drift") and overall.after != overall.before
    ):
        what = f"{_FIGURES[kind]} {shift_in_words(kind, overall)}"
    elif step in explanation.steps:
        what = f"in one step, {_FIGURES[kind]} {shift_in_words(kind, explanation.steps[step])}"
    else:
        what = f"{_FIGURES[kind]}, and has not been back for long"
    sentences = [
        f"{schedule}: {what}" + (f", since {explanation.since:%Y-%m-%d}." if explanation.since else ".")
    ]
    if step:
        sentences.append(f"The likely cause is the step {step}.")
    if category := next(iter(explanation.categories), None):
        sentences.append(f"The failures that grew most are {category}.")
    if all(change.what in _THEIRS for change in explanation.changes):
        sentences.append("Nothing changed on our side.")
    return " ".join([*sentences, *changes_in_words(explanation.changes)])


def changes_in_words(changes: Sequence[Change]) -> Iterator[str]:
    for change in changes:
        of_step = f" of {change.step}" if change.step else ""
        yield f"The {change.what.replace('_', ' ')}{of_step} changed from {change.before} to {change.after}."


def details(alert: Alert) -> Iterator[tuple[str, str]]:
    """What the summary leaves out, as labels and text."""
    if (explanation := alert.explanation) is None:
        return
    cases = {case.case_id: case for case in explanation.cases}
    for label, kind, shifts in (
        ("Steps", alert.kind, explanation.steps),
        ("Failures", "drift", explanation.categories),
        ("Cases", alert.kind, cases),
    ):
        named = [f"{name} {shift_in_words(kind, shift)}" for name, shift in list(shifts.items())[:_NAMED]]
        if len(shifts) > _NAMED:
            named.append("and others")
        if named:
            yield label, "; ".join(named)
    if explanation.held_out_cases:
        yield "Held-out cases", str(explanation.held_out_cases)


def shift_in_words(kind: str, shift: Shift) -> str:
    form = {"cost": "${:.6f}", "latency": "{:.2f} s"}.get(kind, "{:.1%}")
    return f"from {form.format(shift.before)} to {form.format(shift.after)}"
