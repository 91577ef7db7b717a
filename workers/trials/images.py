"""The image of each job that this worker is running."""

import threading
from dataclasses import dataclass, field
from functools import lru_cache

import sqlalchemy as sa

from orchestrator.database.engine import statement
from orchestrator.sandboxes import pinning
from workers.interrupt import Interrupt
from workers.sandbox.backend import Backend, SandboxError

_JOBS_REMEMBERED = 1024


@dataclass
class _Turn:
    lock: threading.Lock = field(default_factory=threading.Lock)
    failure: SandboxError | None = None


class Images:
    def __init__(self, engine: sa.Engine, backend: Backend) -> None:
        self._engine = engine
        self._backend = backend
        self._digest = lru_cache(_JOBS_REMEMBERED)(self._pinned)
        # A lock for each job, so that its first trials pull once, and a slow pull holds up no other job.
        self._turn = lru_cache(_JOBS_REMEMBERED)(lambda _: _Turn())

    def of_job(self, job_id: str, image: str | None, interrupt: Interrupt) -> str | None:
        """Raises SandboxError. Those who waited for a pull that failed share its failure."""
        if image is None and self._backend.offer.default_image is None:
            return None
        turn = self._turn(job_id)
        earlier = turn.failure
        while not turn.lock.acquire(timeout=0.5):
            interrupt.check()
        try:
            if turn.failure is not earlier:
                raise SandboxError(str(turn.failure))
            try:
                return self._digest(job_id, image)
            except SandboxError as error:
                turn.failure = error
                raise
        finally:
            turn.lock.release()

    def _pinned(self, job_id: str, image: str | None) -> str | None:
        with statement(self._engine) as db:
            if digest := pinning.pinned(db, job_id):
                return digest
        if (digest := self._backend.pin(image)) is None:
            return None
        with statement(self._engine) as db:
            return pinning.pin(db, job_id, digest)
