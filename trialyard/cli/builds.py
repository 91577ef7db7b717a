"""Building a test set from a written policy."""

import re
import uuid
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from orchestrator.builds import spec as limits
from orchestrator.builds.spec import BuildSpec, Policy, ResumeSpec
from orchestrator.builds.views import UNBUILDABLE, Build
from orchestrator.documents import decode, read_json, unix_line_ends
from orchestrator.errors import BadInputError, problems_of, validated
from orchestrator.numerals import usd
from trialyard.builds import Builds
from trialyard.cli.build_folder import BuildFolder
from trialyard.cli.build_text import print_build, print_list, show_progress
from trialyard.cli.exits import Exit
from trialyard.cli.following import termination_as_interrupt
from trialyard.cli.reading import AsJson
from trialyard.cli.target import Config, DataDir, Target
from trialyard.cli.terminal import print_json, tell
from trialyard.client import NoServiceError

_PANEL = "Build from a policy"

BuildId = Annotated[str, typer.Argument(metavar="BUILD", help="A build's id.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the test set to.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite files in DIR that have been edited.")]

commands = typer.Typer()
build_commands = typer.Typer(no_args_is_help=True, help="List, show, resume and cancel what `build` started.")
commands.add_typer(build_commands, name="builds", rich_help_panel=_PANEL)


@commands.command(rich_help_panel=_PANEL)
def build(
    policies: Annotated[list[Path], typer.Argument(metavar="POLICY...", help="Text or Markdown files.")],
    tools: Annotated[Path, typer.Option(metavar="TOOLS.json", help="An OpenAI, Anthropic or MCP tool list.")],
    model: Annotated[str, typer.Option(metavar="PROVIDER/MODEL", help="The model that writes it.")],
    out: Out,
    budget_usd: Annotated[
        str | None,
        typer.Option(metavar="USD", help=f"The most to spend; {limits.DEFAULT_BUDGET_USD} if left out."),
    ] = None,
    scenarios: Annotated[
        int, typer.Option(min=1, max=limits.MAX_SCENARIOS, help="How many to aim for.")
    ] = limits.DEFAULT_SCENARIOS,
    repairs: Annotated[
        int, typer.Option(min=0, max=limits.MAX_REPAIRS, help="How often a bad reply is sent back.")
    ] = limits.DEFAULT_REPAIRS,
    max_tokens: Annotated[int, typer.Option(min=1, help="The longest reply.")] = limits.DEFAULT_MAX_TOKENS,
    force: Force = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Turn a written policy and a list of tools into an environment with proven scenarios."""
    asked = {
        "name": re.sub(r"[^A-Za-z0-9._-]+", "-", out.resolve().name).strip("._-")[:100] or "built",
        "model": {"model": model, "max_tokens": max_tokens},
        "policies": list(map(_policy, policies)),
        "tools": _tools(tools),
    }
    spec = validated(
        BuildSpec, asked | {"budget_usd": budget_usd, "scenarios": scenarios, "repairs": repairs}
    )
    folder, target, key = BuildFolder(out, force), Target(data_dir, config), str(uuid.uuid4())
    folder.require_unedited()
    with target.connect() as client:
        section = client.builds

        def start() -> Build:
            return section.start(spec, idempotency_key=key)

        # It may have started although its id never arrived. The same key finds it.
        _see_through(section, target, start, lambda: start().id, folder, as_json)


@build_commands.command("list")
def list_builds(
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many to show.")] = 20,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """List builds, newest first."""
    with Target(data_dir, config).connect() as client:
        found = list(islice(client.builds.list(), limit))
    (print_json if as_json else print_list)(found)


@build_commands.command()
def show(
    build_id: BuildId,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write what is built so far there.")] = None,
    force: Force = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Print what a build has kept, assumed and dropped."""
    target = Target(data_dir, config)
    with target.connect() as client:
        folder = BuildFolder(out, force) if out else None
        _present(client.builds, target, client.builds.get(build_id), folder, as_json)


@build_commands.command()
def resume(
    build_id: BuildId,
    out: Out,
    budget_usd: Annotated[
        str | None, typer.Option(metavar="USD", help="A new total, with what is spent.")
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Go on with a build that stopped, or follow one that is running. Stored replies are reused."""
    spec = validated(ResumeSpec, {"budget_usd": budget_usd})
    folder, target = BuildFolder(out, force), Target(data_dir, config)
    folder.require_unedited()
    with target.connect() as client:
        section = client.builds

        def go_on() -> Build:
            found = section.get(build_id)
            return section.resume(build_id, spec) if found.stop or budget_usd else found

        _see_through(section, target, go_on, lambda: build_id, folder, as_json)


@build_commands.command()
def cancel(
    build_id: BuildId, as_json: AsJson = False, data_dir: DataDir = None, config: Config = None
) -> None:
    """Stop a build. What it has built is kept, and it can be resumed."""
    with Target(data_dir, config).connect() as client:
        (print_json if as_json else print_build)(client.builds.cancel(build_id))


def _policy(path: Path) -> Policy:
    text = unix_line_ends(decode(str(path), path.read_bytes()))
    try:
        return Policy(name=path.name[-100:], text=text)
    except ValidationError as error:
        raise BadInputError.at(problems_of(error)[0].message, file=str(path)) from None


def _tools(path: Path) -> object:
    # Slow to import. The service checks the list too, but cannot name its file.
    from orchestrator.builds.tool_lists import read_tools

    listed = read_json(str(path), path.read_bytes())
    read_tools(listed, file=str(path))
    return listed


def _see_through(
    section: Builds,
    target: Target,
    begin: Callable[[], Build],
    find_id: Callable[[], str],
    folder: BuildFolder,
    as_json: bool,
) -> None:
    begun = None
    try:
        with termination_as_interrupt():
            begun = begin()
            tell(f"Build {begun.id}: budget {usd(begun.budget_usd)}", "dim")
            show_progress(section.watch(begun.id))
    except KeyboardInterrupt:
        tell("Cancelling the build...", "yellow")
        cancelled = section.cancel(begun.id if begun else find_id())
        tell(f"Go on with it: {target.command('builds', 'resume', cancelled.id, '--out', str(folder.root))}")
        raise typer.Exit(Exit.INTERRUPTED) from None
    except NoServiceError:
        if begun:
            command = target.command("builds", "resume", begun.id, "--out", str(folder.root))
            tell(f"It may still be running: {command}", "yellow")
        raise
    _present(section, target, section.get(begun.id), folder, as_json)


def _present(
    section: Builds, target: Target, build: Build, folder: BuildFolder | None, as_json: bool
) -> None:
    (print_json if as_json else print_build)(build)
    if folder and (files := section.files(build.id)):
        try:
            folder.write(files)
        except (BadInputError, OSError):
            tell(f"The build is kept: {target.command('builds', 'show', build.id, '--out', 'DIR')}", "yellow")
            raise
        tell(f"\nWrote {folder.root}. Read {folder.root / 'build' / 'assumptions.md'} first.")
    if build.stop and build.stop.kind != UNBUILDABLE:
        more = ("--budget-usd", "USD") if build.stop.kind == "budget" else ()
        command = target.command(
            "builds", "resume", build.id, "--out", str(folder.root) if folder else "DIR", *more
        )
        tell(f"Go on from what was built: {command}")
    if build.status != "finished":
        raise typer.Exit(Exit.INCOMPLETE)
