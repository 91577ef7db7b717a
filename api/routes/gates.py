"""Comparing two jobs, baselines and gates."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from api.parameters import Asker, Database, Paging
from orchestrator.comparing.compare import compare
from orchestrator.comparing.views import Comparison
from orchestrator.gates import actions, baselines, evaluation
from orchestrator.gates.junit import junit
from orchestrator.gates.links import Links
from orchestrator.gates.markdown import markdown
from orchestrator.gates.spec import OverrideSpec, PromotionSpec, RerunSpec
from orchestrator.gates.views import Baseline, Gate, Rerun
from orchestrator.shapes import Page

router = APIRouter(prefix="/v1", tags=["gates"])


class MarkdownResponse(Response):
    media_type = "text/markdown"


class XmlResponse(Response):
    media_type = "application/xml"


async def _links(
    request: Request, caller: Asker, public_url: Annotated[str | None, Query(max_length=500)] = None
) -> Links:
    return Links(public_url or request.app.state.sign_in.public_url or str(request.base_url), caller.project)


Revision = Annotated[int | None, Query(ge=1)]
Linking = Annotated[Links, Depends(_links)]


@router.get("/jobs/{job_id}/compare/{baseline_id}")
def compare_jobs(
    job_id: str,
    baseline_id: str,
    engine: Database,
    caller: Asker,
    shared_cases: bool = False,
    revision: Revision = None,
    baseline_revision: Revision = None,
) -> Comparison:
    """What the job gained and lost against the baseline, paired by case. Both must have ended."""
    return compare(
        engine,
        caller,
        job_id,
        baseline_id,
        shared_cases=shared_cases,
        revision=revision,
        baseline_revision=baseline_revision,
    )


@router.get("/jobs/{job_id}/gate")
def get_gate(job_id: str, engine: Database, caller: Asker, revision: Revision = None) -> Gate:
    """How an ended job fared under the rules that it was submitted with."""
    return evaluation.get_gate(engine, caller, job_id, revision)


@router.get("/jobs/{job_id}/gate/markdown", response_class=MarkdownResponse)
def get_gate_as_markdown(
    job_id: str, engine: Database, caller: Asker, links: Linking, revision: Revision = None
) -> str:
    """A comment for a pull request.

    Its links start with `public_url`, or else the setting of that name, or else this request's address.
    """
    return markdown(evaluation.get_gate(engine, caller, job_id, revision), links)


@router.get("/jobs/{job_id}/gate/junit", response_class=XmlResponse)
def get_gate_as_junit(
    job_id: str, engine: Database, caller: Asker, links: Linking, revision: Revision = None
) -> Response:
    """JUnit XML, with a test for each rule."""
    return XmlResponse(junit(evaluation.get_gate(engine, caller, job_id, revision), links))


@router.post("/jobs/{job_id}/gate/overrides")
def override_rule(job_id: str, spec: OverrideSpec, engine: Database, caller: Asker) -> Gate:
    """Let one rule through, for this job and revision only, under the token's name."""
    actions.override(engine, caller, job_id, spec)
    return evaluation.get_gate(engine, caller, job_id)


@router.post("/jobs/{job_id}/gate/rerun")
def rerun_inventions(job_id: str, engine: Database, caller: Asker, spec: RerunSpec | None = None) -> Rerun:
    """Start two small jobs on the cases with unconfirmed inventions. A revision has one rerun."""
    return actions.rerun(engine, caller, job_id, spec or RerunSpec())


@router.post("/jobs/{job_id}/promote")
def promote_job(job_id: str, engine: Database, caller: Asker, spec: PromotionSpec | None = None) -> Baseline:
    """Make a complete job, whose gate if any has passed, a baseline of its test set."""
    return actions.promote(engine, caller, job_id, spec or PromotionSpec())


@router.get("/baselines")
def list_baselines(
    engine: Database, caller: Asker, window: Paging, test_set: str | None = None, history: bool = False
) -> Page[Baseline]:
    """Newest first. With `history`, also those that were replaced."""
    with engine.connect() as db:
        return baselines.list_baselines(db, caller, window, test_set=test_set, history=history)
