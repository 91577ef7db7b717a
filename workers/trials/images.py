"""The image of each job that this worker is running."""

import threading
from functools import lru_cache

import sqlalchemy as sa

from orchestrator.database.engine import statement
from orchestrator.sandboxes import pinning
from workers.sandbox.backend import Backend

_JOBS_REMEMBERED = 1024


class Images:
    def __init__(self, engine: sa.Engine, backend: Backend) -> None:
        self._engine = engine
        self._backend = backend
        self._digest = lru_cache(_JOBS_REMEMBERED)(self._pinned)
        # A lock for each job, so that its first trials pull once, and a slow pull holds up no other job.
        self._turn = lru_cache(_JOBS_REMEMBERED)(lambda _: threading.Lock())

    def of_job(self, job_id: str, image: str | None) -> str | None:
        """Raises SandboxError."""
        if image is None and self._backend.offer.default_image is None:
            return None
        with self._turn(job_id):
            return self._digest(job_id, image)

    def _pinned(self, job_id: str, image: str | None) -> str | None:
        with statement(self._engine) as db:
            if digest := pinning.pinned(db, job_id):
                return digest
        if (digest := self._backend.pin(image)) is None:
            return None
        with statement(self._engine) as db:
            return pinning.pin(db, job_id, digest)
