"""A build's draft, as one attempt holds it. Each change is stored before anything rests on it."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import sqlalchemy as sa

from orchestrator.builds import changes
from orchestrator.builds.draft import Draft
from orchestrator.builds.views import BuildProgress, Dropped, Repair, Stage
from orchestrator.database.engine import statement
from orchestrator.work.lease import Lease

T = TypeVar("T")

AT_ONCE = 4


class Desk:
    def __init__(self, engine: sa.Engine, lease: Lease, progress: BuildProgress, draft: Draft) -> None:
        self.progress = progress
        self.draft = draft
        self._engine = engine
        self._lease = lease
        self._lock = threading.Lock()

    @contextmanager
    def changing(self, *, done: int = 0) -> Iterator[Draft]:
        with self._lock:
            yield self.draft
            self.progress = self.progress.model_copy(update={"done": self.progress.done + done})
            with statement(self._engine) as db:
                changes.save(db, self._lease, self.progress, self.draft)

    def reach(self, stage: Stage, done: int = 0, total: int = 0) -> None:
        with self.changing():
            self.progress = BuildProgress(stage=stage, done=done, total=total)

    def drop(self, dropped: Dropped, *, done: int = 0) -> None:
        with self.changing(done=done) as draft:
            draft.dropped.append(dropped)

    def note(self, repair: Repair) -> Repair:
        with self.changing() as draft:
            for earlier in draft.repairs:
                if (earlier.subject, earlier.round) == (repair.subject, repair.round):
                    return earlier
            draft.repairs.append(repair)
        return repair

    @contextmanager
    def searching(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.draft.search_seconds += time.monotonic() - started


def for_each(items: Sequence[T], work: Callable[[T], None]) -> None:
    """A few at a time. After an error no more start, and those under way are kept, being paid for."""
    failed = threading.Event()

    def guarded(item: T) -> None:
        try:
            if not failed.is_set():
                work(item)
        except BaseException:
            failed.set()
            raise

    with ThreadPoolExecutor(AT_ONCE, thread_name_prefix="build") as pool:
        futures = [pool.submit(guarded, item) for item in items]
    for future in futures:
        future.result()
