"""The providers that a job may name."""

from collections.abc import Collection
from datetime import timedelta

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.errors import BadInputError, UnavailableError
from orchestrator.jobs.views import ProviderView
from orchestrator.providers.catalogue import Offer
from orchestrator.work import processes, tables

FIRST_WORKER_SECONDS = 55
"""How long a request waits for the first worker. Many load balancers give up after 60 seconds."""


def has_published(db: sa.Connection, *, within: float | None = None) -> bool:
    """Says whether any worker is known, or any that was alive within so many seconds."""
    workers = sa.exists().where(tables.processes.c.role == "worker")
    if within is not None:
        workers = workers.where(tables.processes.c.alive_until > sa.func.now() - timedelta(seconds=within))
    return bool(db.scalar(sa.select(workers)))


def published(db: sa.Connection) -> dict[str, Offer]:
    """By name. Where workers disagree, the newest one's settings count."""
    by_worker, _ = processes.offers_by_worker(db)
    return {offer.name: offer for worker in by_worker for offer in worker}


def offers(db: sa.Connection) -> dict[str, Offer]:
    """As `published`, for a caller who cannot go on before a worker has started."""
    found = published(db)
    if not found and not processes.offers_by_worker(db)[0]:
        raise UnavailableError("no worker has started yet, so no provider is known; run `trialyard worker`")
    return found


def require_one_worker(db: sa.Connection, providers: Collection[str]) -> None:
    """A trial runs on one worker, so a job whose providers are spread over several would wait for ever."""
    by_worker, _ = processes.offers_by_worker(db)
    if providers and not any({offer.name for offer in worker} >= set(providers) for worker in by_worker):
        message = f"no one worker has all of the job's providers: {', '.join(providers)}"
        raise BadInputError.at(message, field="models")


def list_providers(db: sa.Connection, caller: Caller) -> list[ProviderView]:
    caller.require("viewer")
    by_worker, alive = processes.offers_by_worker(db)
    every = [offer for worker in by_worker for offer in worker if offer.is_open_to(caller.project)]
    return [
        ProviderView(
            name=name,
            kind=offer.kind,
            models=offer.models,
            priced_models=sorted(offer.prices),
            workers=sum(other.name == name for other in every) if alive else 0,
        )
        for name, offer in sorted({offer.name: offer for offer in every}.items())
    ]
