"""The FastAPI application."""

import asyncio
import time
from importlib.metadata import version
from typing import Any

import sqlalchemy as sa
from fastapi import Depends, FastAPI

from api.auditing import Concluding, begin_entry
from api.first_worker import wait_for_first_worker
from api.guard import Guard
from api.problems import ProblemDocument, answer_with_problems
from api.routes import (
    builds,
    comparisons,
    curation,
    exports,
    gates,
    jobs,
    metrics,
    retention,
    reviews,
    scenarios,
    schedules,
    service,
    teams,
    trials,
    versions,
)
from api.throttle import Throttle, configured_rate
from api.web.app import add_pages

_UPLOADS_AT_ONCE = 8
_REFUSALS: dict[int | str, dict[str, Any]] = {
    "default": {"model": ProblemDocument, "description": "An RFC 9457 problem document."}
}


def create_app(engine: sa.Engine) -> FastAPI:
    # The stock documentation pages load their scripts from another site, so only the document is served.
    app = FastAPI(
        title="Trialyard",
        version=version("trialyard"),
        docs_url=None,
        redoc_url=None,
        responses=_REFUSALS,
        dependencies=[Depends(begin_entry), Depends(wait_for_first_worker)],
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.engine = engine
    app.state.started_at = time.monotonic()
    app.state.upload_turns = asyncio.Semaphore(_UPLOADS_AT_ONCE)
    app.add_middleware(Concluding, engine=engine)
    app.add_middleware(Guard, engine=engine)
    app.add_middleware(Throttle, per_second=configured_rate())
    answer_with_problems(app)
    for whole_paths in (service, gates, comparisons, schedules, metrics):
        app.include_router(whole_paths.router)
    for subject in (versions, exports, jobs, trials, reviews, curation, builds, scenarios, retention):
        app.include_router(subject.router, prefix="/v1")
    app.include_router(teams.router, prefix="/v1")
    add_pages(app)
    return app
