"""The `trialyard` command and its subcommands."""

from importlib.metadata import version
from typing import Annotated

import typer

from trialyard.cli import (
    authoring,
    builds,
    comparisons,
    curation,
    gates,
    metrics,
    reading,
    retention,
    reviews,
    running,
    scenarios,
    schedules,
    service,
    teams,
)
from trialyard.cli.exits import Commands
from trialyard.cli.terminal import say

app = typer.Typer(
    name="trialyard", cls=Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"trialyard {version('trialyard')}")
        raise typer.Exit


@app.callback()
def _main(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run evals of LLM pipelines and agents. Start with `trialyard demo`.

    Commands talk to TRIALYARD_URL with TRIALYARD_TOKEN, or else to an embedded stack on this machine.
    """


for panel, commands in (
    ("Get started", (running.demo, authoring.init)),
    ("Run jobs", (running.run, authoring.push, running.cancel, running.retry, running.regrade)),
    ("Read results", (reading.jobs, reading.report, reading.trials, reading.show, reading.export)),
    (
        "Run the service",
        (service.serve, service.api, service.worker, service.scheduler, service.migrate, service.doctor),
    ),
):
    for command in commands:
        app.command(rich_help_panel=panel)(command)
for subject in (
    gates,
    comparisons,
    schedules,
    metrics,
    reviews,
    curation,
    builds,
    scenarios,
    teams,
    retention,
):
    app.add_typer(subject.commands)
