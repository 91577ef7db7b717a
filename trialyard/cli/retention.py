"""The commands that drop old transcripts, erase a case, and back up the embedded stack."""

import os
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.errors import BadInputError, validated
from orchestrator.numerals import counted
from orchestrator.retention.views import ErasureSpec, Extent, RetentionSpec
from trialyard.cli.reading import AsJson
from trialyard.cli.target import DataDir, Target
from trialyard.cli.terminal import pairs, print_json, say

_PANEL = "Keep data"

commands = typer.Typer()


@commands.command(rich_help_panel=_PANEL)
def retention(
    days: Annotated[
        str | None, typer.Option(help="Drop a job's transcripts this long after it ends; or none.")
    ] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Show or set how long the project keeps transcripts. Scores and costs always stay."""
    spec = None
    if days is not None:
        if days != "none" and not (days.isdecimal() and len(days) < 10):
            raise BadInputError.at("must be a number of days, or none", field="--days")
        spec = validated(RetentionSpec, {"transcript_days": None if days == "none" else int(days)})
    with Target(data_dir).connect() as client:
        policy = client.retention.set_policy(spec) if spec else client.retention.policy()
    if as_json:
        print_json(policy)
        return
    kept = counted(policy.transcript_days, "day") if policy.transcript_days else "ever"
    say(f"Transcripts are kept for {kept}.")
    pairs([("Jobs dropped", f"{policy.jobs_dropped:,}"), ("Jobs due", f"{policy.jobs_due:,}")])


@commands.command(rich_help_panel=_PANEL)
def erase(
    test_set: str,
    case_id: str,
    reason: Annotated[str, typer.Option(help="For the audit log. Do not repeat the content in it.")],
    yes: Annotated[bool, typer.Option("--yes", help="Erase. Without it, only show what would go.")] = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Erase a case's content from every version and trial, for good. Its scores stay."""
    spec = validated(ErasureSpec, {"case_id": case_id, "reason": reason})
    with Target(data_dir).connect() as client:
        keeper = client.retention
        extent = keeper.erase(test_set, spec).extent if yes else keeper.dry_run(test_set, spec)
    if as_json:
        print_json(extent)
        return
    say(f"{'Erased' if yes else 'This would erase'} the case {case_id!r} of {test_set} from:")
    _print_extent(extent)
    if not yes:
        say("Nothing has changed. To erase it, which cannot be undone, add --yes.")


@commands.command(rich_help_panel=_PANEL)
def erase_candidate(candidate_id: int, data_dir: DataDir = None) -> None:
    """Erase a candidate that never became a case, for good."""
    with Target(data_dir).connect() as client:
        client.retention.erase_candidate(candidate_id)
    say(f"Erased candidate {candidate_id}.")


@commands.command(rich_help_panel=_PANEL)
def backup(file: Path, data_dir: DataDir = None) -> None:
    """Write the embedded stack's database to a file. Jobs may go on meanwhile."""
    from trialyard.embedded.backups import back_up
    from trialyard.embedded.folder import DataFolder

    _require_embedded(data_dir)
    folder = DataFolder.choose(data_dir)
    back_up(folder, file)
    say(f"Backed up {folder.path} to {file}.")


@commands.command(rich_help_panel=_PANEL)
def restore(file: Path, data_dir: DataDir = None) -> None:
    """Fill a new data folder from a backup."""
    from trialyard.embedded import backups
    from trialyard.embedded.folder import DataFolder

    _require_embedded(data_dir)
    folder = DataFolder.choose(data_dir)
    backups.restore(folder, file)
    say(f"Restored {file} into {folder.path}.")
    say("The next command on it resumes unfinished jobs and fires overdue schedules, which may spend money.")


def _require_embedded(data_dir: Path | None) -> None:
    """Otherwise someone could take a backup of their own machine for one of the team's service."""
    for variable in ("TRIALYARD_URL", "TRIALYARD_DATABASE_URL"):
        if data_dir is None and os.environ.get(variable):
            raise BadInputError.at(
                f"{variable} is set, but this command is for the embedded stack: name its --data-dir, "
                "or use pg_dump and pg_restore on the service's own database"
            )


def _print_extent(extent: Extent) -> None:
    listed = {"Versions": map(str, extent.versions), "Files": extent.files, "Recordings": extent.recordings}
    rows = [(label, ", ".join(names) or "none") for label, names in listed.items()]
    counts = {"Trials": extent.trials, "Candidates": extent.candidates, "Live replies": extent.live_replies}
    pairs([*rows, *((label, f"{count:,}") for label, count in counts.items())])
    for place in extent.remaining:
        say(f"Left as it is: {place}.", "yellow")
