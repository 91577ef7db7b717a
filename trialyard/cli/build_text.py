"""A build, in words."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence

from orchestrator.builds.notes import loopholes, subjects_of
from orchestrator.builds.views import Build, BuildSummary
from orchestrator.numerals import counted, usd
from trialyard.cli.terminal import err, heading, pairs, plain, say, shortened, table, tell

_SECONDS_BETWEEN_LINES = 10
_MOST_LISTED = 10
_DOING = {
    "world": "Writing the world",
    "tools": "Writing and running tools",
    "faults": "Searching for the faults' repairs",
    "proofs": "Proving scenarios",
    "stories": "Writing stories",
    "done": "Finishing",
}


def show_progress(states: Iterable[Build]) -> None:
    stage, printed_at = None, 0.0
    with err.status("") as status:
        for build in states:
            status.update(plain(_so_far(build)))
            overdue = not err.is_interactive and time.monotonic() - printed_at >= _SECONDS_BETWEEN_LINES
            if build.status == "running" and (build.progress.stage != stage or overdue):
                tell(_so_far(build))
                stage, printed_at = build.progress.stage, time.monotonic()


def print_build(build: Build) -> None:
    report = build.report
    assumed = [(name, one) for name, basis in subjects_of(report) for one in basis.assumptions]
    sizes = Counter(len(scenario.faults) for scenario in report.scenarios)
    by_size = ", ".join(f"{count} with {counted(size, 'fault')}" for size, count in sorted(sizes.items()))
    cost = usd(build.cost_usd) + (f" of {usd(build.budget_usd)}" if build.budget_usd.is_finite() else "")
    say(f"Build {build.id} of {build.name}: {_so_far(build) if build.active else build.status}", "bold")
    if build.stop:
        say(build.stop.cause, "yellow")
    pairs(
        [
            (
                "Tools",
                f"{len(report.tools)} kept, {sum(one.kind == 'tool' for one in report.dropped)} dropped",
            ),
            (
                "Faults",
                f"{len(report.faults)}, {sum(bool(one.handoff) for one in report.faults)} for hand-off",
            ),
            ("Scenarios", f"{len(report.scenarios)} proven" + (f": {by_size}" if by_size else "")),
            ("Sent back", f"{len(report.repairs)} of the model's replies"),
            ("Cost", "unknown, so no budget applied" if build.cost_usd is None else cost),
        ]
    )
    _listed("Assumptions", [(name, f"{one.assumed} {one.question}") for name, one in assumed])
    _listed("Steps that an agent can skip and still pass", loopholes(report))
    _listed("Dropped", [(f"{one.kind} {one.name}", one.reason) for one in report.dropped])


def print_list(builds: Sequence[BuildSummary]) -> None:
    if not builds:
        say("There are no builds yet.")
        return
    rows = (
        (one.id, one.name, one.model, one.status, usd(one.cost_usd), f"{one.created_at:%Y-%m-%d %H:%M}")
        for one in builds
    )
    table(("=Build", "Name", "Model", "Status", ">Cost", "Started"), rows)


def _so_far(build: BuildSummary) -> str:
    progress = build.progress
    count = f" ({progress.done} of {progress.total})" if progress.total else ""
    doing = "Queued" if build.status == "queued" else f"{_DOING[progress.stage]}{count}"
    words = f"{doing}, {'cost unknown' if build.cost_usd is None else usd(build.cost_usd)}"
    return f"{words}. {build.waiting.describe()}" if build.waiting else words


def _listed(title: str, rows: list[tuple[str, str]]) -> None:
    if rows:
        heading(title if len(rows) <= _MOST_LISTED else f"{title} (the first {_MOST_LISTED} of {len(rows)})")
        pairs((name, shortened(text, 300)) for name, text in rows[:_MOST_LISTED])
