"""The process that owns a stack: it starts the parts, restarts one that dies, and stops them all when the
last command has left. Its arguments are two descriptors, of the listening socket and of the folder's lock.
"""

import logging
import os
import pickle
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from logging.handlers import RotatingFileHandler

from orchestrator.errors import RefusalError
from orchestrator.text import mend
from trialyard.embedded.address import Address
from trialyard.embedded.control import Commands, Failed, Plan, Running
from trialyard.embedded.errors import StackError
from trialyard.embedded.folder import DataFolder
from trialyard.embedded.process import plain_environment
from trialyard.embedded.programs import Programs
from trialyard.embedded.roles import STOP_SECONDS, Keeper, Restartable, Role, start_api
from trialyard.embedded.servers import Postgres, Redis

LOG_BYTES = 5_000_000
_READY_SECONDS = 120

log = logging.getLogger("trialyard.embedded.supervisor")


class Supervisor:
    def __init__(self, plan: Plan, commands: Commands) -> None:
        self._plan = plan
        self._commands = commands
        self._folder = DataFolder(plan.folder)
        self._postgres = Postgres(Programs(plan.programs), self._folder.postgres)
        self._redis = Redis(Programs(plan.programs), self._folder.redis)
        self._roles: list[Role] = []
        self._told_to_stop = False

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        with ExitStack() as started:
            try:
                running = self._start(started)
                if self._become_ready(running.options.address):
                    log.info("%-9s | ready at %s", "stack", running.options.address.url)
                    self._commands.announce(running)
                    self._keep_up()
            except (StackError, RefusalError, OSError) as error:
                log.error("%-9s | %s", "stack", error)
                self._commands.any_left(0)  # the command that started us may not have been let in yet
                self._commands.announce(Failed(cause=mend(str(error))))
            finally:
                self._commands.admit_no_more()
        log.info("%-9s | stopped", "stack")

    def _start(self, started: ExitStack) -> Running:
        options = self._plan.options
        port = started.enter_context(options.address.reserve()).getsockname()[1]
        address = Address(host=options.address.host, port=port)
        with ThreadPoolExecutor() as pool:
            # Loading SQLAlchemy takes about as long as making and starting the servers.
            servers = [pool.submit(started.enter_context, each) for each in (self._postgres, self._redis)]
            from trialyard.embedded import database
        for server in servers:
            server.result()
        database_url = self._postgres.create_database("trialyard")
        database.prepare(database_url)
        token = database.install_token(database_url, self._folder, options.admin_token)
        started.callback(self._stop_roles)
        self._start_roles(address, database_url)
        return Running(
            options=options.model_copy(update={"address": address}),
            setup=self._plan.setup,
            token=token,
            database_url=database_url,
        )

    def _start_roles(self, address: Address, database_url: str) -> None:
        plan = self._plan
        urls = {"TRIALYARD_DATABASE_URL": database_url, "TRIALYARD_REDIS_URL": self._redis.url}
        # With none named, a worker would look for a settings file in the folder where it starts.
        config = plan.setup.config or os.devnull
        arguments = ["worker", f"--concurrency={plan.options.concurrency}", f"--config={config}"]
        for number in range(1, plan.options.workers + 1):
            self._roles.append(Role(f"worker {number}", arguments, plan.worker_environment | urls))
        self._roles.append(start_api(address, database_url, plan.setup.config, plan.sign_in_environment))
        environment = plain_environment() | plan.webhook_environment | urls
        self._roles.append(Role("scheduler", ["scheduler", f"--config={config}"], environment))

    def _become_ready(self, address: Address) -> bool:
        deadline = time.monotonic() + _READY_SECONDS
        while self._wanted(0.05):
            for part in self._parts():
                if not part.process.running:
                    raise part.process.failure()
            live = address.live()
            if live and live.workers >= self._plan.options.workers and live.schedulers:
                return True
            if time.monotonic() > deadline:
                late = self._roles[-2 if live is None else 0 if live.schedulers else -1]
                raise late.process.failure(f"was not ready after {_READY_SECONDS} s")
        return False

    def _keep_up(self) -> None:
        keepers = [Keeper(part) for part in self._parts()]
        while self._wanted(0.2):
            for keeper in keepers:
                keeper.check()

    def _stop_roles(self) -> None:
        for role in self._roles:
            role.process.ask_to_stop()
        deadline = time.monotonic() + STOP_SECONDS
        for role in self._roles:
            role.process.wait_or_kill(max(0, deadline - time.monotonic()))

    def _parts(self) -> list[Restartable]:
        return [self._postgres, self._redis, *self._roles]

    def _wanted(self, seconds: float) -> bool:
        return self._commands.any_left(seconds) and not self._told_to_stop

    def _on_signal(self, *_: object) -> None:
        self._told_to_stop = True


def _log_to(folder: DataFolder) -> None:
    handler = RotatingFileHandler(folder.log, maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8")
    logging.basicConfig(handlers=[handler], format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("trialyard").setLevel(logging.INFO)
    logging.raiseExceptions = False  # on a full disk they would go to stderr, which has no bound


def main() -> None:
    plan: Plan = pickle.load(sys.stdin.buffer)
    _log_to(DataFolder(plan.folder))
    commands = Commands(socket.socket(fileno=int(sys.argv[1])))
    Supervisor(plan, commands).run()
    # At once, so that the end of the last command's connection is the end of this process.
    os._exit(0)


if __name__ == "__main__":
    main()
