"""A gate's result on a terminal, and the exit code that goes with it."""

import typer

from orchestrator.gates.views import Gate, RuleResult
from trialyard.cli.comparison_text import MOST_ROWS, print_cases, share, trial_ids
from trialyard.cli.exits import Exit
from trialyard.cli.target import Target
from trialyard.cli.terminal import heading, plain, say, suggest, table, tell

_STYLES = {"passed": "green", "failed": "red"}


def conclude(target: Target, gate: Gate, *, quiet: bool) -> None:
    """Show the gate, and exit unless it passed. With `quiet`, stdout is left to the caller's JSON."""
    if quiet:
        tell(gate.summary, _STYLES.get(gate.status, "yellow"))
    else:
        print_gate(gate)
        _suggest_next(target, gate)
    if not gate.passed:
        raise typer.Exit(Exit.GATE_FAILED if gate.status == "failed" else Exit.INCOMPLETE)


def print_gate(gate: Gate) -> None:
    against = ""
    if pinned := gate.baseline:
        against = f", against {f'{pinned.name}, ' if pinned.name else ''}job {pinned.job_id}"
    heading(f"Gate of job {gate.job_id}{against}")
    rows = (
        (plain(rule.status, _STYLES.get(rule.status, "yellow")), rule.rule, _why(rule)) for rule in gate.rules
    )
    table(("=result", "rule", "why"), rows)
    if gate.new_inventions or gate.unlisted_inventions:
        heading("New inventions")
        shown = gate.new_inventions[:MOST_ROWS]
        table(
            ("case", "field", ">baseline", ">candidate", "=confirmed", "trials"),
            (
                (
                    one.case_id,
                    one.label,
                    share(one.baseline),
                    share(one.candidate),
                    f"by the {one.confirmed_by}" if one.confirmed_by else "no",
                    trial_ids(one.candidate),
                )
                for one in shown
            ),
        )
        if rest := len(gate.new_inventions) - len(shown) + gate.unlisted_inventions:
            say(f"  Not listed here: {rest:,}.", "dim")
    if gate.lost:
        print_cases("Cases that pass less often", gate.lost)
    for note in gate.notes:
        say(f"Note: {note}", "yellow")
    say()
    say(gate.summary, f"bold {_STYLES.get(gate.status, 'yellow')}")


def _why(rule: RuleResult) -> str:
    lines = [rule.detail]
    if rule.case_ids and rule.rule != "inventions":
        lines.append(f"See {', '.join(rule.case_ids[:5])}.")
    if rule.override:
        lines.append(f"Overridden by {rule.override.by}: {rule.override.reason}")
    return "\n".join(lines)


def _suggest_next(target: Target, gate: Gate) -> None:
    if gate.can_rerun:
        suggest("Try the new inventions again", target.command("gate", gate.job_id, "--rerun"))
    if gate.status == "failed":
        rule = next(rule.rule for rule in gate.rules if rule.status == "failed")
        suggest("Accept it as it is", target.command("override", gate.job_id, rule, "--reason", "WHY"))
