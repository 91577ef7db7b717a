"""Jobs and their reports."""

from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.responses import HTMLResponse, StreamingResponse

from api.parameters import Asker, Database, Paging
from api.web.report_file import report_file
from orchestrator.database.engine import snapshot
from orchestrator.jobs import dry_run, ending, queries, revising, submission
from orchestrator.jobs.spec import JobSpec, RegradeSpec, RetrySpec
from orchestrator.jobs.views import DryRun, Job, JobStatus
from orchestrator.recordings.export import export
from orchestrator.reports import store as reports
from orchestrator.reports.views import Report
from orchestrator.shapes import Page

router = APIRouter(prefix="/jobs", tags=["jobs"])


@router.post("", status_code=201)
def submit_job(
    spec: JobSpec,
    engine: Database,
    caller: Asker,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> Job:
    """Queue a job. Sent again with the same `Idempotency-Key`, it answers with the same job."""
    with engine.begin() as db:
        return queries.get_job(db, caller, submission.submit(db, caller, spec, idempotency_key))


@router.post("/dry-run")
def dry_run_job(spec: JobSpec, engine: Database, caller: Asker) -> DryRun:
    """Validate a job and say what it could cost. Nothing is stored or spent."""
    with engine.connect() as db:
        return dry_run.dry_run(db, caller, spec)


@router.get("")
def list_jobs(
    engine: Database,
    caller: Asker,
    window: Paging,
    status: JobStatus | None = None,
    test_set: str | None = None,
) -> Page[Job]:
    """Newest first."""
    with snapshot(engine) as db:
        return queries.list_jobs(db, caller, window, status=status, test_set=test_set)


@router.get("/{job_id}")
def get_job(job_id: str, engine: Database, caller: Asker) -> Job:
    """The job with its progress and cost so far."""
    with snapshot(engine) as db:
        return queries.get_job(db, caller, job_id)


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, engine: Database, caller: Asker) -> Job:
    with engine.begin() as db:
        ending.cancel(db, caller, job_id)
        return queries.get_job(db, caller, job_id)


@router.post("/{job_id}/retry")
def retry_job(job_id: str, engine: Database, caller: Asker, spec: RetrySpec | None = None) -> Job:
    """Run the errored trials again, as a new revision."""
    with engine.begin() as db:
        revising.retry(db, caller, job_id, spec or RetrySpec())
        return queries.get_job(db, caller, job_id)


@router.post("/{job_id}/regrade")
def regrade_job(job_id: str, engine: Database, caller: Asker, spec: RegradeSpec | None = None) -> Job:
    """Grade the stored records again, as a new revision, without calling the pipeline's models."""
    with engine.begin() as db:
        revising.regrade(db, caller, job_id, spec or RegradeSpec())
        return queries.get_job(db, caller, job_id)


@router.get("/{job_id}/report")
def get_report(
    job_id: str, engine: Database, caller: Asker, revision: Annotated[int | None, Query(ge=1)] = None
) -> Report:
    """While the job runs, the report so far."""
    return reports.get_report(engine, caller, job_id, revision)


@router.get("/{job_id}/report/html", response_class=HTMLResponse)
def get_html_report(
    job_id: str, engine: Database, caller: Asker, revision: Annotated[int | None, Query(ge=1)] = None
) -> HTMLResponse:
    """One file that needs no other, with the cases and some failing trials. It has no held-out case."""
    page = report_file(engine, caller, job_id, revision)
    return HTMLResponse(page, headers={"Content-Disposition": f'attachment; filename="report-{job_id}.html"'})


@router.get("/{job_id}/recording", response_class=StreamingResponse)
def export_recording(job_id: str, engine: Database, caller: Asker) -> StreamingResponse:
    """The job's replies as JSON Lines, to push as a recording."""
    return StreamingResponse(export(engine, caller, job_id), media_type="application/jsonl")
