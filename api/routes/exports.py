"""Cases, notices and results as files to download."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from api.parameters import Asker, Database
from api.routes.versions import Number
from orchestrator.exporting import cases, results
from orchestrator.exporting.formats import ExportFormat
from orchestrator.shapes import Name

router = APIRouter(tags=["exports"], default_response_class=StreamingResponse)

AsFormat = Annotated[ExportFormat, Query(alias="format")]

_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}


@router.get("/test-sets/{name}/versions/{version}/exports/cases")
def export_cases(
    name: Name, version: Number, engine: Database, caller: Asker, as_format: AsFormat = "csv"
) -> StreamingResponse:
    """A file that gives the same cases when it is pushed. Only an admin's has the held-out ones."""
    pieces = cases.export_cases(engine, caller, f"{name}@{version}", as_format)
    return _download(pieces, f"{name}-{version}", as_format)


@router.get("/test-sets/{name}/versions/{version}/exports/notices")
def export_notices(
    name: Name, version: Number, engine: Database, caller: Asker, as_format: AsFormat = "csv"
) -> StreamingResponse:
    """Every notice of the version's latest push. Only an admin's has those about held-out cases."""
    pieces = cases.export_notices(engine, caller, f"{name}@{version}", as_format)
    return _download(pieces, f"{name}-{version}-notices", as_format)


@router.get("/jobs/{job_id}/exports/results")
def export_results(
    job_id: str, engine: Database, caller: Asker, as_format: AsFormat = "csv"
) -> StreamingResponse:
    """A row for each trial, by its latest grade. Only an admin's has those of held-out cases."""
    return _download(
        results.export_results(engine, caller, job_id, as_format), f"results-{job_id}", as_format
    )


def _download(pieces: Iterator[str], stem: str, as_format: ExportFormat) -> StreamingResponse:
    headers = {"Content-Disposition": f'attachment; filename="{stem}.{as_format}"'}
    return StreamingResponse(pieces, media_type=_MEDIA_TYPES[as_format], headers=headers)
