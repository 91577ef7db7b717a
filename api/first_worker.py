"""Holds a request that plans a job until a worker has said which providers there are."""

import time

import anyio
from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from orchestrator.providers import queries

PLANNING_ROUTES = frozenset(
    {
        *("submit_job", "dry_run_job", "dry_run_job_form", "regrade_job", "rerun_inventions"),
        *("start_comparison", "dry_run_comparison", "start_discrimination"),
        *("create_schedule", "apply_schedule", "run_schedule", "seed_schedule"),
        *("start_build", "resume_build", "start_drafting"),
    }
)
_POLL_SECONDS = 0.5


async def wait_for_first_worker(request: Request) -> None:
    """Holds no thread or connection between looks. If no worker comes, the route itself says so."""
    is_known = any(hasattr(request.state, who) for who in ("caller", "visitor"))
    if request.scope["route"].name not in PLANNING_ROUTES or not is_known:
        return
    state, deadline = request.app.state, time.monotonic() + queries.FIRST_WORKER_SECONDS

    def has_come() -> bool:
        age = time.monotonic() - state.started_at
        with state.engine.connect() as db:
            # Just after a restart, a worker from before it may have had other providers and prices.
            return queries.has_published(db, within=age if age < queries.FIRST_WORKER_SECONDS else None)

    while time.monotonic() < deadline:
        if await run_in_threadpool(has_come):
            return
        await anyio.sleep(_POLL_SECONDS)
