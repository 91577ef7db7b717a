"""The commands that only read: jobs, report, trials, show and export."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from orchestrator.errors import BadInputError, NotFoundError
from orchestrator.exporting.formats import ExportFormat
from orchestrator.jobs.doctor import DOCTOR
from orchestrator.jobs.views import BEYOND_RETRY, Job, JobStatus
from orchestrator.numerals import usd
from orchestrator.reports.views import Report
from orchestrator.shapes import NAME_PATTERN
from orchestrator.trials.views import Trial, TrialStatus
from trialyard.cli.exits import Exit
from trialyard.cli.report_text import print_report
from trialyard.cli.target import Config, DataDir, Target
from trialyard.cli.terminal import pairs, plain, print_bytes, print_json, say, suggest, table, tell
from trialyard.cli.trial_text import STATUS_STYLES, print_trial
from trialyard.client import Client

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
JobOrNewest = Annotated[str | None, typer.Argument(metavar="[JOB]", help="A job's id. Default: the newest.")]
Limit = Annotated[int, typer.Option(min=1, max=1_000_000, help="List at most this many.")]


def jobs(
    status: Annotated[JobStatus | None, typer.Option(help="Only jobs with this status.")] = None,
    test_set: Annotated[str | None, typer.Option(help="Only jobs on the test set of this name.")] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """List jobs, newest first."""
    with Target(data_dir, config).connect() as client:
        found = list(islice(client.jobs(status=status, test_set=test_set), limit + 1))
    if as_json:
        print_json(found[:limit])
    elif found:
        columns = ("=job", "test set", "=status", ">pass", ">fail", ">err", ">of", ">cost")
        table(columns, map(_job_row, found[:limit]))
    else:
        say("No jobs.")
    _tell_if_more(len(found), limit)


def report(
    job_id: JobOrNewest = None,
    revision: Annotated[int | None, typer.Option(min=1, help="An earlier revision of the report.")] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write it, with failing trials, as one web page.")
    ] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Print a job's report. Exits with 3 if the job is incomplete."""
    target = Target(data_dir, config)
    with target.connect() as client:
        found = client.report(_or_newest(client, job_id), revision=revision)
        if html:
            html.write_bytes(client.html_report(found.job_id, revision=found.revision))
            tell(f"Wrote {html}.")
        present(client, target, found, as_json)


def trials(
    job_id: JobOrNewest = None,
    status: Annotated[TrialStatus | None, typer.Option(help="Only trials with this status.")] = None,
    category: Annotated[str | None, typer.Option(help="Only this category of failure or error.")] = None,
    case: Annotated[str | None, typer.Option(help="Only the trials of the case with this id.")] = None,
    limit: Limit = 200,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """List a job's trials."""
    with Target(data_dir, config).connect() as client:
        matching = client.trials(_or_newest(client, job_id), status=status, category=category, case_id=case)
        found = list(islice(matching, limit + 1))
    if as_json:
        print_json(found[:limit])
    elif found:
        columns = (">trial", "case", ">index", "=status", "category", ">cost")
        table(columns, map(_trial_row, found[:limit]))
    else:
        say("No trials match.")
    _tell_if_more(len(found), limit)


def show(
    trial_id: Annotated[int, typer.Argument(metavar="TRIAL", help="An id from `trialyard trials`.")],
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Show one trial: its differences, conversation and calls."""
    with Target(data_dir, config).connect() as client:
        trial = client.trial(trial_id)
    if as_json:
        print_json(trial)
    else:
        print_trial(trial)


def export(
    job_id: JobOrNewest = None,
    results: Annotated[bool, typer.Option("--results", help="A row for each of the job's trials.")] = False,
    cases: Annotated[str | None, typer.Option(metavar="NAME[@V]", help="The cases of a test set.")] = None,
    notices: Annotated[
        str | None, typer.Option(metavar="NAME[@V]", help="All that the push of a test set noted.")
    ] = None,
    as_format: Annotated[
        ExportFormat | None, typer.Option("--format", help="Default: by the name of the output, or csv.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A new file. Default: stdout.")
    ] = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Write a job's replies as a recording, to replay at no cost; or results or cases as a table."""
    if sum((job_id is not None or results, cases is not None, notices is not None)) > 1:
        raise BadInputError.at("export one thing at a time: a job, --cases or --notices")
    suffix = output.suffix.lower() if output else ""
    chosen = as_format or ("jsonl" if suffix in (".jsonl", ".ndjson") else "csv")
    advice = ""
    with Target(data_dir, config).connect() as client:
        if cases is not None:
            pieces = client.export_cases(*_version_of(client, cases), chosen)
        elif notices is not None:
            pieces = client.export_notices(*_version_of(client, notices), chosen)
        elif results or as_format or suffix == ".csv":
            pieces = client.export_results(_or_newest(client, job_id), chosen)
        else:
            pieces = iter([client.recording(_or_newest(client, job_id))])
            advice = f". A job file replays it with the model replay/{output}"
        _write(pieces, output)
    if output:
        tell(f"Wrote {output}{advice}")


def _version_of(client: Client, reference: str) -> tuple[str, int]:
    if not (parts := re.fullmatch(rf"({NAME_PATTERN})(?:@([0-9]{{1,9}}))?", reference)):
        raise BadInputError.at(f"a test set is written name or name@3, not {reference!r}")
    return parts[1], int(parts[2]) if parts[2] else next(client.versions("test_set", parts[1])).version


def _write(pieces: Iterator[bytes], output: Path | None) -> None:
    if output is None:
        for piece in pieces:
            print_bytes(piece)
        return
    with output.open("xb") as file:
        try:
            file.writelines(pieces)
        except BaseException:
            output.unlink()  # Half of a table would pass for all of it.
            raise


def present(client: Client, target: Target, job_report: Report, as_json: bool) -> None:
    """Print a report and what to do next, and exit with 3 if the job is incomplete."""
    if as_json:
        print_json(job_report)
    else:
        print_report(job_report)
        _suggest_next(client, target, job_report)
    if not job_report.complete:
        raise typer.Exit(Exit.INCOMPLETE)


def _suggest_next(client: Client, target: Target, job_report: Report) -> None:
    job_id, counts = job_report.job_id, job_report.trials
    say()
    if job_report.status == "running" and (waiting := client.job(job_id).waiting):
        say(waiting.describe(), "yellow")
    suggest("List the trials", target.command("trials", job_id))
    if counts.skipped:
        short_of_money = job_report.stop is not None and job_report.stop.kind == "budget"
        shared = job_report.stop is not None and "'s " in job_report.stop.cause.partition("budget")[0]
        more = ("--budget-usd", "NEW_TOTAL") if short_of_money and not shared else ()
        if short_of_money and shared:
            say("That budget is shared: raise it on the project or the schedule first.")
        suggest("Run what is left", target.command("retry", job_id, "--skipped", *more))
    elif job_report.errors.keys() - BEYOND_RETRY:
        suggest("Retry the errors", target.command("retry", job_id))
    if counts.error and (trial := next(client.trials(job_id, status="error"), None)):
        suggest("Look at an error", target.command("show", trial.id))
    commonest = max(job_report.failures, key=job_report.failures.__getitem__, default=None)
    if commonest and (trial := next(client.trials(job_id, status="failed", category=commonest), None)):
        suggest("Look at a failure", target.command("show", trial.id))
        if commonest == "crashed" and trial.cause:
            pairs([("Its cause", trial.cause)])


def _or_newest(client: Client, job_id: str | None) -> str:
    if job_id is not None:
        return job_id
    if newest := next((job for job in client.jobs() if job.plan.test_set.name != DOCTOR), None):
        return newest.id
    raise NotFoundError("there are no jobs yet; `trialyard demo` runs one")


def _tell_if_more(found: int, limit: int) -> None:
    if found > limit:
        tell(f"These are the first {limit:,}; raise --limit for more.", "dim")


def _job_row(job: Job) -> tuple[str, ...]:
    counts = job.progress
    figures = (f"{count:,}" for count in (counts.passed, counts.failed, counts.error, counts.total))
    return (job.id, str(job.plan.test_set), job.status, *figures, usd(job.cost_usd))


def _trial_row(trial: Trial) -> tuple[str | Text, ...]:
    status = plain(trial.status, STATUS_STYLES.get(trial.status, ""))
    return (str(trial.id), trial.case_id, str(trial.index), status, trial.category or "", usd(trial.cost_usd))
