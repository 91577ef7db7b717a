"""Using the embedded stack from a command: join the one that is up on a data folder, or start it.

with attach() as endpoint:
    client = Client(endpoint.url, endpoint.token)
"""

import contextlib
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import BinaryIO

from pydantic import ValidationError

from trialyard.embedded import programs, setups
from trialyard.embedded.control import MESSAGE, Failed, Message, Options, Plan, Running, Setup, socket_path
from trialyard.embedded.errors import StackError
from trialyard.embedded.folder import DataFolder
from trialyard.embedded.locks import is_held, try_lock
from trialyard.embedded.process import PACKAGE_ROOT, plain_environment

_NETWORK_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR")
_JOIN_SECONDS = 120  # longer than a stack takes to stop


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str = field(repr=False)
    lasting: bool
    """A `serve` holds the stack, so a job goes on after this command has left."""


@contextlib.contextmanager
def attach(data_dir: Path | None = None, config: Path | None = None) -> Iterator[Endpoint]:
    """Raises StackError, or BadInputError for a fault in the settings file."""
    folder = DataFolder.choose(data_dir)
    with use(folder, config, Options()) as (running, _):
        yield Endpoint(running.options.address.url, running.token, lasting=is_held(folder.serving))


class Link:
    """A command's connection to the supervisor."""

    def __init__(self, connection: socket.socket, reaper: threading.Thread | None = None) -> None:
        self._connection = connection
        self._lines = connection.makefile("rb", buffering=0)
        self._reaper = reaper

    @property
    def started_the_stack(self) -> bool:
        return self._reaper is not None

    def stirs(self, seconds: float) -> bool:
        """Whether there is something to hear within `seconds`. Once a stack is running, that is its end."""
        poller = select.poll()
        poller.register(self._connection, select.POLLIN)
        return bool(poller.poll(seconds * 1000))

    def hear(self) -> Message | None:
        line = self._line()
        try:
            return MESSAGE.validate_json(line) if line else None
        except ValidationError:
            raise StackError(
                "another version of Trialyard is using this data folder; stop it first"
            ) from None

    def leave(self) -> None:
        """If we are the last, this returns when every process of the stack has ended."""
        with self._connection, self._lines:
            with contextlib.suppress(OSError):
                self._connection.shutdown(socket.SHUT_WR)
            if not self.stirs(3):
                print("Waiting for the stack to stop; calls in flight may take 25 s.", file=sys.stderr)
            while line := self._line():
                with contextlib.suppress(ValidationError):
                    if MESSAGE.validate_json(line).kind == "staying":
                        return
        if self._reaper:
            self._reaper.join()

    def _line(self) -> bytes:
        try:
            return self._lines.readline()
        except ConnectionError:
            return b""


@contextlib.contextmanager
def use(folder: DataFolder, config: Path | None, options: Options) -> Iterator[tuple[Running, Link]]:
    """The options count only if this starts the stack."""
    setup = setups.ours(config)
    folder.prepare()
    deadline = time.monotonic() + _JOIN_SECONDS
    with _unwinding_on_sigterm():
        while time.monotonic() < deadline:
            link = _connect(folder) or _start(folder, setup, options)
            if link is None:
                time.sleep(0.05)  # one is stopping, or is about to listen
                continue
            try:
                message = link.hear()
                if isinstance(message, Running):
                    setups.compare(setup, message.setup, insist=config is not None)
                    yield message, link
                    return
                # If it was another command's stack that failed, ours may not.
                if link.started_the_stack:
                    raise _failure(folder, message)
            finally:
                link.leave()
    raise StackError(f"the stack in {folder.path} neither answers nor stops; see {folder.log}")


def _connect(folder: DataFolder) -> Link | None:
    connection = socket.socket(socket.AF_UNIX)
    try:
        with socket_path(folder) as path:
            connection.connect(path)
    except OSError:
        connection.close()
        return None
    return Link(connection)


def _start(folder: DataFolder, setup: Setup, options: Options) -> Link | None:
    plan = Plan(
        folder=folder.path,
        programs=programs.ensure().prefix,
        options=options,
        setup=setup,
        worker_environment=_worker_environment(),
        webhook_environment=_webhook_environment(setup),
        sign_in_environment=sign_in_environment(setup.config),
    )
    try:
        held = try_lock(folder.run / "lock")
        if held is None:
            return None
        with held:
            return _start_supervisor(folder, plan, held)
    except OSError as error:
        raise StackError(f"cannot start a stack in {folder.path}: {error}") from error


def _start_supervisor(folder: DataFolder, plan: Plan, held: BinaryIO) -> Link:
    with contextlib.ExitStack() as on_error, socket.socket(socket.AF_UNIX) as listener:
        # We connect before the supervisor exists, so that it has a command to see leaving whenever we die.
        connection = on_error.enter_context(socket.socket(socket.AF_UNIX))
        with socket_path(folder) as path:
            Path(path).unlink(missing_ok=True)
            listener.bind(path)
            listener.listen()
            connection.connect(path)
        descriptors = (listener.fileno(), held.fileno())
        with folder.supervisor_errors.open("wb") as errors:
            supervisor = subprocess.Popen(
                [sys.executable, "-m", "trialyard.embedded.supervisor", *map(str, descriptors)],
                cwd=PACKAGE_ROOT,
                env=plain_environment(),
                stdin=subprocess.PIPE,
                stdout=errors,
                stderr=errors,
                pass_fds=descriptors,
                start_new_session=True,
            )
        reaper = threading.Thread(target=supervisor.communicate, args=[pickle.dumps(plan)], daemon=True)
        reaper.start()
        on_error.pop_all()
    return Link(connection, reaper)


def _webhook_environment(setup: Setup) -> dict[str, str]:
    from workers.settings import load_alerting

    names = {*load_alerting(setup.config).variables, *_NETWORK_VARIABLES}
    return {name: value for name, value in os.environ.items() if name.upper() in names}


def sign_in_environment(config: Path | None) -> dict[str, str]:
    from workers.settings import load_sign_in

    oidc = load_sign_in(config).oidc
    names = {oidc.client_secret_env, *_NETWORK_VARIABLES} if oidc else set()
    return {name: value for name, value in os.environ.items() if name.upper() in names}


def _worker_environment() -> dict[str, str]:
    """Ours, with the keys. libpq's variables describe the user's own database and would override ours."""
    environment = {name: value for name, value in os.environ.items() if not _is_for_others(name)}
    if os.environ.get("TRIALYARD_BWRAP") and (bwrap := programs.installed_bwrap()):
        environment["TRIALYARD_BWRAP"] = str(bwrap)  # absolute, since the worker starts in another folder
    return environment


def _is_for_others(name: str) -> bool:
    libpq = name.startswith("PG") and not name.endswith("_KEY")
    return (
        libpq
        or name in ("TRIALYARD_TOKEN", "TRIALYARD_URL", "TRIALYARD_CONFIG")
        or name.startswith("CELERY_")
    )


def _failure(folder: DataFolder, message: Message | None) -> StackError:
    if isinstance(message, Failed):
        cause = message.cause
    else:
        last_lines = folder.supervisor_errors.read_text(errors="replace").splitlines()[-15:]
        cause = "\n  ".join(["its supervisor ended early", *last_lines])
    return StackError(f"the embedded stack did not start: {cause}\nIts log is {folder.log}")


@contextlib.contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """So that a command ended by SIGTERM waits for the stack, as after Ctrl-C."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _exit)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _exit(number: int, _: FrameType | None) -> None:
    raise SystemExit(128 + number)
