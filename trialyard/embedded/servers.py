"""Postgres and Redis for one user. They listen on no port, only on a socket in a private folder.

with Postgres(programs.ensure(), folder) as postgres:
    url = postgres.create_database()
"""

import contextlib
import os
import re
import shutil
import signal
import socket
import tempfile
import uuid
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

import psutil
import psycopg
from psycopg import sql

from trialyard.embedded import launcher
from trialyard.embedded.errors import StackError
from trialyard.embedded.locks import lock
from trialyard.embedded.process import Process
from trialyard.embedded.programs import POSTGRES_MAJOR, Programs

_SOCKETS_PREFIX = "trialyard-"
_START_SECONDS = 300  # recovery after a crash can be slow


class Server(ABC):
    """Entering starts it and leaving stops it. In between, `stop` and `start` keep the same `url`."""

    _stop_signal = signal.SIGTERM
    _sockets: Path
    process: Process

    def __init__(self, programs: Programs, folder: Path) -> None:
        self._programs = programs
        self._folder = folder.resolve()
        self._started = False

    @property
    @abstractmethod
    def url(self) -> str: ...

    @abstractmethod
    def _launch(self, held: int) -> Process: ...

    @abstractmethod
    def _answers(self) -> bool: ...

    def __enter__(self) -> Self:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with lock(self._folder / "lock", 60):
            self._remove_sockets()
            self._sockets = Path(tempfile.mkdtemp(prefix=_SOCKETS_PREFIX, dir=_short_temporary_folder()))
            (self._folder / "sockets").symlink_to(self._sockets)
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._remove_sockets()

    def start(self) -> None:
        if self._started and self.process.running:
            return
        # The server inherits the lock, so that none starts while any process of an earlier one is left.
        with lock(self._folder / "lock", 60) as held:
            self.process = self._launch(held.fileno())
            self._started = True
        self.process.wait_until(self._answers, _START_SECONDS)

    def stop(self) -> None:
        if self._started:
            self.process.stop(self._stop_signal)
            self._started = False

    def _remove_sockets(self) -> None:
        """Ours, or those that a killed process left."""
        link = self._folder / "sockets"
        if link.is_symlink():
            target = link.readlink()
            with contextlib.suppress(FileNotFoundError):
                if target.name.startswith(_SOCKETS_PREFIX) and target.lstat().st_uid == os.geteuid():
                    shutil.rmtree(target)
            link.unlink()


class Redis(Server):
    """It keeps nothing on disk: Postgres is the only truth."""

    @property
    def url(self) -> str:
        return f"unix://{self._sockets}/redis"

    def _launch(self, held: int) -> Process:
        command = [
            *(str(self._programs.path("redis-server")), "--port", "0", "--dir", str(self._sockets)),
            *("--unixsocket", f"{self._sockets}/redis", "--unixsocketperm", "700"),
            *("--save", "", "--appendonly", "no", "--loglevel", "warning"),
        ]
        return Process("redis", command, environment={"LC_ALL": "C"}, keep_open=[held])

    def _answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as connection, contextlib.suppress(OSError):
            connection.settimeout(5)
            connection.connect(f"{self._sockets}/redis")
            connection.sendall(b"PING\r\n")
            return connection.recv(16).startswith(b"+PONG")
        return False


class Postgres(Server):
    _stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave

    @property
    def url(self) -> str:
        return self.url_of("postgres")

    def url_of(self, database: str) -> str:
        return f"postgresql://trialyard@/{database}?host={self._sockets}/postgres&port=5432"

    def create_database(self, name: str | None = None) -> str:
        """The URL of a new, empty database; or, given a name, of that one, made if it is missing."""
        name = name or f"db_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            if not connection.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount:
                connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return self.url_of(name)

    def drop_database(self, url: str) -> None:
        name = str(psycopg.conninfo.conninfo_to_dict(url)["dbname"])
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(sql.SQL("DROP DATABASE {} WITH (FORCE)").format(sql.Identifier(name)))

    def _launch(self, held: int) -> Process:
        cluster = self._folder / "cluster"
        check_major(self._folder)
        if not cluster.exists():
            self._initialise(cluster, held)
        _remove_stale_pid_file(cluster)
        sockets = _fresh_folder(self._sockets / "postgres")
        arguments = ["-D", str(cluster), "-k", str(sockets), "-c", "listen_addresses=", "-c", "port=5432"]
        return self._run("postgres", arguments, [cluster, sockets], held)

    def _initialise(self, cluster: Path, held: int) -> None:
        unfinished = _fresh_folder(cluster.with_suffix(".new"))
        arguments = [
            *(
                "--pgdata",
                str(unfinished),
                "--username=trialyard",
                "--auth-local=trust",
                "--auth-host=reject",
            ),
            *("--encoding=UTF8", "--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"),
            *("--set=max_connections=200", "--set=timezone=UTC", "--set=log_timezone=UTC"),
            *("--set=log_checkpoints=off", "--no-instructions"),
        ]
        self._run("initdb", arguments, [unfinished], held).finish(_START_SECONDS)
        unfinished.rename(cluster)

    def _run(self, program: str, arguments: list[str], folders: list[Path], held: int) -> Process:
        as_root = os.geteuid() == 0  # which Postgres refuses to run as
        if as_root:
            for folder in folders:
                _hand_over(folder)
        return Process(
            program,
            [self._programs.path(program), *arguments],
            environment={"LC_ALL": "C", "TZ": "UTC"},
            if_orphaned=signal.SIGINT,
            unprivileged_in=[self._programs.prefix, *folders] if as_root else [],
            keep_open=[held],
        )

    def _answers(self) -> bool:
        # As pg_ctl does. Trying to connect instead would log a fatal error for each try that came too early.
        lines = _pid_file_lines(self._folder / "cluster")
        return len(lines) > 7 and lines[0] == b"%d" % self.process.pid and lines[7].strip() == b"ready"


def check_major(folder: Path) -> None:
    """Refuse the folder of a `Postgres` whose files this version cannot open."""
    version = folder / "cluster" / "PG_VERSION"
    if version.exists() and (major := version.read_text().strip()) != str(POSTGRES_MAJOR):
        raise StackError(
            f"{version.parent} was made by Postgres {major}, and this Trialyard runs Postgres "
            f"{POSTGRES_MAJOR}. Use another data folder, or move the data over with pg_dump."
        )


def _pid_file_lines(cluster: Path) -> list[bytes]:
    try:
        return (cluster / "postmaster.pid").read_bytes().splitlines()
    except FileNotFoundError:
        return []


def _remove_stale_pid_file(cluster: Path) -> None:
    """After a reboot its number may be another process's, which Postgres would take for a running server."""
    lines = _pid_file_lines(cluster)
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        if lines and cluster.samefile(psutil.Process(int(lines[0])).cwd()):
            return  # started by hand; Postgres will say so
    (cluster / "postmaster.pid").unlink(missing_ok=True)


def _hand_over(folder: Path) -> None:
    user = launcher.unprivileged_user()
    if folder.stat().st_uid != user:
        # All of it, since a copy restored by root is root's. The folder is last: it shows this is done.
        for path in (*folder.rglob("*"), folder):
            os.chown(path, user, launcher.GROUP, follow_symlinks=False)


def _fresh_folder(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    return folder


def _short_temporary_folder() -> Path:
    """A socket's path has room for 107 bytes, and ours go into URLs."""
    usual = Path(tempfile.gettempdir()).resolve()
    return usual if re.fullmatch(r"[\w/.-]{1,50}", str(usual), re.ASCII) else Path("/tmp").resolve()
