"""The commands for writing test sets: init and push."""

import os
import shlex
import shutil
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from orchestrator.errors import BadInputError, Problem
from orchestrator.importing.options import DecimalMark, Format, ImportOptions, Match
from orchestrator.versions.views import Kind, Version
from trialyard import samples
from trialyard.cli.notices import tell_notices
from trialyard.cli.options import from_options
from trialyard.cli.reading import AsJson
from trialyard.cli.target import Config, DataDir, Target
from trialyard.cli.terminal import pairs, print_json, say, suggest
from trialyard.cli.uploads import prepare

KindOption = Literal["test-set", "pipeline", "recording"]
_KINDS: dict[KindOption, Kind] = {"test-set": "test_set", "pipeline": "pipeline", "recording": "recording"}
_READING = "Reading a file of cases"


def _reading(meaning: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=meaning, metavar=metavar, rich_help_panel=_READING)


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write the files.")] = Path("evals"),
    agent: Annotated[bool, typer.Option("--agent", help="Start from an agent with tools.")] = False,
    intake: Annotated[bool, typer.Option("--intake", help="Start from a pipeline that fills forms.")] = False,
) -> None:
    """Write a starter test set and a job file that runs with no key."""
    if agent and intake:
        raise BadInputError.at("give --agent or --intake, not both")
    sample = samples.RETURNS if agent else samples.INTAKE if intake else samples.QUESTIONS
    copies = {
        folder / source.relative_to(sample): source
        for source in sorted(sample.rglob("*"))
        if source.is_file() and source.suffix != ".pyc" and source.name != "README.md"
    }
    if taken := [path for path in copies if os.path.lexists(path)]:
        message = "already exists, so nothing was written; give `trialyard init` another folder"
        raise BadInputError(Problem(message=message, file=str(taken[0])))
    for path, source in copies.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, path)
        say(f"Wrote {path}")
    say()
    suggest("Run it", shlex.join(["trialyard", "run", str(folder / "job.yaml")]))


def push(
    path: Annotated[Path, typer.Argument(help="A test set, pipeline or recording.")],
    name: Annotated[str | None, typer.Option(help="Default: the name it declares, or its path's.")] = None,
    kind: Annotated[KindOption | None, typer.Option(help="Default: told from its content.")] = None,
    column: Annotated[
        list[str] | None,
        _reading("What a column is, such as Mail=input. Repeat it.", metavar="HEADER=TARGET"),
    ] = None,
    as_format: Annotated[
        Format | None, _reading("Whose format it is, such as promptfoo.", "--format", metavar="FORMAT")
    ] = None,
    match: Annotated[Match | None, _reading("How an output is held against a reference answer.")] = None,
    sheet: Annotated[str | None, _reading("The sheet of a workbook.")] = None,
    header_row: Annotated[int | None, _reading("The number of the row with the headers.")] = None,
    delimiter: Annotated[str | None, _reading("One of , ; | and tab.")] = None,
    decimal: Annotated[DecimalMark | None, _reading("The decimal mark of the numbers.")] = None,
    encoding: Annotated[str | None, _reading("Such as windows-1250.")] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Check and store a test set, pipeline or recording as a version."""
    options = from_options(
        ImportOptions,
        {"columns": "--column"},
        columns=dict(map(_header_and_target, column or ())),
        format=as_format,
        match=match,
        sheet=sheet,
        header_row=header_row,
        delimiter="\t" if delimiter in ("tab", "\\t") else delimiter,
        decimal=decimal,
        encoding=encoding,
    )
    upload = prepare(
        path, _KINDS[kind] if kind else None, name, None if options == ImportOptions() else options
    )
    with Target(data_dir, config).connect() as client:
        version = upload.push(client)
    if as_json:
        print_json(version)
    else:
        _print_version(version)
        tell_notices(version, upload, say)


def _header_and_target(written: str) -> tuple[str, str]:
    header, _, target = written.rpartition("=")
    if not header:
        raise BadInputError.at(f"{written!r} must be HEADER=TARGET, such as Mail=input", field="--column")
    return header, target.strip()


def _print_version(version: Version) -> None:
    say(f"Pushed {version.kind.replace('_', ' ')} {version}", "bold")
    rows = [("Hash", version.hash)]
    if version.cases is not None:
        held_out = f", {version.held_out:,} held out" if version.held_out else ""
        rows.append(("Cases", f"{version.cases:,}{held_out}"))
    if version.passed_by_doing_nothing is not None:
        rows.append(("Doing nothing", f"passes {version.passed_by_doing_nothing:,}"))
    named = {"Tools": version.tools, "Customer's tools": version.customer_tools, "Steps": version.steps}
    for label, names in named.items():
        if names:
            rows.append((label, ", ".join(names)))
    for purpose, lock in version.dependencies.items():
        rows.append((f"Packages of the {purpose}", ", ".join(map(str, lock.packages))))
    pairs(rows)
    for case in version.broken_cases:
        say(f"Broken case {case.case_id}: {case.cause}", "yellow")
