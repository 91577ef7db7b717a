"""Choosing a model per step."""

import time
import uuid
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.choosing.spec import ComparisonSpec
from orchestrator.choosing.views import StepComparison
from orchestrator.numerals import counted, usd
from trialyard.cli.choice_text import print_comparison, print_dry_run, print_list, so_far
from trialyard.cli.exits import Exit
from trialyard.cli.following import termination_as_interrupt
from trialyard.cli.job_file import SpecFile
from trialyard.cli.reading import AsJson
from trialyard.cli.target import Config, DataDir, Target
from trialyard.cli.terminal import err, plain, print_json, say, tell
from trialyard.client import ClientError, NoServiceError
from trialyard.comparisons import Comparisons

_PANEL = "Choose models"
_SECONDS_BETWEEN_LINES = 10

ComparisonId = Annotated[str, typer.Argument(metavar="COMPARISON", help="A comparison's id.")]
Charts = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="Write each step's chart there, as STEP.svg.")
]

commands = typer.Typer()
comparison_commands = typer.Typer(no_args_is_help=True, help="List, show and cancel what `choose` started.")
commands.add_typer(comparison_commands, name="comparison", rich_help_panel=_PANEL)


@commands.command(rich_help_panel=_PANEL)
def choose(
    path: Annotated[Path, typer.Argument(metavar="FILE.yaml", help="Baseline, candidates and requirements.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check it and estimate its cost.")] = False,
    detach: Annotated[
        bool, typer.Option("--detach", help="Print its id and return without waiting.")
    ] = False,
    charts: Charts = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Find the cheapest model for each step that meets your requirements."""
    file = SpecFile(path, ComparisonSpec)
    if charts and not (dry_run or detach):
        charts.mkdir(parents=True, exist_ok=True)
    target = Target(data_dir, config)
    with target.connect(lasting=detach and not dry_run) as client:
        section, spec = Comparisons(client), file.push(client)
        with file.locating_problems():
            if dry_run:
                (print_json if as_json else print_dry_run)(section.dry_run(spec))
                return
            comparison = _start(section, spec)
        if not detach:
            _present(section, _follow(section, target, comparison), charts, as_json)
        elif as_json:
            print_json(comparison)
        else:
            say(comparison.id)
            tell(f"See how it is doing: {target.command('comparison', 'show', comparison.id)}")


@comparison_commands.command("list")
def list_comparisons(
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many to show.")] = 20,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """List comparisons, newest first."""
    with Target(data_dir, config).connect() as client:
        found = list(islice(Comparisons(client).list(), limit))
    (print_json if as_json else print_list)(found)


@comparison_commands.command()
def show(
    comparison_id: ComparisonId,
    charts: Charts = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Print a comparison's progress or findings."""
    with Target(data_dir, config).connect() as client:
        section = Comparisons(client)
        _present(section, section.get(comparison_id), charts, as_json)


@comparison_commands.command()
def cancel(
    comparison_id: ComparisonId, as_json: AsJson = False, data_dir: DataDir = None, config: Config = None
) -> None:
    """Cancel a comparison and its jobs."""
    with Target(data_dir, config).connect() as client:
        comparison = Comparisons(client).cancel(comparison_id)
    if as_json:
        print_json(comparison)
    else:
        say(_state(comparison))


def _start(section: Comparisons, spec: ComparisonSpec) -> StepComparison:
    key = str(uuid.uuid4())
    try:
        with termination_as_interrupt():
            return section.start(spec, idempotency_key=key)
    except KeyboardInterrupt:
        # It may have started although its id never arrived. The same key finds it.
        raise _cancelled(section, section.start(spec, idempotency_key=key).id) from None


def _follow(section: Comparisons, target: Target, started: StepComparison) -> StepComparison:
    try:
        with termination_as_interrupt():
            size = (
                f"{counted(len(started.plan.candidates), 'candidate')}, budget {usd(started.plan.budget_usd)}"
            )
            tell(f"Comparison {started.id}: {size}", "dim")
            _show_progress(section.watch(started.id))
            return section.get(started.id)
    except KeyboardInterrupt:
        raise _cancelled(section, started.id) from None
    except NoServiceError:
        tell(f"It may still be running: {target.command('comparison', 'show', started.id)}", "yellow")
        raise


def _show_progress(states: Iterable[StepComparison]) -> None:
    stage, printed_at = None, 0.0
    with err.status("") as status:
        for state in states:
            status.update(plain(so_far(state)))
            overdue = not err.is_interactive and time.monotonic() - printed_at >= _SECONDS_BETWEEN_LINES
            if state.active and (state.stage != stage or overdue):
                tell(so_far(state))
                stage, printed_at = state.stage, time.monotonic()


def _cancelled(section: Comparisons, comparison_id: str) -> typer.Exit:
    tell(f"Cancelling comparison {comparison_id}...", "yellow")
    try:
        tell(_state(section.cancel(comparison_id)))
    except ClientError as error:
        tell(f"Comparison {comparison_id} was not cancelled: {error}", "red")
    return typer.Exit(Exit.INTERRUPTED)


def _state(comparison: StepComparison) -> str:
    return f"Comparison {comparison.id} is {comparison.status}, having spent {usd(comparison.cost_usd)}."


def _present(section: Comparisons, comparison: StepComparison, charts: Path | None, as_json: bool) -> None:
    (print_json if as_json else print_comparison)(comparison)
    if charts and comparison.findings:
        charts.mkdir(parents=True, exist_ok=True)
        for table in comparison.findings.steps:
            path = charts / f"{table.step}.svg"
            path.write_bytes(section.chart(comparison.id, table.step))
            tell(f"Wrote {path}", "dim")
    if not comparison.complete:
        raise typer.Exit(Exit.INCOMPLETE)
    if comparison.conclusion != "confirmed":
        raise typer.Exit(Exit.GATE_FAILED)
