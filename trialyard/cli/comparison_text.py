"""A comparison of two jobs on a terminal."""

from collections.abc import Mapping, Sequence

from pydantic import JsonValue

from orchestrator.comparing import wording
from orchestrator.comparing.views import CaseChange, Comparison, Counts, FieldChange, Share, StepSide
from orchestrator.numerals import percent, usd
from orchestrator.text import dump_json
from trialyard.cli.terminal import duration, heading, say, shortened, table

MOST_ROWS = 20
_SIDES = (">baseline", ">candidate")


def print_comparison(found: Comparison) -> None:
    say(f"Job {found.candidate.job_id} against the baseline {found.baseline.job_id}", "bold")
    say(found.summary)
    say()
    table(
        ("=", *_SIDES, ">points", "=95% interval", "=", ">cases"),
        (
            (
                f"pass^{k}",
                percent(rate.baseline),
                percent(rate.candidate),
                wording.signed(rate.difference),
                f"{wording.signed(rate.low)} to {wording.signed(rate.high)}",
                wording.chance(rate.p_value),
                f"{rate.cases:,}",
            )
            for k, rate in found.pass_hat_k.items()
        ),
    )
    heading("What differed")
    if found.setup:
        rows = ((change.what, _value(change.baseline), _value(change.candidate)) for change in found.setup)
        table(("", "baseline", "candidate"), rows)
    else:
        say("  Nothing: the same models, pipeline and settings.")
    _print_case_changes(found)
    _print_fields("New inventions", found.fields.new_inventions)
    _print_fields("Fields lost (trials with a fault)", found.fields.lost)
    _print_fields("Fields gained (trials with a fault)", found.fields.gained)
    if found.fields.by_field:
        _print_counts("Faults in the output's fields", found.fields.faults)
    _print_counts("Failures", found.failures)
    _print_counts("First step to go wrong", found.failed_steps)
    _print_steps(found)
    for note in found.notes:
        say(f"Note: {note}", "yellow")


def print_cases(title: str, changes: Sequence[CaseChange], *, gained: bool = False) -> None:
    heading(title)
    table(
        ("case", *_SIDES, "the baseline's failed trials" if gained else "failed trials"),
        (
            (
                one.case_id,
                share(one.baseline),
                share(one.candidate),
                trial_ids(one.baseline if gained else one.candidate),
            )
            for one in changes[:MOST_ROWS]
        ),
    )
    _say_if_more(changes)


def share(part: Share) -> str:
    return f"{part.count} of {part.of}" if part.of else "-"


def trial_ids(part: Share) -> str:
    return " ".join(map(str, part.trial_ids[:3]))


def _print_case_changes(found: Comparison) -> None:
    cases = found.cases
    for name, ids, hidden in (
        ("lost", set(cases.lost), cases.held_out_lost),
        ("gained", set(cases.gained), cases.held_out_gained),
    ):
        if ids or hidden:
            title = f"Cases {name}: {len(ids):,}" + (f", and {hidden:,} held out" if hidden else "")
            print_cases(title, [one for one in cases.details if one.case_id in ids], gained=name == "gained")


def _print_fields(title: str, changes: Sequence[FieldChange]) -> None:
    if not changes:
        return
    heading(title)
    table(
        ("case", "field", "faults", *_SIDES, "trials"),
        (
            (
                one.case_id,
                one.label,
                ", ".join(one.kinds),
                share(one.baseline),
                share(one.candidate),
                trial_ids(one.candidate) or trial_ids(one.baseline),
            )
            for one in changes[:MOST_ROWS]
        ),
    )
    _say_if_more(changes)


def _print_counts(title: str, counts: Mapping[str, Counts]) -> None:
    if counts:
        heading(title)
        rows = (
            (name, f"{one.baseline:,}", f"{one.candidate:,}", f"{one.candidate - one.baseline:+,}")
            for name, one in counts.items()
        )
        table(("", *_SIDES, ">change"), rows)


def _print_steps(found: Comparison) -> None:
    heading("Cost and latency")
    rows = [
        ("a trial", "cost", usd(found.baseline.cost_per_trial_usd), usd(found.candidate.cost_per_trial_usd))
    ]
    for name, step in found.steps.items():
        titles = ("cost per trial", "p50 of a call", "p95 of a call")
        cells = zip((name, "", ""), titles, _step(step.baseline), _step(step.candidate), strict=True)
        rows += cells
    table(("", "=", *_SIDES), rows)


def _step(side: StepSide | None) -> list[str]:
    if side is None:
        return ["-"] * 3
    latencies = ("-" if ms is None else duration(ms / 1000) for ms in (side.p50_ms, side.p95_ms))
    return [usd(side.cost_per_trial_usd), *latencies]


def _value(value: JsonValue) -> str:
    return "-" if value is None else shortened(value if isinstance(value, str) else dump_json(value), 200)


def _say_if_more(items: Sequence[object]) -> None:
    if len(items) > MOST_ROWS:
        say(f"  These are the {MOST_ROWS} that changed most; --json has more.", "dim")
