"""Drafting cases, and auditing a test set."""

import os
import re
import uuid
from pathlib import Path
from typing import Annotated, get_args

import typer

from orchestrator.curation.spec import DEFAULT_BUDGET_USD, DraftSpec
from orchestrator.curation.views import Check, Drafts
from orchestrator.errors import BadInputError, choices
from orchestrator.importing.options import SUFFIXES
from orchestrator.jobs.spec import REFERENCE_PATTERN
from orchestrator.numerals import usd
from trialyard.cli.curation_text import print_audit, print_drafts
from trialyard.cli.example_files import read_examples
from trialyard.cli.exits import Exit
from trialyard.cli.following import follow, termination_as_interrupt
from trialyard.cli.notices import tell_notices
from trialyard.cli.options import from_options
from trialyard.cli.reading import AsJson
from trialyard.cli.target import Config, DataDir, Target
from trialyard.cli.terminal import print_json, suggest, tell
from trialyard.cli.uploads import prepare
from trialyard.client import Client

_PANEL = "Grow the test set"
_CHECKS: tuple[Check, ...] = get_args(Check)

commands = typer.Typer()


@commands.command(rich_help_panel=_PANEL)
def audit(
    test_set: Annotated[
        str, typer.Argument(metavar="PATH|NAME[@VERSION]", help="A folder or file is pushed first.")
    ],
    skip: Annotated[
        list[str] | None, typer.Option(metavar="CHECK", help=f"Leave out one of: {', '.join(_CHECKS)}.")
    ] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Check a test set itself, without calling a model. Exits with 1 if anything is found."""
    for word in set(skip or ()).difference(_CHECKS):
        raise BadInputError.at(f"there is no check {word!r}; {choices(word, _CHECKS)}", field="--skip")
    upload = prepare(Path(test_set), "test_set") if os.path.lexists(test_set) else None
    if not upload and (test_set.endswith(SUFFIXES) or not re.fullmatch(REFERENCE_PATTERN, test_set)):
        raise BadInputError.at(
            "no such file or folder (a stored one is written name or name@3)", file=test_set
        )
    with Target(data_dir, config).connect() as client:
        if upload:
            version = upload.push(client)
            tell(f"Pushed test set {version}", "dim")
            # The audit itself lists the unsupported values.
            counts = {kind: count for kind, count in version.notice_counts.items() if kind != "unsupported"}
            tell_notices(version.model_copy(update={"notice_counts": counts}), upload, tell)
        name, _, number = (str(version) if upload else test_set).partition("@")
        result = client.curation.audit(
            name,
            int(number) if number else next(client.versions("test_set", name)).version,
            skip=[check for check in _CHECKS if check in (skip or ())],
        )
    (print_json if as_json else print_audit)(result)
    if result.found:
        raise typer.Exit(Exit.GATE_FAILED)


@commands.command(rich_help_panel=_PANEL)
def draft(
    test_set: Annotated[
        str | None, typer.Argument(metavar="TEST_SET", help="The name of a test set, which may be new.")
    ] = None,
    examples: Annotated[
        Path | None,
        typer.Argument(metavar="EXAMPLES", help="Completed work: a table, JSON Lines, or a folder of texts."),
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="PROVIDER/MODEL", help="The one that drafts.")] = None,
    about: Annotated[str, typer.Option(help="What the work is. Default: the test set's description.")] = "",
    budget_usd: Annotated[
        str | None,
        typer.Option(metavar="USD", help=f"The most to spend. Default: {usd(DEFAULT_BUDGET_USD)}."),
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(min=1, help="The longest reply. Default: one that fits the model.")
    ] = None,
    collect: Annotated[
        str | None, typer.Option(metavar="JOB", help="Start nothing, and take what this job has drafted.")
    ] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Have a model draft cases from work that people completed. Exits with 3 if any is lacking."""
    source: DraftSpec | str
    if collect and not (test_set or examples or model or about or budget_usd):
        source = collect
    elif test_set and examples and model and not collect:
        settings = {"model": model} | ({"max_tokens": max_tokens} if max_tokens else {})
        source = from_options(
            DraftSpec,
            {"test_set": "TEST_SET", "examples": "EXAMPLES"},
            test_set=test_set,
            examples=read_examples(examples),
            model=settings,
            about=about,
            budget_usd=budget_usd,
        )
    else:
        raise BadInputError.at("give TEST_SET, EXAMPLES and --model; or --collect JOB alone")
    target = Target(data_dir, config)
    with target.connect() as client:
        job_id, interrupted = (source, False) if isinstance(source, str) else _run(client, target, source)
        result = client.curation.collect(job_id)
    if as_json:
        print_json(result)
    else:
        print_drafts(result)
        _suggest_next(target, result)
    if interrupted or not result.complete:
        raise typer.Exit(Exit.INTERRUPTED if interrupted else Exit.INCOMPLETE)


def _run(client: Client, target: Target, spec: DraftSpec) -> tuple[str, bool]:
    """The job's id, and whether it was interrupted. What was paid for until then is still collected."""
    key = str(uuid.uuid4())
    try:
        with termination_as_interrupt():
            job = client.curation.draft(spec, idempotency_key=key)
    except KeyboardInterrupt:
        # The job may have started although its id never arrived. The same key finds it.
        return client.cancel(client.curation.draft(spec, idempotency_key=key).id).id, True
    try:
        follow(client, target, job)
    except typer.Exit:
        return job.id, True
    return job.id, False


def _suggest_next(target: Target, result: Drafts) -> None:
    job = result.job
    if first := next((one.candidate_id for one in result.drafts if one.candidate_id), None):
        suggest("Read one", target.command("candidate", "show", first))
        suggest("See them all", target.command("candidate", "list", "--test-set", result.test_set))
    if failed := next((one for one in result.drafts if one.status == "failed"), None):
        suggest("Read a failure", target.command("show", failed.trial_id))
    if job.progress.skipped or job.progress.error:
        more = ("--budget-usd", "USD") if job.stop and job.stop.kind == "budget" else ()
        suggest("Draft the rest", target.command("retry", job.id, "--skipped", *more))
    if job.active or job.progress.skipped or job.progress.error:
        suggest("Then collect them", target.command("draft", "--collect", job.id))
