"""What the embedded stack writes to its database before the roles start."""

import contextlib
import os
from collections.abc import Iterator

import sqlalchemy as sa

from orchestrator.access import tokens
from orchestrator.database.engine import connect, naming_outages
from orchestrator.database.migrate import upgrade
from orchestrator.work.tables import processes
from trialyard.embedded.folder import DataFolder


def prepare(database_url: str) -> None:
    upgrade(database_url)
    # The processes of a stack that was killed still count as alive for a while. /readyz would answer for
    # them, and a job would be checked against their providers.
    seem_alive = processes.c.alive_until > sa.func.now()
    with _engine(database_url) as engine, engine.begin() as db:
        db.execute(sa.update(processes).where(seem_alive).values(alive_until=sa.func.now()))


def install_token(database_url: str, folder: DataFolder, given: str | None) -> str:
    """The given token, which is stored only as a hash; or else the folder's own, made if there is none."""
    secret = given or _read_token(folder) or _make_token(folder)
    with _engine(database_url) as engine:
        # Two names, so that a command run without TRIALYARD_TOKEN does not replace the token that was given.
        tokens.install(engine, "admin" if given else "local", secret)
    return secret


@contextlib.contextmanager
def _engine(database_url: str) -> Iterator[sa.Engine]:
    engine = connect(database_url)
    try:
        with naming_outages():
            yield engine
    finally:
        engine.dispose()


def _read_token(folder: DataFolder) -> str | None:
    with contextlib.suppress(FileNotFoundError):
        return folder.token.read_text().strip()
    return None


def _make_token(folder: DataFolder) -> str:
    secret, unfinished = tokens.new_secret(), folder.run / "token"
    with open(unfinished, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        print(secret, file=file)
    unfinished.replace(folder.token)
    return secret
