"""`trialyard serve`: keep the embedded stack up at a known address, and show its log."""

import contextlib
import logging
import os
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from trialyard.client import Client
from trialyard.embedded.control import Options, Running
from trialyard.embedded.errors import StackError
from trialyard.embedded.folder import DataFolder
from trialyard.embedded.locks import shared
from trialyard.embedded.roles import Keeper, start_api
from trialyard.embedded.setups import settings_file
from trialyard.embedded.stack import sign_in_environment, use

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Redis greets with advice on tuning the kernel. If it fails or ends, the stack says so in a line of its own.
_FROM_REDIS = re.compile(r"^\S+ \S+ redis +\| .*\n", re.MULTILINE)


class LogFollower:
    """What is added to a log from now on, across its rotations, but for Redis's own output."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._inode = self._offset = 0
        with contextlib.suppress(OSError):
            status = path.stat()
            self._inode, self._offset = status.st_ino, status.st_size

    def news(self) -> str:
        raw = b""
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
            inode = os.fstat(file.fileno()).st_ino
            if inode != self._inode:
                raw = self._rest_of_rotated()
                self._inode, self._offset = inode, 0
            file.seek(self._offset)
            added = file.read()
            whole_lines = added[: added.rfind(b"\n") + 1]
            self._offset += len(whole_lines)
            raw += whole_lines
        return _CONTROL_CHARACTER.sub("\ufffd", _FROM_REDIS.sub("", raw.decode(errors="replace")))

    def _rest_of_rotated(self) -> bytes:
        with contextlib.suppress(FileNotFoundError), Path(f"{self._path}.1").open("rb") as file:
            if os.fstat(file.fileno()).st_ino == self._inode:
                file.seek(self._offset)
                return file.read()
        return b""


def serve(folder: DataFolder, config: Path | None, options: Options) -> None:
    """Returns after SIGINT or SIGTERM."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    follower = LogFollower(folder.log)
    with (
        contextlib.suppress(KeyboardInterrupt),
        use(folder, config, options) as (running, link),
        shared(folder.serving),
        contextlib.ExitStack() as ours,
    ):
        url, keeper = running.options.address.url, None
        if not link.started_the_stack:
            _adopt(folder, running, options)
            if running.options.address != options.address:
                url, keeper = ours.enter_context(_another_api(running, settings_file(config), options))
        token = "the value of TRIALYARD_TOKEN" if options.admin_token else f"in {folder.token}"
        print(f"Trialyard is at {url}\nThe admin token is {token}")
        if sys.stdout.isatty():  # anywhere else, the link would lie in a log
            with Client(url, options.admin_token or running.token) as client:
                print(f"Sign in at {client.teams.sign_in_link()} or, later, with `trialyard open`")
        print("Press Ctrl-C to stop.", flush=True)
        while not link.stirs(0.2):
            print(follower.news(), end="", flush=True)
            if keeper:
                keeper.check()
        print(follower.news(), end="", flush=True)
        raise StackError(f"the stack's supervisor has ended; see {folder.log.parent}")


def _adopt(folder: DataFolder, running: Running, options: Options) -> None:
    from trialyard.embedded import database  # slow to import, and rarely needed here

    for name in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[name]  # libpq would apply the user's settings for some other database
    database.install_token(running.database_url, folder, options.admin_token)
    theirs = running.options
    if (theirs.workers, theirs.concurrency) != (options.workers, options.concurrency):
        print(
            f"A stack is already up on this data folder, with --workers {theirs.workers} "
            f"--concurrency {theirs.concurrency}. It keeps those until it stops.",
            file=sys.stderr,
        )


@contextlib.contextmanager
def _another_api(running: Running, config: Path | None, options: Options) -> Iterator[tuple[str, Keeper]]:
    """The stack's own API stays where it is, for the commands that are using it."""
    logging.basicConfig(stream=sys.stdout, format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("trialyard").setLevel(logging.INFO)
    with options.address.reserve() as holder:
        address = options.address.model_copy(update={"port": holder.getsockname()[1]})
        api = start_api(address, running.database_url, config, sign_in_environment(config))
        try:
            api.process.wait_until(lambda: address.live() is not None, 120)
            yield address.url, Keeper(api)
        finally:
            api.process.stop()
