"""Having a worker check an environment in a sandbox, since nothing uploaded may run in the API."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa
from pydantic import TypeAdapter

from orchestrator.errors import UnavailableError
from orchestrator.testsets.cases import Action
from orchestrator.testsets.environment import EnvironmentCheck
from orchestrator.testsets.tables import checks
from orchestrator.work import processes, queue

PATIENCE = timedelta(minutes=15)
_WAIT_FOR_A_WORKER_SECONDS = 10
_ACTION_LISTS = TypeAdapter(list[tuple[Action, ...]])


@dataclass(frozen=True)
class Check:
    environment_hash: str
    files: Mapping[str, bytes]
    action_lists: Sequence[tuple[Action, ...]]
    image: str | None = None


def run(engine: sa.Engine, check: Check) -> EnvironmentCheck:
    row = {
        "environment_hash": check.environment_hash,
        "image": check.image,
        "paths": list(check.files),
        "contents": list(check.files.values()),
        "action_lists": _ACTION_LISTS.dump_python(list(check.action_lists), mode="json"),
    }
    with engine.begin() as db:
        check_id = db.execute(sa.insert(checks).values(row).returning(checks.c.id)).scalar_one()
        queue.enqueue_check(db, check_id)
    try:
        return _wait(engine, check_id)
    finally:
        with engine.begin() as db:
            queue.drop_checks(db, checks.c.id == check_id)


def load(db: sa.Connection, check_id: int) -> Check | None:
    """None when the upload has been given up."""
    row = db.execute(sa.select(checks).where(checks.c.id == check_id)).first()
    if row is None:
        return None
    files = dict(zip(row.paths, row.contents, strict=True))
    return Check(row.environment_hash, files, _ACTION_LISTS.validate_python(row.action_lists), row.image)


def drop_abandoned(db: sa.Connection) -> None:
    """Clear up after an API process that died while it waited."""
    queue.drop_checks(db, checks.c.created_at < sa.func.now() - 2 * PATIENCE)


def _wait(engine: sa.Engine, check_id: int) -> EnvironmentCheck:
    started = worker_seen = time.monotonic()
    while (waited := time.monotonic() - started) < PATIENCE.total_seconds():
        time.sleep(min(0.02 + waited / 10, 1))
        with engine.connect() as db:
            row = db.execute(sa.select(checks.c.result, checks.c.fault).where(checks.c.id == check_id)).one()
            if processes.count_alive(db)["worker"]:
                worker_seen = time.monotonic()
        if row.result is not None:
            return EnvironmentCheck.model_validate(row.result)
        if row.fault is not None:
            raise UnavailableError(f"the environment could not be checked: {row.fault}")
        if time.monotonic() - worker_seen > _WAIT_FOR_A_WORKER_SECONDS:
            raise UnavailableError("no worker is running to check the environment; run `trialyard worker`")
    raise UnavailableError(f"no worker finished checking the environment within {PATIENCE.seconds} s")
