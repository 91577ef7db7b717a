"""The commands that start or stop work: run, demo, cancel, retry and regrade."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import typer
from pydantic import JsonValue, RootModel

from orchestrator.errors import BadInputError
from orchestrator.jobs.spec import RegradeSpec, RetrySpec
from orchestrator.numerals import usd
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.reports.views import Report
from trialyard import samples
from trialyard.cli.exits import Exit
from trialyard.cli.following import follow, print_dry_run, see_through, submit
from trialyard.cli.job_file import JobFile
from trialyard.cli.notices import tell_notices
from trialyard.cli.options import from_options
from trialyard.cli.reading import AsJson, present
from trialyard.cli.report_text import outcomes
from trialyard.cli.sample_app import serve_samples
from trialyard.cli.target import Config, DataDir, Target
from trialyard.cli.terminal import print_json, say, suggest, tell
from trialyard.cli.uploads import prepare
from trialyard.client import Client

DEMO_BUDGET_USD = Decimal(3)
_SAMPLES = {
    "returns": (samples.RETURNS, "a shop's returns desk, an agent with tools"),
    "intake": (samples.INTAKE, "a merchant's order intake, from emails to forms in three steps"),
}

JobId = Annotated[str, typer.Argument(metavar="JOB", help="A job's id.")]
NewBudget = Annotated[
    str | None, typer.Option(metavar="USD", help="A new total budget, counting what was spent, or unlimited.")
]
Detach = Annotated[bool, typer.Option("--detach", help="Print the job's id and return without waiting.")]


def run(
    path: Annotated[Path, typer.Argument(metavar="JOB.yaml", help="The job file.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the job and estimate its cost.")] = False,
    detach: Detach = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Push what a job file names, run the job and print its report. Exits with 1 if its gate fails."""
    job_file = JobFile(path)
    target = Target(data_dir, config)
    with target.connect(lasting=detach and not dry_run) as client:
        spec = job_file.push(client)
        with job_file.locating_problems():
            if dry_run:
                print_dry_run(client.dry_run(spec), as_json)
                return
            job = submit(client, spec)
        see_through(client, target, job, detach=detach, as_json=as_json)


def demo(
    model: Annotated[
        str | None,
        typer.Option(metavar="PROVIDER/MODEL", help=f"Run it live, for at most {usd(DEMO_BUDGET_USD)}."),
    ] = None,
    budget_usd: Annotated[
        str | None, typer.Option(metavar="USD", help="Another budget for --model, or unlimited.")
    ] = None,
    sample: Annotated[
        Literal["returns", "intake"] | None,
        typer.Option(help="Run only this one. Default: both, or with --model, returns."),
    ] = None,
    serve: Annotated[
        bool, typer.Option("--serve", help="Open the web app on the samples, on a stack apart from your own.")
    ] = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Run a sample agent and a sample pipeline. Needs no key."""
    if budget_usd is not None and model is None:
        raise BadInputError.at("is only for --model, since a replay is free", field="--budget-usd")
    if serve:
        options = {"--model": model, "--sample": sample, "--json": as_json, "--config": config}
        if given := [name for name, value in options.items() if value]:
            raise BadInputError.at(
                f"runs only the recorded samples, so it takes no {given[0]}", field="--serve"
            )
        serve_samples(data_dir)
        return
    live = None if model is None else from_options(ModelSettings, model=model)
    budget = from_options(RetrySpec, budget_usd=budget_usd or DEMO_BUDGET_USD).budget_usd
    names = [sample or "returns"] if sample or live else list(_SAMPLES)
    if not live:
        tell("The replies are model-written samples, not a measurement.")
    target = Target(data_dir, config)
    with target.connect() as client:
        # The first runs last, so that it is the job which `trialyard report` then shows.
        reports = {name: _run_sample(client, target, name, live, budget) for name in reversed(names)}
        if as_json:
            first, *others = names
            beside = {name: reports[name].model_dump(mode="json") for name in others}
            print_json(RootModel[JsonValue](reports[first].model_dump(mode="json") | beside))
            if not all(report.complete for report in reports.values()):
                raise typer.Exit(Exit.INCOMPLETE)
            return
        for name in names:
            say()
            say(_SAMPLES[name][1].capitalize(), "bold underline")
            present(client, target, reports[name], as_json=False)
        suggest("Start your own", "trialyard init")


def _run_sample(
    client: Client, target: Target, name: str, live: ModelSettings | None, budget: Decimal | None
) -> Report:
    folder, about = _SAMPLES[name]
    tell(f"Running {about}, on {live.model}." if live else f"Replaying {about}.")
    spec = JobFile(folder / "job.yaml").push(client)
    if live:
        spec = spec.model_copy(update={"models": {"default": live}, "budget_usd": budget})
    job = submit(client, spec)
    follow(client, target, job)
    return client.report(job.id)


def cancel(job_id: JobId, as_json: AsJson = False, data_dir: DataDir = None, config: Config = None) -> None:
    """Cancel a job. Its finished trials are kept."""
    with Target(data_dir, config).connect() as client:
        job = client.cancel(job_id)
    if as_json:
        print_json(job)
    else:
        say(f"Job {job.id} is {job.status}: {outcomes(job.progress)}.")


def retry(
    job_id: JobId,
    skipped: Annotated[bool, typer.Option("--skipped", help="Also run the skipped trials.")] = False,
    budget_usd: NewBudget = None,
    detach: Detach = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Run again the trials of a job that ended in an error."""
    spec = from_options(RetrySpec, skipped=skipped, budget_usd=budget_usd)
    target = Target(data_dir, config)
    with target.connect(lasting=detach) as client:
        see_through(client, target, client.retry(job_id, spec), detach=detach, as_json=as_json)


def regrade(
    job_id: JobId,
    test_set: Annotated[
        str | None,
        typer.Option(metavar="PATH|NAME@VERSION", help="What to grade against. Default: the latest version."),
    ] = None,
    judge: Annotated[str | None, typer.Option(metavar="PROVIDER/MODEL", help="Another judge.")] = None,
    embeddings: Annotated[str | None, typer.Option(metavar="PROVIDER/MODEL", help="Likewise.")] = None,
    budget_usd: NewBudget = None,
    detach: Detach = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Grade a job again, without calling the pipeline's models."""
    upload = prepare(Path(test_set), "test_set") if test_set and Path(test_set).exists() else None
    models = {step: model for step, model in (("judge", judge), ("embeddings", embeddings)) if model}
    spec = from_options(
        RegradeSpec, test_set=None if upload else test_set, models=models, budget_usd=budget_usd
    )
    target = Target(data_dir, config)
    with target.connect(lasting=detach) as client:
        if upload:
            tell_notices(version := upload.push(client), upload, tell)
            spec = spec.model_copy(update={"test_set": str(version)})
        job = client.regrade(job_id, spec)
        tell(f"Grading against the stored version {job.graded_against}.")
        see_through(client, target, job, detach=detach, as_json=as_json)
