"""The scheduler: fills the queue, frees expired leases, closes ended jobs, and wakes workers that have room.

It keeps nothing of its own, so any number may run.
"""

import signal
import threading
import time
from contextlib import closing, suppress

import psycopg
import sqlalchemy as sa
import structlog

from orchestrator import logs
from orchestrator.database.engine import OUTAGES, brief, connect, describe_outage, driver_of, statement
from orchestrator.database.migrate import require_current
from orchestrator.jobs import ending
from orchestrator.testsets import checks
from orchestrator.work import processes, queue
from orchestrator.work.processes import Process
from workers import bookkeeping, choosing, nightly, wakeups
from workers.pulse import Pulse
from workers.timing import lease_seconds
from workers.wakeups import Wakeups
from workers.webhooks_settings import Alerting

log = structlog.get_logger()

_TICK_SECONDS = 0.2
_HOUSEKEEPING_SECONDS = 1
_LEAVING_SECONDS = 5


def run(database_url: str, redis_url: str, alerting: Alerting, pulse: Pulse) -> None:
    logs.configure()
    leaving = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: leaving.set())
    engine = connect(database_url, pool_size=2, pre_ping=False, by_index=True)
    require_current(engine)
    with closing(Wakeups(redis_url)) as broker:
        scheduler = Scheduler(engine, broker, lease_seconds(), pulse)
        duties = [*nightly.duties(alerting), *bookkeeping.duties(), *choosing.duties()]
        duty_engine = connect(database_url, pool_size=4)
        threads = [duty.start(duty_engine, leaving) for duty in duties]
        scheduler.run_until(leaving)
    deadline = time.monotonic() + _LEAVING_SECONDS
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    duty_engine.dispose()
    engine.dispose()


class Scheduler:
    def __init__(self, engine: sa.Engine, broker: Wakeups, lease: float, pulse: Pulse) -> None:
        self._pulse = pulse
        self._engine = engine
        self._broker = broker
        self._lease = lease
        self._process = Process("scheduler")
        self._housekeeping_due = 0.0

    def run_until(self, leaving: threading.Event) -> None:
        log.info("scheduler started", id=self._process.id)
        grace = 0.0
        while not leaving.is_set():
            try:
                self._serve(leaving, reap_after=time.monotonic() + grace)
            except (*OUTAGES, psycopg.OperationalError) as error:
                log.warning(describe_outage(error))
                self._engine.dispose()
                self._pulse.beat()
                leaving.wait(1)
                # No worker could renew a lease meanwhile, so they get the time to.
                grace = self._lease
        with suppress(*OUTAGES), statement(self._engine) as db:
            processes.announce(db, self._process, 0)

    def _serve(self, leaving: threading.Event, reap_after: float) -> None:
        with statement(self._engine) as listener:
            listener.execute(sa.text(f"LISTEN {queue.CHANNEL}"))
            driver = driver_of(listener)
            try:
                while not leaving.is_set():
                    self._tick(reap=time.monotonic() >= reap_after)
                    self._pulse.beat()
                    list(driver.notifies(timeout=_TICK_SECONDS, stop_after=1))
            finally:
                listener.invalidate()

    def _tick(self, *, reap: bool) -> None:
        ending.close_ended(self._engine)
        with brief(self._engine) as db:
            queue.enqueue_backlogs(db)
        try:
            if time.monotonic() >= self._housekeeping_due:
                self._housekeeping_due = time.monotonic() + min(_HOUSEKEEPING_SECONDS, self._lease / 3)
                self._keep_house(reap=reap)
            self._wake_workers()
        except wakeups.OUTAGES as error:
            log.warning("Redis is unavailable", cause=str(error))
            time.sleep(1)

    def _keep_house(self, *, reap: bool) -> None:
        while reap:
            with brief(self._engine) as db:
                reap = queue.free_expired(db)
        with brief(self._engine) as db:
            processes.announce(db, self._process, self._lease)
            checks.drop_abandoned(db)
            departed = processes.forget_departed(db)
        for worker_id in departed:
            self._broker.forget(worker_id)

    def _wake_workers(self) -> None:
        with statement(self._engine) as db:
            wanted = {
                vacancy.worker_id: queue.count_ready(
                    db, vacancy.providers, vacancy.free_slots, but=vacancy.waiting_jobs
                )
                for vacancy in processes.vacancies(db)
            }
        for worker_id, count in wanted.items():
            if count:
                self._broker.send(worker_id, count - self._broker.waiting(worker_id))
