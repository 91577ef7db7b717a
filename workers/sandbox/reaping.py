"""Removing the containers of workers that have died. Every worker does it, for its own installation."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
import structlog

from orchestrator.database.engine import OUTAGES, describe_outage, statement
from orchestrator.sandboxes import owners
from workers.sandbox.backend import SandboxError
from workers.sandbox.containers import Containers, Listed, label_value

log = structlog.get_logger()

# A worker is unknown while it starts, and again an hour after its death. No start takes this long.
_UNKNOWN_FOR = timedelta(hours=3)


class Reaper:
    def __init__(self, engine: sa.Engine, backend: Containers, lease_seconds: float) -> None:
        self._engine = engine
        self._backend = backend
        self._lease = timedelta(seconds=lease_seconds)
        self._suspects: set[str] = set()

    @contextmanager
    def running(self) -> Iterator[None]:
        stopped = threading.Event()

        def keep_sweeping() -> None:
            while not stopped.wait(self._lease.total_seconds()):
                self.sweep()

        threading.Thread(target=keep_sweeping, name="reaper", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def sweep(self) -> None:
        """It takes two sweeps in a row: just after an outage of the database, every worker looks dead."""
        suspects, self._suspects = self._suspects, set()
        try:
            listed = self._backend.listed()
            with statement(self._engine) as db:
                silences = {label_value(worker): time for worker, time in owners.silences(db).items()}
        except OUTAGES as error:
            log.warning(describe_outage(error))
            return
        except SandboxError as error:
            log.warning("abandoned sandboxes cannot be looked for", cause=str(error))
            return
        self._suspects = {each.name for each in listed if self._is_abandoned(each, silences.get(each.worker))}
        for name in (suspects & self._suspects) | set(self._backend.left_behind):
            log.info("removing an abandoned sandbox", name=name)
            self._backend.discard(name)

    def _is_abandoned(self, container: Listed, silence: timedelta | None) -> bool:
        if silence is None:
            return datetime.now(UTC) - container.created > _UNKNOWN_FOR
        # A worker that is leaving counts as gone at once, but still beats while it finishes its calls.
        return silence > self._lease
