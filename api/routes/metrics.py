"""Metrics, and the lifecycle of models."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from api.parameters import Asker, Database
from orchestrator.lifecycle import queries
from orchestrator.lifecycle.views import ModelView
from orchestrator.metrics.counting import count_a_little
from orchestrator.metrics.scrape import scrape
from orchestrator.shapes import Page

router = APIRouter(tags=["service"])


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(engine: Database, caller: Asker) -> PlainTextResponse:
    """For Prometheus, with a scraper's or an admin's token."""
    return PlainTextResponse(scrape(engine, caller), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/models")
def list_models(engine: Database, caller: Asker) -> Page[ModelView]:
    """The models that the project has used, and those whose end has been announced."""
    caller.require("viewer")
    count_a_little(engine)
    with engine.connect() as db:
        return Page(items=queries.list_models(db, caller))
