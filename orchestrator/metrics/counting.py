"""Bringing the totals and the latest results up to date. Any number of processes may do it at once."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa
import structlog

from orchestrator.database.engine import OUTAGES, brief, snapshot, statement
from orchestrator.metrics import jobs
from orchestrator.metrics.calls import any_to_look_at, count_calls
from orchestrator.metrics.tables import call_cursor

log = structlog.get_logger()

_CALLS_AT_ONCE = 2000
_JOBS_AT_ONCE = 20
_SCRAPE_CALLS = 1000
_SCRAPE_JOBS = 5
_SCRAPE_TRIALS = 2000


def count_all_calls(engine: sa.Engine) -> None:
    while _count_calls(engine, _CALLS_AT_ONCE, "10s"):
        pass


def count_all_jobs(engine: sa.Engine) -> None:
    while _count_jobs(engine, _JOBS_AT_ONCE, None, "10s") == _JOBS_AT_ONCE:
        pass


def count_a_little(engine: sa.Engine) -> None:
    """So that a reader sees a job that has just ended. The scheduler does whatever this leaves."""
    try:
        with suppress(*OUTAGES):
            _count_calls(engine, _SCRAPE_CALLS, "100ms")
            _count_jobs(engine, _SCRAPE_JOBS, _SCRAPE_TRIALS, "100ms")
    except Exception:
        # Alerts travel in the scrape, and must not depend on this.
        log.exception("the totals could not be brought up to date")


def _count_calls(engine: sa.Engine, most: int, patience: str) -> bool:
    # Taking the lock is a write, which an idle service is spared.
    with statement(engine) as db:
        if not any_to_look_at(db):
            return False
    with _turn(engine, patience) as (db, last_id):
        return count_calls(db, last_id, most)


def _count_jobs(engine: sa.Engine, most: int, most_trials: int | None, patience: str) -> int:
    # A large job takes a while to read, so that is done before taking the lock.
    with snapshot(engine) as db:
        ended = jobs.read_uncounted(db, most, most_trials)
    for job in ended:
        with _turn(engine, patience) as (db, _):
            jobs.count_job(db, job)
    return len(ended)


@contextmanager
def _turn(engine: sa.Engine, patience: str) -> Iterator[tuple[sa.Connection, int]]:
    with brief(engine) as db:
        db.execute(sa.select(sa.func.set_config("lock_timeout", patience, True)))
        yield db, db.execute(sa.select(call_cursor.c.last_id).with_for_update()).scalar_one()
