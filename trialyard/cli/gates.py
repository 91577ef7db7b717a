"""Comparing two jobs, baselines and gates."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.errors import BadInputError
from orchestrator.gates.junit import junit
from orchestrator.gates.links import Links
from orchestrator.gates.markdown import markdown
from orchestrator.gates.spec import DEFAULT_BASELINE
from orchestrator.gates.views import Gate
from trialyard.cli.comparison_text import print_comparison
from trialyard.cli.exits import Exit
from trialyard.cli.following import follow, submit
from trialyard.cli.gate_text import conclude, print_gate
from trialyard.cli.job_file import JobFile
from trialyard.cli.progress import show_progress
from trialyard.cli.reading import AsJson
from trialyard.cli.running import JobId
from trialyard.cli.target import Config, DataDir, Target
from trialyard.cli.terminal import print_json, say, table
from trialyard.client import Client
from trialyard.gates import Gates

commands = typer.Typer()
_PANEL = "Compare and gate"


@commands.command(rich_help_panel=_PANEL)
def compare(
    baseline_id: Annotated[str, typer.Argument(metavar="BASELINE", help="The earlier job's id.")],
    job_id: Annotated[str, typer.Argument(metavar="CANDIDATE", help="The id of the job with the change.")],
    shared_cases: Annotated[
        bool, typer.Option("--shared-cases", help="Compare only the unchanged cases that the jobs share.")
    ] = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Show what a job gained and lost against another. Exits with 3 if either is incomplete."""
    with Target(data_dir, config).connect() as client:
        found = Gates(client).compare(job_id, baseline_id, shared_cases=shared_cases)
    (print_json if as_json else print_comparison)(found)
    if not (found.baseline.complete and found.candidate.complete):
        raise typer.Exit(Exit.INCOMPLETE)


@commands.command(rich_help_panel=_PANEL)
def gate(
    job: Annotated[str, typer.Argument(metavar="JOB", help="A job's id, or a job file to run first.")],
    candidate: Annotated[
        str | None,
        typer.Option(
            help="What is tested, such as a git tree. The same one gets its earlier job and overrides."
        ),
    ] = None,
    junit_file: Annotated[Path | None, typer.Option("--junit", help="Write JUnit XML here.")] = None,
    markdown_file: Annotated[
        Path | None, typer.Option("--markdown", help="Write a summary for a pull request here.")
    ] = None,
    public_url: Annotated[
        str | None,
        typer.Option(
            envvar="TRIALYARD_PUBLIC_URL",
            help="The service's address in links. Default: its public_url, else as reached.",
        ),
    ] = None,
    rerun: Annotated[
        bool, typer.Option("--rerun", help="Run the cases with unconfirmed inventions again, to settle them.")
    ] = False,
    rerun_budget_usd: Annotated[
        str | None, typer.Option(metavar="USD", help="For the rerun. Default: what the job has left.")
    ] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Wait for a job and check its gate. Exits with 1 if a rule fails, and 3 if the job is incomplete."""
    for path in filter(None, (junit_file, markdown_file)):
        if path.is_dir() or not path.parent.is_dir():
            raise BadInputError.at("must be a file in a folder that exists", file=str(path))
    job_file = None if job.isalnum() and not Path(job).is_file() else JobFile(Path(job))
    target = Target(data_dir, config)
    with target.connect() as client:
        me = client.teams.whoami()
        links = Links(public_url or me.public_url or client.url, me.project, field="--public-url")
        job_id = _run(client, target, job_file, candidate) if job_file else job
        _wait(client, job_id)
        result = Gates(client).get(job_id)
        if rerun and result.can_rerun:
            Gates(client).rerun(job_id, budget_usd=rerun_budget_usd)
            result = Gates(client).get(job_id)
        result = _after_rerun(client, result)
    if junit_file:
        junit_file.write_bytes(junit(result, links))
    if markdown_file:
        markdown_file.write_text(markdown(result, links), encoding="utf-8")
    if as_json:
        print_json(result)
    conclude(target, result, quiet=as_json)


@commands.command(rich_help_panel=_PANEL)
def override(
    job_id: JobId,
    rule: Annotated[str, typer.Argument(help="A rule's name, as `trialyard gate` shows it.")],
    reason: Annotated[str, typer.Option(help="Why. It is recorded with the token's name.")],
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Let a failed rule through, for this job only."""
    with Target(data_dir, config).connect() as client:
        result = Gates(client).override(job_id, rule, reason)
    (print_json if as_json else print_gate)(result)


@commands.command(rich_help_panel=_PANEL)
def promote(
    job_id: JobId,
    name: Annotated[str, typer.Option("--as", help="The name that gates know it by.")] = DEFAULT_BASELINE,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Make a job the baseline of its test set."""
    with Target(data_dir, config).connect() as client:
        baseline = Gates(client).promote(job_id, name)
    if as_json:
        print_json(baseline)
    else:
        say(f"Job {baseline.job_id} is now the baseline {baseline.name} of {baseline.test_set}.")


@commands.command(rich_help_panel=_PANEL)
def baselines(
    test_set: Annotated[str | None, typer.Option(help="Only those of the test set of this name.")] = None,
    history: Annotated[bool, typer.Option("--history", help="Also those that were replaced.")] = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """List baselines, newest first."""
    with Target(data_dir, config).connect() as client:
        found = list(Gates(client).baselines(test_set=test_set, history=history))
    if as_json:
        print_json(found)
    elif found:
        rows = (
            (
                one.test_set,
                one.name,
                one.job_id,
                str(one.revision),
                one.promoted_by,
                f"{one.promoted_at:%F %R %Z}",
            )
            for one in found
        )
        table(("test set", "name", "=job", ">revision", "promoted by", "at"), rows)
    else:
        say("No baselines.")


def _run(client: Client, target: Target, job_file: JobFile, candidate: str | None) -> str:
    spec = job_file.push(client)
    if spec.gate is None:
        raise BadInputError.at("is required: the job file has no rules to check", field="gate")
    with job_file.locating_problems():
        job = submit(client, spec, candidate)
    follow(client, target, job)
    return job.id


def _wait(client: Client, job_id: str) -> None:
    if client.job(job_id).active:
        show_progress(client.watch(job_id))


def _after_rerun(client: Client, result: Gate) -> Gate:
    if result.rerun is None:
        return result
    for job_id in (result.rerun.baseline_job_id, result.rerun.candidate_job_id):
        _wait(client, job_id)
    return Gates(client).get(result.job_id)
