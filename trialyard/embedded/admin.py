"""The embedded stack's admin token."""

import contextlib
import os

from trialyard.embedded.folder import DataFolder


def install_token(database_url: str, folder: DataFolder, given: str | None) -> str:
    """The given token, which is stored only as a hash; or else the folder's own, made if there is none."""
    from orchestrator.access import tokens
    from orchestrator.database.engine import connect

    # Two names, so that a command run without TRIALYARD_TOKEN does not replace the token that was given.
    name, secret = (
        ("admin", given) if given else ("local", _read(folder) or _write(folder, tokens.new_secret()))
    )
    engine = connect(database_url)
    try:
        tokens.install(engine, name, secret)
    finally:
        engine.dispose()
    return secret


def _read(folder: DataFolder) -> str | None:
    with contextlib.suppress(FileNotFoundError):
        return folder.token.read_text().strip()
    return None


def _write(folder: DataFolder, secret: str) -> str:
    unfinished = folder.run / "token"
    with open(unfinished, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        print(secret, file=file)
    unfinished.replace(folder.token)
    return secret
