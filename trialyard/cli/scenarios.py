"""The levels of a test set's cases, and whether it discriminates."""

import uuid
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.comparing import wording
from orchestrator.errors import BadInputError
from orchestrator.numerals import percent, usd
from orchestrator.scenarios.discrimination_views import Discrimination, JobPair
from orchestrator.scenarios.spec import ONE_SENTENCE, DiscriminationSpec
from orchestrator.scenarios.views import CaseLevel, LevelCounts
from trialyard.cli.exits import Exit
from trialyard.cli.following import termination_as_interrupt
from trialyard.cli.job_file import JobFile
from trialyard.cli.options import from_options
from trialyard.cli.progress import show_progress
from trialyard.cli.reading import AsJson, Limit
from trialyard.cli.report_text import level_words
from trialyard.cli.target import Config, DataDir, Target
from trialyard.cli.terminal import print_json, say, shortened, suggest, table, tell
from trialyard.client import Client, ClientError, NoServiceError

_PANEL = "Check the test set"
_MOST_NAMED = 20

commands = typer.Typer()


@commands.command(rich_help_panel=_PANEL)
def levels(
    test_set: Annotated[str, typer.Argument(metavar="NAME[@VERSION]", help="Default: the latest version.")],
    limit: Limit = 100,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Show whether each case is executable, solvable or validated."""
    name, at, number = test_set.partition("@")
    if at and not (number.isascii() and number.isdigit() and len(number) < 10):
        raise BadInputError.at(f"{test_set!r} is not written name or name@3")
    with Target(data_dir).connect() as client:
        version = int(number) if at else max(one.version for one in client.versions("test_set", name))
        found = list(client.scenarios.levels(name, version))
    if as_json:
        print_json(found)
        return
    counts = Counter[str](case.level for case in found)
    totals = LevelCounts(**counts, disputed=sum(bool(case.disputed) for case in found))
    say(f"{name}@{version}: {level_words(totals)}", "bold")
    rows = ((case.case_id, case.level, _grounds(case)) for case in found[:limit])
    table(("=case", "=level", ""), rows, whole=True)
    if len(found) > limit:
        tell("There are more; raise --limit to see them.", "dim")


@commands.command(rich_help_panel=_PANEL)
def discriminate(
    path: Annotated[Path, typer.Argument(metavar="JOB.yaml", help="A job. Its budget is for both runs.")],
    instruction: Annotated[str, typer.Option(help="What the agent gets for a policy.")] = ONE_SENTENCE,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Run a suite with the full policy and with one sentence. Exits with 1 unless the policy does better."""
    job_file, target = JobFile(path), Target(data_dir, config)
    with target.connect() as client:
        spec = from_options(DiscriminationSpec, instruction=instruction, job=job_file.push(client))
        pair = _run_both(client, job_file, spec)
        found = client.scenarios.outcome(pair)
    if as_json:
        print_json(found)
    else:
        _print_discrimination(found)
        suggest("Case by case", target.command("compare", pair.one_sentence.id, pair.full_policy.id))
    if not found.discriminates:
        raise typer.Exit(Exit.GATE_FAILED if found.complete else Exit.INCOMPLETE)


def _grounds(case: CaseLevel) -> str:
    if case.broken:
        return shortened(case.broken, 300)
    reviewed = f"of its reviewed runs, {case.upheld:,} uphold the test and {case.disputed:,} fault it"
    proof = "its proof holds" if case.proven else "no proof"
    return f"{proof}; {reviewed}" if case.upheld or case.disputed else proof


def _run_both(client: Client, job_file: JobFile, spec: DiscriminationSpec) -> JobPair:
    key = str(uuid.uuid4())
    try:
        with termination_as_interrupt():
            with job_file.locating_problems():
                pair = client.scenarios.discriminate(spec, idempotency_key=key)
            full, brief = pair.full_policy, pair.one_sentence
            tell(f"Job {full.id} has the full policy and {brief.id} one sentence.", "dim")
            tell(f"The budget for both is {usd(full.budget_usd)}.", "dim")
            for job in (full, brief):
                show_progress(client.watch(job.id))
            return pair
    except KeyboardInterrupt:
        # They may have started although their ids never arrived. The same key finds them.
        pair = client.scenarios.discriminate(spec, idempotency_key=key)
        for job in (pair.full_policy, pair.one_sentence):
            try:
                tell(f"Job {job.id} is {client.cancel(job.id).status}.", "yellow")
            except ClientError as error:
                tell(f"Job {job.id} was not cancelled: {error}", "red")
        raise typer.Exit(Exit.INTERRUPTED) from None
    except NoServiceError:
        tell("The jobs may still be running: trialyard jobs", "yellow")
        raise


def _print_discrimination(found: Discrimination) -> None:
    comparison, actions = found.comparison, found.actions
    if not found.complete:
        say("INCOMPLETE: a job has too few graded trials, so this settles nothing.", "bold red")
    elif found.discriminates:
        say("The suite discriminates: the agent passes more with the full policy.", "bold")
    elif comparison.significant:
        say("The agent passes more with one sentence. Check the policy against the cases.", "bold")
    else:
        say("The suite has not been shown to discriminate.", "bold")
        if comparison.sensitivity:
            say(wording.limits(comparison.sensitivity))
    rates = {f"pass^{k}": rate for k, rate in comparison.pass_hat_k.items()}
    if actions.all:
        rates["actions"] = actions.all
        rates |= {f"  {party}'s": rate for party, rate in actions.by.items() if len(actions.by) > 1}
    rows = [
        (
            name,
            percent(rate.candidate),
            percent(rate.baseline),
            wording.signed(rate.difference),
            f"{wording.signed(rate.low)} to {wording.signed(rate.high)}",
            wording.chance(rate.p_value),
            f"{rate.cases:,}",
        )
        for name, rate in rates.items()
    ]
    if rows:
        table(("=", ">policy", ">sentence", ">points", "=95% interval", "=", ">cases"), rows)
    if lost := comparison.cases.lost:
        say(f"Passed more often with one sentence: {', '.join(lost[:_MOST_NAMED])}")
    for note in comparison.notes:
        say(f"Note: {note}", "yellow")
