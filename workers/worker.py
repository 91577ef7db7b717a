"""The worker process: a Celery worker whose threads each run one unit at a time."""

import gc
import os
import resource
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

import structlog
from celery import signals
from celery.worker import state as celery_state

from orchestrator import logs
from orchestrator.database.engine import OUTAGES, connect, describe_outage, naming_outages, statement
from orchestrator.database.migrate import require_current
from orchestrator.errors import UnavailableError
from orchestrator.sandboxes import owners
from orchestrator.targets import places
from orchestrator.work.processes import Process
from workers import wakeups
from workers.gateway.route import Traffic
from workers.gateway.sending import Endpoint, limits_of
from workers.hosts.allowed import AllowedHosts
from workers.leases import Leases
from workers.model_lists import following_lists
from workers.providers.offers import offer_of
from workers.providers.registry import open_provider
from workers.pulse import Pulse
from workers.sandbox.backend import Backend
from workers.sandbox.containers import Containers, Owner
from workers.sandbox.reaping import Reaper
from workers.sandbox.registry import open_backend
from workers.settings import Settings
from workers.targets.line import Target
from workers.timing import lease_seconds
from workers.trials.outside import Outside
from workers.trials.runner import Runner
from workers.wakeups import Wakeups

log = structlog.get_logger()

_DEAF_SECONDS = 60
_OPEN_FILES = 65_536 if sys.platform == "linux" else 10_240
_DATABASE_CONNECTIONS = 8


def run(
    database_url: str,
    redis_url: str,
    *,
    settings: Settings,
    bwrap: Callable[[], Path],
    concurrency: int,
    grace_seconds: float,
    pulse: Pulse,
) -> None:
    """`grace_seconds` is how long it lets its calls in flight finish, once told to leave."""
    logs.configure()
    # Each running trial holds a few files, so the usual soft limit of 1,024 is some 200 trials.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if most_files == resource.RLIM_INFINITY else min(most_files, _OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most_files))
    with ExitStack() as stack:
        engine, heartbeat_engine = (
            connect(database_url, pool_size=size, pre_ping=False, by_index=True)
            for size in (min(concurrency, _DATABASE_CONNECTIONS), 1)
        )
        stack.callback(engine.dispose)
        stack.callback(heartbeat_engine.dispose)
        require_current(engine)
        offers = [offer_of(name, provider) for name, provider in settings.providers.items()]
        offers += [target.offer(name) for name, target in settings.targets.items()]
        process = Process("worker", concurrency, offers)
        with naming_outages(), statement(engine) as db:
            owner = Owner(owners.installation(db), process.id)
            for name, target in settings.targets.items():
                places.set_width(db, target.offer(name).name, target.width)
        backend = stack.enter_context(closing(open_backend(settings.sandbox, owner, bwrap)))
        log.info("a sandbox ran", backend=backend.offer.backend, installation=owner.installation)
        if isinstance(backend, Containers):
            stack.enter_context(Reaper(engine, backend, lease_seconds()).running())
        traffic = stack.enter_context(closing(Traffic(redis_url)))
        endpoints = {
            name: Endpoint(
                provider,
                stack.enter_context(closing(open_provider(provider))),
                limits_of(name, provider),
                traffic,
            )
            for name, provider in settings.providers.items()
        }
        targets = {name: Target(target) for name, target in settings.targets.items()}
        outside = Outside(targets, AllowedHosts(settings.hosts))
        leases = Leases(heartbeat_engine, replace(process, sandbox=backend.offer), lease_seconds())
        stack.enter_context(following_lists(engine, settings.providers))
        broker = stack.enter_context(closing(Wakeups(redis_url)))
        # Most objects here are the libraries' own, or a starting state. Collections need not walk them often.
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)
        runner = Runner(engine, leases, backend, endpoints, outside, traffic)
        Worker(runner, leases, broker, backend, grace_seconds, pulse).run()


class Worker:
    def __init__(
        self,
        runner: Runner,
        leases: Leases,
        broker: Wakeups,
        backend: Backend,
        grace_seconds: float,
        pulse: Pulse,
    ) -> None:
        self._grace_seconds = grace_seconds
        self._pulse = pulse
        self._backend = backend
        self._runner = runner
        self._leases = leases
        self._broker = broker
        self._process = leases.process
        self._last_heard = time.monotonic()
        self._told_to_leave: float | None = None
        self._deaf = False
        self._stopped = threading.Event()

    def run(self) -> None:
        def run_unit() -> None:
            self._run_unit()

        self._broker.app.task(name=wakeups.TASK, shared=False)(run_unit)
        # Celery's own log set-up would replace ours; a receiver of this signal tells it not to.
        signals.setup_logging.connect(lambda **_: None, weak=False)
        signals.worker_shutting_down.connect(self._on_shutdown, weak=False)
        heartbeat = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        signals.worker_ready.connect(lambda **_: heartbeat.start(), weak=False)
        # Celery refuses root only for the sake of pickle, and these messages are JSON with no content.
        os.environ["C_FORCE_ROOT"] = "1"
        self._broker.app.Worker(
            hostname=self._process.id,
            queues=[wakeups.queue_of(self._process.id)],
            pool_cls="threads",
            concurrency=self._process.slots,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
            quiet=True,
        ).start()
        self._stopped.set()
        self._leases.leave(abort=True)
        with suppress(*OUTAGES):
            self._leases.beat()
        if self._deaf:
            raise UnavailableError("the worker no longer received its wake-ups from Redis; start it again")

    def _run_unit(self) -> None:
        self._last_heard = time.monotonic()
        try:
            found_work = self._told_to_leave is None and self._runner.run_one()
        except OUTAGES as error:
            log.warning(describe_outage(error))
            return
        # Waking itself keeps a slot busy without waiting for the scheduler, who makes up for any loss.
        if found_work and len(celery_state.reserved_requests) <= self._process.slots:
            with suppress(*wakeups.OUTAGES):
                self._broker.send(self._process.id)

    def _on_shutdown(self, **_: object) -> None:
        # This runs in a signal handler, so the heartbeat does the part that takes locks.
        self._told_to_leave = self._told_to_leave or time.monotonic()

    def _beat(self) -> None:
        log.info(
            "worker started", id=self._process.id, providers=[offer.name for offer in self._process.offers]
        )
        while not self._stopped.is_set():
            if self._told_to_leave is not None:
                self._leases.leave(abort=time.monotonic() - self._told_to_leave > self._grace_seconds)
                if isinstance(self._backend, Containers):
                    self._backend.leave()
            try:
                self._leases.beat()
            except OUTAGES as error:
                log.warning(describe_outage(error))
            except Exception:
                log.exception("a heartbeat failed")
            if self._told_to_leave is None:
                self._leave_if_deaf()
            self._pulse.beat()
            self._stopped.wait(min(0.5, self._leases.seconds / 5))

    def _leave_if_deaf(self) -> None:
        """A Celery consumer can reconnect and never consume again, so liveness is judged by progress."""
        if time.monotonic() - self._last_heard < _DEAF_SECONDS / 2:
            return
        try:
            ignored = self._broker.waiting(self._process.id) and len(self._leases) < self._process.slots
        except wakeups.OUTAGES:
            ignored = False
        if not ignored:
            self._last_heard = time.monotonic()
        elif time.monotonic() - self._last_heard > _DEAF_SECONDS:
            self._deaf = True
            os.kill(os.getpid(), signal.SIGTERM)
