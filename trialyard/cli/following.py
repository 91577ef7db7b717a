"""Submitting a job and staying with it until it ends, or until the user gives up on it."""

import signal
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from orchestrator.jobs.spec import JobSpec
from orchestrator.jobs.views import DryRun, Job
from orchestrator.numerals import counted, usd
from orchestrator.text import digest
from trialyard.cli.exits import Exit
from trialyard.cli.gate_text import conclude
from trialyard.cli.progress import show_progress
from trialyard.cli.reading import present
from trialyard.cli.report_text import outcomes, plan_rows
from trialyard.cli.target import Target
from trialyard.cli.terminal import pairs, print_json, say, tell
from trialyard.client import Client, ClientError, NoServiceError


def submit(client: Client, spec: JobSpec, candidate: str | None = None) -> Job:
    """With the same `candidate` and the same spec as before, the job is the one that they gave then."""
    key = digest([candidate, spec.model_dump(mode="json")]) if candidate else str(uuid.uuid4())
    try:
        with termination_as_interrupt():
            return client.submit(spec, idempotency_key=key)
    except KeyboardInterrupt:
        # The job may have started although its id never arrived. The same key finds it.
        raise _cancelled(client, client.submit(spec, idempotency_key=key)) from None


def see_through(client: Client, target: Target, job: Job, *, detach: bool, as_json: bool) -> None:
    if detach and as_json:
        print_json(job)
    elif detach:
        say(job.id)
        tell(f"See how it is doing: {target.command('report', job.id)}")
    else:
        follow(client, target, job)
        tell("")
        present(client, target, client.report(job.id), as_json)
        if job.plan.gate:
            conclude(target, client.gates.get(job.id), quiet=as_json)


def follow(client: Client, target: Target, job: Job) -> None:
    try:
        with termination_as_interrupt():
            tell(f"Job {job.id}: {counted(job.progress.total, 'trial')}, budget {usd(job.budget_usd)}", "dim")
            show_progress(client.watch(job.id))
    except KeyboardInterrupt:
        raise _cancelled(client, job) from None
    except NoServiceError:
        tell(f"The job may still be running: {target.command('report', job.id)}", "yellow")
        raise


def _cancelled(client: Client, job: Job) -> typer.Exit:
    tell(f"Cancelling job {job.id}...", "yellow")
    try:
        job = client.cancel(job.id)
        tell(f"Job {job.id} is {job.status}: {outcomes(job.progress)}.")
    except ClientError as error:
        tell(f"Job {job.id} was not cancelled: {error}", "red")
    return typer.Exit(Exit.INTERRUPTED)


@contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """A CI system that gives up on a run sends SIGTERM, and the job must stop spending then too."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def print_dry_run(dry_run: DryRun, as_json: bool) -> None:
    if as_json:
        print_json(dry_run)
        return
    plan = dry_run.plan
    likely = "unknown: no earlier job to go by"
    if dry_run.likely_usd is not None:
        likely = f"{usd(dry_run.likely_usd)}, going by {counted(dry_run.likely_from_trials, 'earlier trial')}"
    say("The job is valid. Nothing was run.", "bold")
    pairs(
        [
            *plan_rows(plan),
            ("Caps", f"{plan.caps.steps:,} steps, {plan.caps.seconds:g} s and {usd(plan.caps.usd)} a trial"),
            ("Budget", usd(plan.budget_usd)),
            ("Worst case", usd(dry_run.worst_case_usd)),
            ("Likely cost", likely),
        ]
    )
    for note in dict.fromkeys([*plan.notes, *dry_run.warnings]):
        say(f"Note: {note}", "yellow")
