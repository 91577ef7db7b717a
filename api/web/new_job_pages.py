"""Starting a job from the browser. No job starts until its cost has been shown."""

import re
import secrets
from http import HTTPStatus
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Form, Request, Response

from api.parameters import Database
from api.problems import status_of
from api.web.job_form import JobForm
from api.web.rendering import redirect, render
from api.web.sessions import Visitor
from orchestrator.access.caller import Caller
from orchestrator.access.views import PAGE_PATTERN
from orchestrator.choosing.wording import label
from orchestrator.database.pages import Window
from orchestrator.errors import BadInputError, ConflictError, Problem, RefusalError, UnavailableError
from orchestrator.jobs import submission
from orchestrator.jobs.dry_run import dry_run
from orchestrator.jobs.queries import get_job, list_jobs
from orchestrator.jobs.repeating import whole_job
from orchestrator.jobs.spec import DEFAULT_BUDGET_USD
from orchestrator.jobs.views import Plan
from orchestrator.providers.catalogue import REPLAY
from orchestrator.providers.queries import list_providers
from orchestrator.text import digest
from orchestrator.versions import store as versions

router = APIRouter(prefix="/jobs/new")

Typed = Annotated[JobForm, Form()]

_MENDABLE = (BadInputError, ConflictError, UnavailableError)
_CHANGED = "Nothing was started, because this is not the job whose cost was shown. Here is its own."


@router.get("")
def new_job_page(
    request: Request, engine: Database, visitor: Visitor, like: str = "", cost: bool = False
) -> Response:
    """Filled in from the job `like`, or else from the query."""
    visitor.caller.require("runner")
    form = JobForm.model_validate(dict(request.query_params))
    if like:
        with engine.connect() as db:
            form = JobForm.of(whole_job(get_job(db, visitor.caller, like)))
    return (
        _with_cost(request, engine, visitor, form) if like or cost else _page(request, engine, visitor, form)
    )


@router.post("/cost")
def dry_run_job_form(form: Typed, request: Request, engine: Database, visitor: Visitor) -> Response:
    """Leads to an address that can be shared, if the form fits in one."""
    visitor.caller.require("runner")
    onward = redirect(visitor, "jobs", "new", **form.model_dump(exclude={"priced", "key"}), cost="true")
    address = onward.headers["location"]
    fits = re.fullmatch(PAGE_PATTERN, address) and "%00" not in address
    return onward if fits else _with_cost(request, engine, visitor, form)


@router.post("")
def submit_job(form: Typed, request: Request, engine: Database, visitor: Visitor) -> Response:
    caller = visitor.caller
    caller.require("runner")
    try:
        spec = form.spec()
        key = digest([form.key, form.priced, spec.model_dump(mode="json")])
        with engine.connect() as db:
            job_id = submission.submit(db, caller, spec, key)
            # Checked on the job as it was stored, so that no push or new price can come between.
            if _digest(get_job(db, caller, job_id).plan) == form.priced:
                db.commit()
                return redirect(visitor, "jobs", job_id)
    except _MENDABLE as error:
        return _refused(request, engine, visitor, form, error)
    return _with_cost(request, engine, visitor, form, _CHANGED)


def _with_cost(
    request: Request, engine: sa.Engine, visitor: Visitor, form: JobForm, notice: str | None = None
) -> Response:
    try:
        with engine.connect() as db:
            cost = dry_run(db, visitor.caller, form.spec())
    except _MENDABLE as error:
        return _refused(request, engine, visitor, form, error)
    form = form.model_copy(update={"priced": _digest(cost.plan), "key": secrets.token_urlsafe(16)})
    status = HTTPStatus.CONFLICT if notice else HTTPStatus.OK
    return _page(request, engine, visitor, form, status, cost=cost, notice=notice)


def _refused(
    request: Request, engine: sa.Engine, visitor: Visitor, form: JobForm, error: RefusalError
) -> Response:
    problems = error.problems if isinstance(error, BadInputError) else [Problem(message=str(error))]
    return _page(request, engine, visitor, form, status_of(error), problems=form.place(problems))


def _page(
    request: Request,
    engine: sa.Engine,
    visitor: Visitor,
    form: JobForm,
    status: int = HTTPStatus.OK,
    **found: object,
) -> Response:
    with engine.connect() as db:
        offered = _suggestions(db, visitor.caller)
    values = {"cost": None, "notice": None, "problems": {}, "label": label} | found
    return render(
        request,
        visitor,
        "new_job.html",
        status=status,
        form=form,
        offered=offered,
        default_budget=DEFAULT_BUDGET_USD,
        **values,
    )


def _suggestions(db: sa.Connection, caller: Caller) -> dict[str, list[str]]:
    test_sets, pipelines, recordings = (
        [version.name for version in versions.list_latest(db, caller, kind, Window()).items]
        for kind in ("test_set", "pipeline", "recording")
    )
    recent = list_jobs(db, caller, Window(limit=10), status=None, test_set=None).items
    used = [each.settings.model for job in recent for each in job.plan.models.values() if not each.is_target]
    listed = [
        f"{provider.name}/{model}"
        for provider in list_providers(db, caller)
        for model in provider.models or provider.priced_models
    ]
    models = dict.fromkeys([*used, *listed, *(f"{REPLAY}/{name}" for name in recordings)])
    return {"test_set": test_sets, "pipeline": pipelines, "model": list(models)}


def _digest(plan: Plan) -> str:
    return digest(plan.model_dump(mode="json", exclude={"image_digest"}))
