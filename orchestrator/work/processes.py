"""Which workers and schedulers are alive."""

import secrets
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.jobs.views import Waiting
from orchestrator.providers.catalogue import Offer
from orchestrator.sandboxes.offer import SandboxOffer
from orchestrator.work.tables import processes

_ALIVE = processes.c.alive_until > sa.func.now()

_VACANCIES = sa.text("""
    SELECT id, slots - coalesce(held, 0) AS free, providers, waits FROM processes LEFT JOIN (
        SELECT worker_id, count(*) AS held FROM units WHERE worker_id IS NOT NULL GROUP BY worker_id
    ) busy ON worker_id = id
    WHERE alive_until > now() AND slots > coalesce(held, 0)
""")

_STAY_ALIVE = sa.text(
    "UPDATE processes SET alive_until = now() + make_interval(secs => :seconds) WHERE id = :id"
)


@dataclass(frozen=True)
class Process:
    role: Literal["worker", "scheduler"]
    slots: int = 0
    offers: Sequence[Offer] = ()
    id: str = field(default_factory=lambda: f"{socket.gethostname()}-{secrets.token_hex(4)}")
    sandbox: SandboxOffer | None = None


@dataclass(frozen=True)
class Vacancy:
    worker_id: str
    free_slots: int
    providers: list[str]
    waiting_jobs: list[str]
    """More trials of these would only wait."""


def announce(db: sa.Connection, process: Process, seconds: float) -> None:
    """Say that the process will be alive for this long. Zero says that it has left."""
    if not db.execute(_STAY_ALIVE, {"id": process.id, "seconds": seconds}).rowcount:
        until = {"alive_until": sa.func.now() + timedelta(seconds=seconds)}
        offers = [offer.model_dump(mode="json") for offer in process.offers]
        row = {"id": process.id, "role": process.role, "slots": process.slots, "providers": offers}
        row["sandbox"] = process.sandbox and process.sandbox.model_dump(mode="json")
        db.execute(insert(processes).values(row | until).on_conflict_do_nothing())


def publish_waits(db: sa.Connection, worker_id: str, waits: Mapping[str, Waiting]) -> None:
    shown = {job_id: waiting.model_dump(mode="json") for job_id, waiting in waits.items()}
    db.execute(sa.update(processes).where(processes.c.id == worker_id).values(waits=shown or None))


def waits(db: sa.Connection) -> dict[str, Waiting]:
    """By job. Of what several workers say, the longest wait."""
    published = db.scalars(sa.select(processes.c.waits).where(_ALIVE, processes.c.waits.is_not(None)))
    found = [
        (job_id, Waiting.model_validate(each)) for by_job in published for job_id, each in by_job.items()
    ]
    return dict(sorted(found, key=lambda pair: pair[1].since, reverse=True))


def count_alive(db: sa.Connection) -> dict[str, int]:
    query = sa.select(processes.c.role, sa.func.count().label("n")).where(_ALIVE).group_by(processes.c.role)
    return {"worker": 0, "scheduler": 0} | {row.role: row.n for row in db.execute(query)}


def count_slots(db: sa.Connection) -> int:
    return db.scalar(sa.select(sa.func.sum(processes.c.slots)).where(_ALIVE)) or 0


def vacancies(db: sa.Connection) -> list[Vacancy]:
    rows = db.execute(_VACANCIES)
    return [
        Vacancy(row.id, row.free, [offer["name"] for offer in row.providers], list(row.waits or ()))
        for row in rows
    ]


def offers_by_worker(db: sa.Connection) -> tuple[list[list[Offer]], bool]:
    """What the live workers offer, oldest first, and True; with none alive, the last to go, and False.

    The second keeps a job from being refused while the workers restart.
    """
    workers = sa.select(processes.c.providers).where(processes.c.role == "worker")
    live = db.scalars(workers.where(_ALIVE).order_by(processes.c.started_at)).all()
    found = live or db.scalars(workers.order_by(processes.c.alive_until.desc()).limit(1)).all()
    return [[Offer.model_validate(offer) for offer in offers] for offers in found], bool(live)


def sandbox_offers(db: sa.Connection) -> list[SandboxOffer]:
    query = sa.select(processes.c.sandbox).where(_ALIVE, processes.c.sandbox.is_not(None))
    return [SandboxOffer.model_validate(offer) for offer in db.scalars(query)]


def forget_departed(db: sa.Connection) -> list[str]:
    long_gone = processes.c.alive_until < sa.func.now() - timedelta(hours=1)
    return list(db.scalars(sa.delete(processes).where(long_gone).returning(processes.c.id)))
