"""The service itself: its health and its providers."""

from fastapi import APIRouter

from api.parameters import Asker, Database
from orchestrator.jobs.views import ProviderView
from orchestrator.providers import queries
from orchestrator.shapes import Page, Value
from orchestrator.work import processes

router = APIRouter(tags=["service"])


class Health(Value):
    status: str = "ok"


class Readiness(Health):
    workers: int
    schedulers: int


@router.get("/healthz")
async def health() -> Health:
    """The process is alive."""
    return Health()


@router.get("/readyz")
def readiness(engine: Database) -> Readiness:
    """The database answers. Workers and schedulers are counted, and the API is ready without them."""
    with engine.connect() as db:
        alive = processes.count_alive(db)
    return Readiness(workers=alive["worker"], schedulers=alive["scheduler"])


@router.get("/v1/providers")
def list_providers(engine: Database, caller: Asker) -> Page[ProviderView]:
    """The providers that workers have published. `replay` is always there too."""
    with engine.connect() as db:
        return Page(items=queries.list_providers(db, caller))
