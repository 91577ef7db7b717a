"""Audits and drafts, for a person to read."""

from orchestrator.curation.views import Check, CheckResult, Drafts, TestSetAudit
from orchestrator.numerals import counted, usd
from trialyard.cli.terminal import heading, say, table

_TITLES: dict[Check, str] = {
    "broken": "No trial can pass",
    "doing_nothing": "Doing nothing passes",
    "every_model_fails": "Every model fails",
    "unsupported": "The input does not support a value",
    "likely_wrong": "The likely wrong result passes",
    "duplicate": "Repeats another case",
}
_FLAWS_SHOWN = 30
_IDS_SHOWN = 5


def print_audit(audit: TestSetAudit) -> None:
    say(
        f"Audit of {audit.test_set}: {counted(audit.cases, 'case')}, {counted(audit.found, 'finding')}",
        "bold",
    )
    rows = (
        (check, f"{result.found:,}", f"{result.clear:,}", f"{sum(one.count for one in result.unchecked):,}")
        for check, result in audit.checks.items()
    )
    table(("=check", ">found", ">clear", ">not checked"), rows)
    for check, result in audit.checks.items():
        if result.found:
            heading(f"{_TITLES[check]} ({result.found:,})")
            _print_flaws(result)
    unchecked: list[tuple[str, str]] = [
        (check, f"{counted(one.count, 'case')} ({_some(one.case_ids, one.count, _IDS_SHOWN)}): {one.reason}")
        for check, result in audit.checks.items()
        for one in result.unchecked
    ]
    if audit.held_out_skipped:
        unchecked.append(("all", f"{counted(audit.held_out_skipped, 'held-out case')}: ask an admin"))
    if unchecked:
        heading("Not checked")
        table(("=", ""), unchecked, header=False)


def print_drafts(result: Drafts) -> None:
    made = sum(one.status == "drafted" for one in result.drafts)
    say(
        f"Drafted {counted(made, 'candidate')} for {result.test_set} from "
        f"{counted(len(result.drafts), 'example')}. Cost: {usd(result.job.cost_usd)}.",
        "bold",
    )
    rows = (
        (one.example, str(one.candidate_id or ""), one.status + (f": {one.cause}" if one.cause else ""))
        for one in result.drafts
    )
    table(("example", ">candidate", "outcome"), rows)
    if result.missing is not None:
        heading("Kinds of edge case that the examples lack, in the model's opinion")
        table(("", ""), [(one.kind, one.why) for one in result.missing] or [("None.", "")], header=False)
    say()
    if result.job.stop:
        say(f"The job ended early: {result.job.stop.cause}", "yellow")
    for note in result.notes:
        say(f"Note: {note}", "yellow")
    if made:
        say("Each draft is model-labelled until a person accepts it.")


def _print_flaws(result: CheckResult) -> None:
    shown = result.flaws[:_FLAWS_SHOWN]
    alike: dict[str, list[str]] = {}
    for flaw in shown:
        alike.setdefault(flaw.message, []).append(flaw.case_id + " (held out)" * flaw.holdout)
    table(("",), ([f"{', '.join(ids)}: {message}"] for message, ids in alike.items()), header=False)
    if result.found > len(shown):
        say(f"  and {result.found - len(shown):,} more; --json lists up to {len(result.flaws):,}", "dim")


def _some(ids: list[str], count: int, most: int) -> str:
    return ", ".join(ids[:most]) + (", ..." if count > most else "")
