"""Which service a command talks to: the one at TRIALYARD_URL, or else the embedded stack."""

import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.errors import BadInputError
from trialyard.cli.terminal import err, tell
from trialyard.client import Client

_PANEL = "Embedded stack"
DataDir = Annotated[
    Path | None,
    typer.Option(help="Use the embedded stack whose data is in this folder.", rich_help_panel=_PANEL),
]
Config = Annotated[
    Path | None, typer.Option(help="The trialyard.toml that names its providers.", rich_help_panel=_PANEL)
]


@dataclass(frozen=True)
class Target:
    data_dir: Path | None = None
    config: Path | None = None

    @contextmanager
    def connect(self, *, lasting: bool = False) -> Iterator[Client]:
        """With `lasting`, refuse a stack that would stop when this command ends."""
        url = os.environ.get("TRIALYARD_URL")
        with self._remote(url) if url and self.data_dir is None else self._embedded(lasting) as client:
            yield client

    def command(self, *words: str | int) -> str:
        """A command line that reaches the same service."""
        options = ("--data-dir", self.data_dir) if self.data_dir else ()
        return shlex.join(map(str, ("trialyard", *words, *options)))

    def _remote(self, url: str) -> Client:
        if self.config:
            tell("--config is not used: the service at TRIALYARD_URL has its own settings.", "yellow")
        if not (token := os.environ.get("TRIALYARD_TOKEN")):
            raise BadInputError.at("TRIALYARD_URL is set, so TRIALYARD_TOKEN must be set too")
        return _client(url, token)

    @contextmanager
    def _embedded(self, lasting: bool) -> Iterator[Client]:
        # Slow to import, and a remote service needs none of it.
        from trialyard.embedded.control import Options
        from trialyard.embedded.folder import DataFolder
        from trialyard.embedded.stack import use

        with ExitStack() as held:
            with err.status("Starting the embedded stack"):
                folder = DataFolder.choose(self.data_dir)
                running, link = held.enter_context(use(folder, self.config, Options()))
            if lasting and link.started_the_stack:
                raise BadInputError.at(
                    "a schedule, a browser, or a job with --detach, needs a service that outlives this "
                    f"command: start `{self.command('serve')}` first, or set TRIALYARD_URL",
                )
            with _client(running.options.address.url, running.token) as client:
                yield client


def _client(url: str, token: str) -> Client:
    try:
        return Client(url, token, project=os.environ.get("TRIALYARD_PROJECT") or None)
    except ValueError as error:
        raise BadInputError.at(
            f"check TRIALYARD_URL, TRIALYARD_TOKEN and TRIALYARD_PROJECT: {error}"
        ) from None
