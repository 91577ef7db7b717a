"""The pages that set a job against another, or against its gate."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from api.parameters import Database
from api.problems import status_of
from api.web.rendering import redirect, render
from api.web.sessions import Visitor
from orchestrator.comparing import wording
from orchestrator.comparing.compare import compare
from orchestrator.comparing.pairing import IncomparableError
from orchestrator.database.engine import snapshot
from orchestrator.database.pages import Window
from orchestrator.errors import BadInputError, ConflictError, validated
from orchestrator.gates import actions, baselines
from orchestrator.gates.evaluation import get_gate
from orchestrator.gates.spec import OverrideSpec
from orchestrator.jobs.queries import get_job, list_jobs
from orchestrator.reports.meanings import MEANINGS
from orchestrator.results.store import read_results

router = APIRouter()

Revision = Annotated[int | None, Query(ge=1)]
Field = Annotated[str, Form()]

_OFFERED = 30


@router.get("/jobs/{job_id}/compare")
def pick_baseline_page(
    job_id: str,
    request: Request,
    engine: Database,
    visitor: Visitor,
    baseline: str = "",
    cursor: str | None = None,
) -> Response:
    caller = visitor.caller
    with snapshot(engine) as db:
        job = get_job(db, caller, job_id)
        if baseline.strip():
            return redirect(visitor, "jobs", job.id, "compare", get_job(db, caller, baseline.strip()).id)
        name = job.graded_against.name
        promoted = baselines.current_baselines(db, caller, name).values()
        others = list_jobs(db, caller, Window(cursor, _OFFERED), status="finished", test_set=name)
    return render(request, visitor, "pick_baseline.html", job=job, promoted=list(promoted), others=others)


@router.get("/jobs/{job_id}/compare/{baseline_id}")
def compare_jobs_page(
    job_id: str,
    baseline_id: str,
    request: Request,
    engine: Database,
    visitor: Visitor,
    shared_cases: bool = False,
    revision: Revision = None,
    baseline_revision: Revision = None,
) -> Response:
    caller = visitor.caller
    with snapshot(engine) as db:
        job, baseline = get_job(db, caller, job_id), get_job(db, caller, baseline_id)
    try:
        found = compare(
            engine,
            caller,
            job_id,
            baseline_id,
            shared_cases=shared_cases,
            revision=revision,
            baseline_revision=baseline_revision,
        )
    except IncomparableError as error:
        return render(
            request,
            visitor,
            "incomparable.html",
            status=status_of(error),
            job=job,
            baseline=baseline,
            why=str(error),
        )
    return render(
        request,
        visitor,
        "compare.html",
        job=job,
        baseline=baseline,
        found=found,
        lost=set(found.cases.lost),
        wording=wording,
        meanings=MEANINGS,
    )


@router.get("/jobs/{job_id}/gate")
def gate_page(
    job_id: str, request: Request, engine: Database, visitor: Visitor, revision: Revision = None
) -> Response:
    return _gate(request, engine, visitor, job_id, revision)


@router.post("/jobs/{job_id}/gate/overrides")
def override_rule(
    job_id: str,
    request: Request,
    engine: Database,
    visitor: Visitor,
    revision: Annotated[int, Form(ge=1)],
    rule: Field = "",
    reason: Field = "",
) -> Response:
    visitor.caller.require("runner")
    try:
        actions.override(engine, visitor.caller, job_id, _override(rule, reason, revision))
    except (BadInputError, ConflictError) as error:
        refused = {"rule": rule, "reason": reason, "why": str(error)}
        return _gate(request, engine, visitor, job_id, None, refused, status_of(error))
    return redirect(visitor, "jobs", job_id, "gate")


def _override(rule: str, reason: str, revision: int) -> OverrideSpec:
    given = {"rule": rule, "reason": reason.replace("\r\n", "\n"), "revision": revision}
    return validated(OverrideSpec, given)


def _gate(
    request: Request,
    engine: Database,
    visitor: Visitor,
    job_id: str,
    revision: int | None,
    refused: dict[str, str] | None = None,
    status: int = HTTPStatus.OK,
) -> Response:
    gate = get_gate(engine, visitor.caller, job_id, revision)
    with snapshot(engine) as db:
        job = get_job(db, visitor.caller, job_id)
    return render(
        request,
        visitor,
        "gate.html",
        status=status,
        job=job,
        gate=gate,
        complete=read_results(engine, visitor.caller, job_id, gate.revision).totals.complete,
        refused=refused,
        wording=wording,
    )
