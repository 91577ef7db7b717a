"""The list of jobs, a job, and what can be done to it."""

from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Form, Query, Request
from fastapi.responses import Response

from api.parameters import Database
from api.web.job_figures import cases_that_fit, read_figures
from api.web.rendering import redirect, render
from api.web.sessions import Visitor
from orchestrator.database.engine import snapshot
from orchestrator.database.pages import Window
from orchestrator.jobs import ending, queries, revising
from orchestrator.jobs.spec import MAX_TRIALS_PER_JOB, RetrySpec
from orchestrator.jobs.views import JobStatus
from orchestrator.retention.gaps import is_whole
from orchestrator.shapes import Budget
from orchestrator.trials.grid import GridFilter, Passing, read_grid, tags_of
from orchestrator.trials.views import TrialStatus
from orchestrator.versions.store import list_latest

router = APIRouter(prefix="/jobs")

_JOBS_A_PAGE = 50
_CASES_A_PAGE, _CELLS_A_PAGE = 50, 2500

Blank = Literal[""]
"""What a form sends for "any"."""


@router.get("")
def jobs_page(
    request: Request,
    visitor: Visitor,
    engine: Database,
    status: Literal[JobStatus, Blank] = "",
    test_set: str = "",
    cursor: str = "",
) -> Response:
    with snapshot(engine) as db:
        window = Window(cursor or None, _JOBS_A_PAGE)
        page = queries.list_jobs(db, visitor.caller, window, status=status or None, test_set=test_set)
        known = list_latest(db, visitor.caller, "test_set", Window(limit=200)).items
    return render(
        request,
        visitor,
        "jobs.html",
        page=page,
        only={"status": status, "test_set": test_set},
        statuses=get_args(JobStatus),
        test_sets=sorted({version.name for version in known} | {test_set} - {""}),
    )


@router.get("/{job_id}")
def job_page(
    request: Request,
    visitor: Visitor,
    engine: Database,
    job_id: str,
    revision: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
    tag: str = "",
    status: Literal[TrialStatus, Blank] = "",
    category: str = "",
    case: str = "",
    passing: Literal[Passing, Blank] = "",
    page: Annotated[int, Query(ge=1, le=MAX_TRIALS_PER_JOB)] = 1,
    figures: Literal["all", Blank] = "",
) -> Response:
    caller = visitor.caller
    found = read_figures(engine, caller, job_id, revision, tag=tag, patient=bool(figures))
    only = GridFilter(tag or None, status or None, category or None, case or None, passing or None)
    size = cases_that_fit(found.job.plan, _CELLS_A_PAGE, _CASES_A_PAGE)
    with snapshot(engine) as db:
        grid = read_grid(db, caller, job_id, only, page=page, size=size)
        tags = tags_of(db, caller, job_id)
        unfinished = found.mendable or found.whole.trials.skipped
        retriable = bool(unfinished) and is_whole(db, job_id)
    choices = {
        "tag": sorted({*tags, tag} - {""}),
        "status": get_args(TrialStatus),
        "category": sorted({*found.whole.failures, *found.whole.errors, category} - {""}),
        "passing": get_args(Passing),
    }
    return render(
        request,
        visitor,
        "job.html",
        figures=found,
        grid=grid,
        only=only,
        page=page,
        choices=choices,
        revision=revision,
        retriable=retriable,
    )


@router.get("/{job_id}/progress")
def job_page_progress(request: Request, visitor: Visitor, engine: Database, job_id: str) -> Response:
    """It names no case, so asking for it again and again does not fill the audit log."""
    with snapshot(engine) as db:
        job = queries.get_job(db, visitor.caller, job_id)
    return render(request, visitor, "job_progress.html", job=job)


@router.post("/{job_id}/cancel")
def cancel_job(visitor: Visitor, engine: Database, job_id: str) -> Response:
    with engine.begin() as db:
        ending.cancel(db, visitor.caller, job_id)
    return redirect(visitor, "jobs", job_id)


@router.post("/{job_id}/retry")
def retry_job(
    visitor: Visitor,
    engine: Database,
    job_id: str,
    skipped: Annotated[bool, Form()] = False,
    budget_usd: Annotated[Budget | None, Form()] = None,
) -> Response:
    with engine.begin() as db:
        revising.retry(db, visitor.caller, job_id, RetrySpec(skipped=skipped, budget_usd=budget_usd))
    return redirect(visitor, "jobs", job_id)
