"""The embedded database as one file, in the format of `pg_dump --format custom`."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.database.migrate import upgrade
from orchestrator.errors import BadInputError
from trialyard.embedded import programs
from trialyard.embedded.errors import StackError
from trialyard.embedded.folder import DataFolder
from trialyard.embedded.locks import try_lock
from trialyard.embedded.process import plain_environment
from trialyard.embedded.servers import Postgres

_DATABASE = "trialyard"
_SIGNATURE = b"PGDMP"


def back_up(folder: DataFolder, file: Path) -> None:
    """Of one moment, whether or not the stack is up. No job is started or held up."""
    if not (folder.postgres / "cluster").exists():
        raise BadInputError.at("holds no database to back up", file=str(folder.path))
    folder.prepare()
    with _database_of(folder) as url:
        dump(url, file)


def restore(folder: DataFolder, file: Path) -> None:
    """Into a folder that has no database, so that nothing can be overwritten. A failure leaves it so."""
    with file.open("rb") as source:
        if source.read(len(_SIGNATURE)) != _SIGNATURE:
            message = "is not a file from `trialyard backup` or `pg_dump --format custom`"
            raise BadInputError.at(message, file=str(file))
    folder.prepare()
    cluster, staging = folder.postgres / "cluster", folder.postgres / "restoring"
    taken = BadInputError.at("already holds a database; restore into a new folder", file=str(folder.path))
    if (held := try_lock(folder.run / "lock")) is None:
        raise taken
    with held:
        if cluster.exists():
            raise taken
        shutil.rmtree(staging, ignore_errors=True)
        try:
            with Postgres(programs.ensure(), staging) as postgres:
                url = postgres.create_database(_DATABASE)
                load(url, file)
                upgrade(url)
            (staging / "cluster").rename(cluster)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def dump(database_url: str, file: Path) -> None:
    """The file is readable only by its owner, and takes an earlier one's place only once it is whole."""
    if file.is_dir() or not file.parent.is_dir():
        raise BadInputError.at("must be a file in a folder that exists", file=str(file))
    descriptor, name = tempfile.mkstemp(prefix=f".{file.name}.", dir=file.parent)
    os.close(descriptor)
    unfinished = Path(name)
    try:
        # On standard output it would append its table of contents, instead of filling in the first.
        if complaint := _run("pg_dump", "--format=custom", f"--file={name}", database_url):
            raise StackError(f"{file} was not written: {complaint}")
        unfinished.replace(file)
    finally:
        unfinished.unlink(missing_ok=True)


def load(database_url: str, file: Path) -> None:
    options = ("--single-transaction", "--no-owner", "--no-privileges", "--dbname", database_url)
    if complaint := _run("pg_restore", *options, str(file.absolute())):
        raise BadInputError.at(f"was not restored: {complaint}", file=str(file))


@contextmanager
def _database_of(folder: DataFolder) -> Iterator[str]:
    if (held := try_lock(folder.run / "lock")) is None:
        sockets = (folder.postgres / "sockets").resolve()
        yield f"postgresql://trialyard@/{_DATABASE}?host={sockets}/postgres&port=5432"
        return
    # Postgres alone: a whole stack would go on with unfinished jobs, and spend money.
    with held, Postgres(programs.ensure(), folder.postgres) as postgres:
        yield postgres.url_of(_DATABASE)


def _run(program: str, *arguments: str) -> str | None:
    """What went wrong, if anything did."""
    command = [str(programs.ensure().path(program)), *arguments]
    ended = subprocess.run(command, env=plain_environment(), stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
    if ended.returncode == 0:
        return None
    return ended.stderr.decode(errors="replace").strip()[:1000] or f"{program} exited with {ended.returncode}"
