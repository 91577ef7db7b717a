"""The commands for the lifecycle of models."""

from typing import Annotated

import typer

from orchestrator.errors import BadInputError, NotFoundError, choices
from orchestrator.lifecycle.views import ModelView, Notice
from trialyard.cli.comparison_text import print_comparison
from trialyard.cli.exits import Exit
from trialyard.cli.following import follow, print_dry_run, submit
from trialyard.cli.options import from_options
from trialyard.cli.reading import AsJson
from trialyard.cli.target import Config, DataDir, Target
from trialyard.cli.terminal import print_json, say, suggest, table, tell
from trialyard.client import Client
from trialyard.models import with_replacement

commands = typer.Typer()
models = typer.Typer(help="See which models are retiring, and try their replacements.", no_args_is_help=True)
commands.add_typer(models, name="models", rich_help_panel="Compare and gate")


@models.command("list")
def list_models(as_json: AsJson = False, data_dir: DataDir = None, config: Config = None) -> None:
    """List the models that the project has used, and those whose end has been announced."""
    target = Target(data_dir, config)
    with target.connect() as client:
        found = list(client.models.list())
    if as_json:
        print_json(found)
    elif found:
        table(("model", "=state", "=retires on", "replacement", "used by"), map(_row, found))
        for model in found:
            if model.in_use and model.ending:
                say(f"{model.describe()}.", "yellow")
                suggest("Try a replacement", target.command(*model.compare_words()))
    else:
        say("No models.")


@models.command()
def compare(
    old: Annotated[str, typer.Argument(metavar="PROVIDER/MODEL", help="The model to replace.")],
    new: Annotated[
        str | None,
        typer.Option("--with", metavar="PROVIDER/MODEL", help="Default: the replacement that is on record."),
    ] = None,
    job_id: Annotated[
        str | None, typer.Option("--job", help="The job to repeat. Default: the newest complete one with it.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate the cost.")] = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Repeat a job with a model's replacement, and compare the two. Exits with 3 if either is incomplete."""
    from_options(Notice, {"replacement": "--with"}, replacement=new)
    target = Target(data_dir, config)
    with target.connect() as client:
        new, job_id = _fill_in(client, old, new, job_id)
        baseline = client.job(job_id)
        if baseline.active:
            raise BadInputError.at(f"job {job_id} is still {baseline.status}", field="--job")
        spec = with_replacement(baseline, old, new)
        if dry_run:
            print_dry_run(client.dry_run(spec), as_json)
            return
        tell(f"Repeating job {job_id} with {new} in place of {old}.")
        job = submit(client, spec)
        follow(client, target, job)
        found = client.gates.compare(job.id, job_id)
    (print_json if as_json else print_comparison)(found)
    if not (found.baseline.complete and found.candidate.complete):
        raise typer.Exit(Exit.INCOMPLETE)


def _fill_in(client: Client, old: str, new: str | None, job_id: str | None) -> tuple[str, str]:
    if new and job_id:
        return new, job_id
    known = {model.model: model for model in client.models.list()}
    if old not in known:
        raise NotFoundError(f"the project has not used {old!r}; {choices(old, known)}")
    if not (new := new or known[old].replacement):
        raise BadInputError.at(f"{old} has no replacement on record, so name one", field="--with")
    if not (job_id := job_id or known[old].last_job_id):
        raise NotFoundError(f"no complete job has used {old}, so there is nothing to compare with")
    return new, job_id


def _row(model: ModelView) -> tuple[str, ...]:
    users = ", ".join(model.schedules) or ("a recent job" if model.in_use else "")
    return model.model, model.state, str(model.retires_on or ""), model.replacement or "", users
