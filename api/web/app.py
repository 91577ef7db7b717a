"""Puts the web app beside the REST routes."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from api.web import (
    candidate_pages,
    choice_pages,
    gate_pages,
    job_pages,
    new_job_pages,
    review_pages,
    schedule_pages,
    signing_in,
    trial_pages,
    version_pages,
)
from api.web.rendering import STATIC
from api.web.sessions import protect


def add_pages(app: FastAPI) -> None:
    protect(app)
    # `job_pages` is last, since /jobs/{job_id} would also take /jobs/new.
    for pages in (
        signing_in,
        new_job_pages,
        schedule_pages,
        gate_pages,
        choice_pages,
        version_pages,
        review_pages,
        candidate_pages,
        trial_pages,
        job_pages,
    ):
        app.include_router(pages.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC))
