"""What the scheduler does beside dispatching. Each duty has a thread, so that a slow one holds up nothing."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import sqlalchemy as sa
import structlog

from orchestrator.database.engine import OUTAGES, describe_outage

log = structlog.get_logger()


@dataclass(frozen=True)
class Duty:
    """Several schedulers may do it at once, and any may die in the middle of it."""

    name: str
    work: Callable[[sa.Engine], None]
    every_seconds: float = 1

    def start(self, engine: sa.Engine, leaving: threading.Event) -> threading.Thread:
        thread = threading.Thread(target=self._repeat, args=(engine, leaving), name=self.name, daemon=True)
        thread.start()
        return thread

    def _repeat(self, engine: sa.Engine, leaving: threading.Event) -> None:
        while not leaving.is_set():
            try:
                self.work(engine)
            except OUTAGES as error:
                log.warning(describe_outage(error), duty=self.name)
            except Exception:
                log.exception("a duty failed", duty=self.name)
                leaving.wait(5)
            leaving.wait(self.every_seconds)
