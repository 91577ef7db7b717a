"""The commands for schedules and alerts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import typer

from orchestrator.alerts import wording
from orchestrator.alerts.views import AlertDetail, AlertKind, AlertState
from orchestrator.errors import BadInputError
from orchestrator.numerals import counted, percent, usd
from orchestrator.schedules.spec import AcceptSpec, ScheduleSpec, SeedSpec
from orchestrator.schedules.views import Night, Schedule
from trialyard.cli.following import see_through
from trialyard.cli.job_file import SpecFile
from trialyard.cli.reading import AsJson, Limit
from trialyard.cli.running import Detach
from trialyard.cli.target import Config, DataDir, Target
from trialyard.cli.terminal import heading, pairs, print_json, say, suggest, table, tell
from trialyard.schedules import Schedules

_PANEL = "Nightly evals"

commands = typer.Typer()
schedule = typer.Typer(no_args_is_help=True, help="Run a job by the calendar, and watch it for drift.")
alert = typer.Typer(no_args_is_help=True, help="Read and acknowledge alerts.")
commands.add_typer(schedule, name="schedule", rich_help_panel=_PANEL)
commands.add_typer(alert, name="alert", rich_help_panel=_PANEL)

Name = Annotated[str, typer.Argument(metavar="NAME", help="A schedule's name.")]
AlertId = Annotated[int, typer.Argument(metavar="ALERT", min=1, help="An alert's id.")]


@schedule.command("apply")
def apply_schedules(
    paths: Annotated[list[Path], typer.Argument(metavar="SCHEDULE.yaml...", help="One schedule a file.")],
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Make schedules from files, or bring them up to date. Their history is kept."""
    files = [SpecFile(path, ScheduleSpec) for path in paths]
    applied = []
    with Target(data_dir).connect(lasting=True) as client:
        specs = [file.push(client) for file in files]
        for path, spec in zip(paths, specs, strict=True):
            if sum(other.name == spec.name for other in specs) > 1:
                raise BadInputError.at(f"another of these files has the name {spec.name!r}", file=str(path))
        for file, spec in zip(files, specs, strict=True):
            with file.locating_problems():
                applied.append(client.schedules.apply(spec))
    (print_json if as_json else _print_schedules)(applied)


@schedule.command("list")
def list_schedules(as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """List schedules."""
    with _schedules(data_dir) as schedules:
        (print_json if as_json else _print_schedules)(list(schedules.list()))


@schedule.command("show")
def show_schedule(name: Name, limit: Limit = 14, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Print a schedule and its last nights."""
    with _schedules(data_dir) as schedules:
        _print_schedule(schedules.get(name), as_json)
        if not as_json and (nights := list(islice(schedules.nights(name), limit))):
            heading("Nights")
            table(("=started", "=job", "by", "verdict", ">passed", ">usual"), map(_night_row, nights))


@schedule.command("run")
def run_schedule(
    name: Name,
    detach: Detach = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Run a schedule now and print the job's report. It counts as a night."""
    target = Target(data_dir, config)
    with target.connect(lasting=detach) as client:
        see_through(client, target, client.schedules.run(name), detach=detach, as_json=as_json)


@schedule.command("seed")
def seed_schedule(
    name: Name,
    nights: Annotated[
        int | None, typer.Option(min=0, max=60, help="How many; 0 stops. Default: up to a history of 14.")
    ] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Build a schedule's history with runs back to back."""
    with Target(data_dir).connect(lasting=True) as client:
        _print_schedule(client.schedules.seed(name, SeedSpec(nights=nights)), as_json)


@schedule.command("pause")
def pause_schedule(name: Name, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Stop a schedule from firing. A job that is going is left to finish."""
    with _schedules(data_dir) as schedules:
        _print_schedule(schedules.pause(name), as_json)


@schedule.command("resume")
def resume_schedule(name: Name, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Let a paused schedule fire again, from its next time."""
    with _schedules(data_dir) as schedules:
        _print_schedule(schedules.resume(name), as_json)


@schedule.command("accept")
def accept_level(
    name: Name,
    kind: Annotated[
        Literal["drift", "inventions", "cost", "latency"] | None,
        typer.Option(help="Default: each that is firing."),
    ] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Take the last complete night as the new normal."""
    with Target(data_dir).connect() as client:
        before = list(client.alerts.list(state="firing", schedule=name))
        accepted = client.schedules.accept(name, AcceptSpec(kind=kind))
        firing = {one.id for one in client.alerts.list(state="firing", schedule=name)}
    for one in (one for one in before if one.id not in firing):
        tell(f"Accepted as normal ({one.kind}): {one.summary}", "yellow")
    _print_schedule(accepted, as_json)


@schedule.command("delete")
def delete_schedule(name: Name, data_dir: DataDir = None) -> None:
    """Delete a schedule and its history. Its jobs are kept."""
    with _schedules(data_dir) as schedules:
        schedules.delete(name)
    say(f"Deleted the schedule {name}.")


@alert.command("list")
def list_alerts(
    state: Annotated[AlertState | None, typer.Option(help="Only alerts in this state.")] = None,
    kind: Annotated[AlertKind | None, typer.Option(help="Only alerts of this kind.")] = None,
    of: Annotated[str | None, typer.Option("--schedule", help="Only this schedule's.")] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """List alerts, newest first."""
    with Target(data_dir).connect() as client:
        found = list(islice(client.alerts.list(state=state, kind=kind, schedule=of), limit))
    if as_json:
        print_json(found)
    elif found:
        rows = ((str(each.id), each.kind, each.state, each.summary) for each in found)
        table((">alert", "=kind", "=state", "summary"), rows)
    else:
        say("No alerts.")


@alert.command("show")
def show_alert(alert_id: AlertId, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Print all that an alert has to say."""
    target = Target(data_dir)
    with target.connect() as client:
        _print_alert(client.alerts.get(alert_id), target, as_json)


@alert.command("acknowledge")
def acknowledge_alert(alert_id: AlertId, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Say that you are on it. It fires until its cause has gone."""
    target = Target(data_dir)
    with target.connect() as client:
        _print_alert(client.alerts.acknowledge(alert_id), target, as_json)


@contextmanager
def _schedules(data_dir: Path | None) -> Iterator[Schedules]:
    with Target(data_dir).connect() as client:
        yield client.schedules


def _print_schedules(found: Sequence[Schedule]) -> None:
    if not found:
        say("No schedules.")
        return
    rows = ((each.name, f"{each.cron} {each.timezone}", _next(each), _health(each)) for each in found)
    table(("schedule", "cron", "=next", "state"), rows)


def _print_schedule(found: Schedule, as_json: bool) -> None:
    if as_json:
        print_json(found)
        return
    limit = "" if found.monthly_budget_usd is None else f" of {usd(found.monthly_budget_usd)}"
    owed = f", and {counted(found.runs_owed, 'run')} to start back to back" if found.runs_owed else ""
    sample = found.review
    say(f"Schedule {found.name}: {_health(found)}", "bold")
    pairs(
        [
            ("Cron", f"{found.cron} {found.timezone}"),
            ("Next", _next(found)),
            ("Test set", str(found.job["test_set"])),
            ("History", counted(found.history_nights, "night") + owed),
            (
                "This month",
                "at least " * bool(found.unpriced_this_month) + usd(found.spent_this_month_usd) + limit,
            ),
            *([("Review", f"{counted(sample.trials, 'trial')} a {sample.per}")] if sample else []),
        ]
    )


def _print_alert(found: AlertDetail, target: Target, as_json: bool) -> None:
    if as_json:
        print_json(found)
        return
    say(f"Alert {found.id}: {found.kind}, {found.state}", "bold")
    say(found.summary)
    rows = [("Raised", _when(found.started_at)), *wording.details(found)]
    if found.acknowledged_at:
        rows.append(("Acknowledged", f"{_when(found.acknowledged_at)} by {found.acknowledged_by}"))
    if found.resolved_at:
        rows.append(("Resolved", f"{_when(found.resolved_at)}. {found.resolution}"))
    for sent in found.deliveries:
        fault = f" ({sent.fault})" if sent.fault else ""
        rows.append((f"Webhook {sent.webhook}", f"{sent.event}: {sent.state}{fault}"))
    pairs(rows)
    if found.job_id:
        suggest("See the night's report", target.command("report", found.job_id))
        if found.explanation and (baseline := found.explanation.baseline_job_id):
            suggest("Compare it", target.command("compare", baseline, found.job_id, "--shared-cases"))


def _night_row(night: Night) -> tuple[str, ...]:
    rates = ("" if rate is None else percent(rate) for rate in (night.pass_rate, night.expected_rate))
    verdict = (night.verdict or "running").replace("_", " ")
    return _when(night.created_at), night.job_id, night.trigger, verdict, *rates


def _health(found: Schedule) -> str:
    states = [f"{kind} alert" for kind in found.firing] + ["warming up"] * found.warming_up
    return ", ".join(states) or "steady"


def _next(found: Schedule) -> str:
    return "paused" if found.next_due_at is None else _when(found.next_due_at)


def _when(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
