"""Having a worker check uploaded code or resolve requirements, since nothing uploaded may run in the API."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa
from pydantic import TypeAdapter

from orchestrator.dependencies.locks import Lock, Resolution, Wanted
from orchestrator.errors import UnavailableError
from orchestrator.providers.queries import FIRST_WORKER_SECONDS
from orchestrator.testsets.environment import ActionList, EnvironmentCheck
from orchestrator.testsets.tables import checks
from orchestrator.work import processes, queue

PATIENCE = timedelta(minutes=15)
_ACTION_LISTS = TypeAdapter(list[ActionList])


@dataclass(frozen=True)
class Check:
    environment_hash: str
    files: Mapping[str, bytes]
    action_lists: Sequence[ActionList]
    image: str | None = None
    lock: Lock | None = None


@dataclass(frozen=True)
class Requirements:
    wanted: Sequence[Wanted]
    image: str | None


def run(engine: sa.Engine, check: Check, subject: str = "the environment") -> EnvironmentCheck:
    row = {
        "environment_hash": check.environment_hash,
        "image": check.image,
        "paths": list(check.files),
        "contents": list(check.files.values()),
        "action_lists": _ACTION_LISTS.dump_python(list(check.action_lists), mode="json"),
        "lock": check.lock and check.lock.model_dump(mode="json"),
    }
    return EnvironmentCheck.model_validate(_ask(engine, row, subject))


def resolve(engine: sa.Engine, requirements: Requirements) -> Resolution:
    wanted = [line.model_dump(mode="json") for line in requirements.wanted]
    row = {"requirements": wanted, "image": requirements.image}
    return Resolution.model_validate(_ask(engine, row, "the requirements"))


def _ask(engine: sa.Engine, row: Mapping[str, object], subject: str) -> object:
    with engine.begin() as db:
        check_id = db.execute(sa.insert(checks).values(row).returning(checks.c.id)).scalar_one()
        queue.enqueue_check(db, check_id)
    try:
        return _wait(engine, check_id, subject)
    finally:
        with engine.begin() as db:
            queue.drop_checks(db, checks.c.id == check_id)


def load(db: sa.Connection, check_id: int) -> Check | Requirements | None:
    """None when the upload has been given up."""
    row = db.execute(sa.select(checks).where(checks.c.id == check_id)).first()
    if row is None:
        return None
    if row.requirements:
        return Requirements([Wanted.model_validate(line) for line in row.requirements], row.image)
    lock = row.lock and Lock.model_validate(row.lock)
    files = dict(zip(row.paths, row.contents, strict=True))
    return Check(
        row.environment_hash, files, _ACTION_LISTS.validate_python(row.action_lists), row.image, lock
    )


def drop_abandoned(db: sa.Connection) -> None:
    """Clear up after an API process that died while it waited."""
    queue.drop_checks(db, checks.c.created_at < sa.func.now() - 2 * PATIENCE)


def _wait(engine: sa.Engine, check_id: int, subject: str) -> object:
    started = worker_seen = time.monotonic()
    while (waited := time.monotonic() - started) < PATIENCE.total_seconds():
        time.sleep(min(0.02 + waited / 10, 1))
        with engine.connect() as db:
            row = db.execute(sa.select(checks.c.result, checks.c.fault).where(checks.c.id == check_id)).one()
            if processes.count_alive(db)["worker"]:
                worker_seen = time.monotonic()
        if row.result is not None:
            return row.result
        if row.fault is not None:
            raise UnavailableError(f"{subject} could not be checked: {row.fault}")
        if time.monotonic() - worker_seen > FIRST_WORKER_SECONDS:
            raise UnavailableError(f"no worker is running to check {subject}; run `trialyard worker`")
    raise UnavailableError(f"no worker finished checking {subject} within {PATIENCE.seconds} s")
