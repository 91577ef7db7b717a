"""Audits and drafts, for a person to read."""

from orchestrator.curation.views import Check, CheckResult, TestSetAudit
from trialyard.cli.terminal import counted, heading, say, table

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
