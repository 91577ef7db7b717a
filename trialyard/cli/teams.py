"""The commands for projects, tokens and the audit log."""

import re
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Annotated, Literal

import typer

from orchestrator.access.caller import Role
from orchestrator.access.views import AuditEntry, Project, ProjectSpec, TokenSpec
from orchestrator.errors import validated
from orchestrator.numerals import usd
from orchestrator.retention.views import ErasureSpec
from trialyard.cli.reading import AsJson
from trialyard.cli.target import DataDir, Target
from trialyard.cli.terminal import print_bytes, print_json, say, table, tell
from trialyard.client import Client

_PANEL = "Teams"
_ERASURES = re.compile(r"/test-sets/([^/]+)/erasures")

commands = typer.Typer()
project = typer.Typer(no_args_is_help=True, help="Make projects, and set their monthly budgets.")
token = typer.Typer(no_args_is_help=True, help="Make and revoke a project's tokens.")
commands.add_typer(project, name="project", rich_help_panel=_PANEL)
commands.add_typer(token, name="token", rich_help_panel=_PANEL)


@project.command("set")
def set_project(
    name: str,
    monthly_budget_usd: Annotated[str | None, typer.Option(help="An amount, or none.")] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Make a project, or change its budget."""
    given = {"monthly_budget_usd": None if monthly_budget_usd == "none" else monthly_budget_usd}
    spec = validated(ProjectSpec, {} if monthly_budget_usd is None else given)
    with Target(data_dir).connect() as client:
        made = client.teams.put_project(name, spec)
    if as_json:
        print_json(made)
    else:
        _print_projects([made])


@project.command("list")
def list_projects(as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """List projects, with what each has spent this month."""
    with Target(data_dir).connect() as client:
        found = list(client.teams.projects())
    (print_json if as_json else _print_projects)(found)


@token.command("create")
def create_token(
    name: str,
    role: Annotated[Role, typer.Option()],
    days: Annotated[
        int | None, typer.Option(min=1, max=36_500, help="When it expires. Default: never.")
    ] = None,
    all_projects: Annotated[bool, typer.Option("--all-projects", help="Let it act in any project.")] = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Make a token, and print its secret, which is never shown again."""
    expires_at = datetime.now(UTC) + timedelta(days) if days else None
    given = {"name": name, "role": role, "expires_at": expires_at, "all_projects": all_projects}
    spec = validated(TokenSpec, given)
    with Target(data_dir).connect() as client:
        made = client.teams.create_token(spec)
    if as_json:
        print_json(made)
    else:
        tell(f"The {made.role} token {made.name!r} of the project {made.project!r}. It is shown only now.")
        print_bytes(f"{made.secret}\n".encode())


@token.command("list")
def list_tokens(as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """List the project's tokens."""
    with Target(data_dir).connect() as client:
        found = list(client.teams.tokens())
    if as_json:
        print_json(found)
        return
    rows = (
        (one.name, one.role, "all" if one.all_projects else one.project, one.state, _when(one.expires_at))
        for one in found
    )
    table(("token", "=role", "projects", "=state", "=expires"), rows)


@token.command("revoke")
def revoke_token(name: str, data_dir: DataDir = None) -> None:
    """Stop a token from working, at once."""
    with Target(data_dir).connect() as client:
        say(f"Revoked the token {client.teams.revoke_token(name).name!r}.")


@commands.command(rich_help_panel=_PANEL)
def audit_log(
    kind: Literal["change", "held_out_read"] | None = None,
    actor: Annotated[str | None, typer.Option(help="A token's or a person's name.")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 50,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """List changes, overrides and reads of held-out cases, newest first."""
    with Target(data_dir).connect() as client:
        found = list(islice(client.teams.audit(kind=kind, actor=actor), limit))
    if as_json:
        print_json(found)
        return
    rows = (
        (_when(one.at), one.actor, one.action, _subject(one), str(one.status or "unknown")) for one in found
    )
    table(("=when", "who", "=action", "what", ">status"), rows)


@commands.command("open", rich_help_panel="Read results")
def open_web_app(
    page: Annotated[
        str | None, typer.Argument(help="Its path, such as /jobs. Default: the overview.")
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Open the web app in a browser, signed in. In a pipe, only print the link."""
    with Target(data_dir).connect(lasting=True) as client:
        open_signed_in(client, page)


def open_signed_in(client: Client, page: str | None = None) -> None:
    import webbrowser

    link = client.teams.sign_in_link(page)
    tell("This link signs you in. It works once, within five minutes.")
    print_bytes(f"{link}\n".encode())
    if sys.stdout.isatty():
        webbrowser.open(link)


def _subject(entry: AuditEntry) -> str:
    if entry.action == "erase_case" and (place := _ERASURES.search(entry.path)):
        # The request may have been refused as invalid, or blanked by a later erasure.
        with suppress(ValueError):
            return f"case {ErasureSpec.model_validate_json(entry.request or '').case_id!r} of {place[1]}"
        return f"a case of {place[1]}"
    return entry.result or entry.path


def _print_projects(found: list[Project]) -> None:
    rows = (
        (
            one.name,
            "at least " * bool(one.unpriced_this_month) + usd(one.spent_this_month_usd),
            "none" if (most := one.monthly_budget_usd) is None else usd(most),
        )
        for one in found
    )
    table(("project", ">spent this month", ">budget"), rows)


def _when(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else "never"
