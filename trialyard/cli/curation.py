"""Drafting cases, and auditing a test set."""

import os
import re
from pathlib import Path
from typing import Annotated, get_args

import typer

from orchestrator.curation.views import Check
from orchestrator.errors import BadInputError, choices
from orchestrator.importing.options import SUFFIXES
from orchestrator.jobs.spec import REFERENCE_PATTERN
from trialyard.cli.curation_text import print_audit
from trialyard.cli.exits import Exit
from trialyard.cli.notices import tell_notices
from trialyard.cli.reading import AsJson
from trialyard.cli.target import Config, DataDir, Target
from trialyard.cli.terminal import print_json, tell
from trialyard.cli.uploads import prepare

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
