"""Making candidates of what a drafting job has written so far. Doing it again adds nothing twice."""

from typing import Any

import sqlalchemy as sa
from pydantic import JsonValue, ValidationError

from orchestrator.access.caller import Caller
from orchestrator.curation.prompts import DraftReply, GapsReply
from orchestrator.curation.spec import ALL_EXAMPLES, EXAMPLES, input_of, is_drafting
from orchestrator.curation.views import Draft, Drafts, EdgeCase
from orchestrator.errors import BadInputError, ConflictError, problems_of
from orchestrator.grading.source import texts
from orchestrator.jobs.queries import job_row, job_view
from orchestrator.jobs.views import Job
from orchestrator.retention.gaps import NOT_ERASED, require_transcripts
from orchestrator.reviews import candidates
from orchestrator.reviews.basis import basis_of
from orchestrator.reviews.candidates import Provenance
from orchestrator.testsets.cases import Case, Expected, LikelyWrong
from orchestrator.testsets.graders import Judge
from orchestrator.testsets.tables import cases
from orchestrator.text import storable
from orchestrator.trials.tables import trials

_MOST_EDGE_CASES = 20
_ADVICE = "A model wrote the pass condition and the wrong result, from the example {!r}. Check both."
_REWORDED = " The input is not word for word in the example, so the case is marked as synthetic."
_NEEDS_STATE = " Check that the environment holds the records that it names, or give it a `setup`."


def collect(db: sa.Connection, caller: Caller, job_id: str) -> Drafts:
    caller.require("runner")
    stored = job_row(db, caller, job_id)
    job = job_view(db, stored)
    if not (is_drafting(job.plan) and job.plan.test_set.name.endswith(EXAMPLES)):
        raise ConflictError(f"job {job_id} drafts no cases")
    require_transcripts(db, job_id, "give its drafts")
    test_set = job.plan.test_set.name.removesuffix(EXAMPLES)
    its_case = (cases.c.version_id == stored.test_set_id) & (cases.c.case_id == trials.c.case_id)
    rows = db.execute(
        sa.select(trials, cases.c.body)
        .join_from(trials, cases, its_case)
        .where(trials.c.job_id == job_id, ~trials.c.holdout, NOT_ERASED)
        .order_by(trials.c.id)
    ).all()
    has_state = basis_of(db, caller, test_set).content.environment_hash is not None
    drafts = [
        _draft(db, caller, job, test_set, row, has_state=has_state)
        for row in rows
        if row.case_id != ALL_EXAMPLES
    ]
    missing, notes = _missing(job, next((row for row in rows if row.case_id == ALL_EXAMPLES), None))
    return Drafts(test_set=test_set, job=job, drafts=drafts, missing=missing, notes=notes + job.plan.notes)


def _draft(db: sa.Connection, caller: Caller, job: Job, test_set: str, row: Any, *, has_state: bool) -> Draft:
    about = {"example": row.case_id, "trial_id": row.id}
    if row.status != "passed":
        status = {"queued": "waiting", "running": "waiting", "skipped": "skipped"}.get(row.status, "failed")
        return Draft(**about, status=status, cause=_cause(job, row))
    try:
        reply = DraftReply.model_validate(row.record.get("output"))
        if reply.declined:
            return Draft(**about, status="declined", cause=storable(reply.declined, 500))
        model = next(iter(job.plan.models.values())).settings.model
        given = row.body.get("input")
        case = _case_of(reply, row.case_id, given.get("example") if isinstance(given, dict) else given, model)
        note = (
            _ADVICE.format(row.case_id) + _REWORDED * (case.origin == "synthetic") + _NEEDS_STATE * has_state
        )
        made = candidates.propose(
            db, caller, test_set, case, Provenance("draft", drafted_by=model, note=note)
        )
    except ValidationError as error:
        return Draft(**about, status="failed", cause=f"the reply makes no case: {problems_of(error)[0]}")
    except (BadInputError, ConflictError) as error:
        return Draft(**about, status="failed", cause=str(error))
    return Draft(**about, status="drafted", candidate_id=made.id)


def _case_of(reply: DraftReply, name: str, example: JsonValue, model: str) -> Case:
    given = input_of(example)
    parts = {
        "input": given or reply.input,
        "condition that must hold": any(reply.must),
        "condition on what must not change": any(reply.must_not),
        "wrong result": reply.wrong_result,
    }
    if lacking := [part for part, value in parts.items() if not value]:
        raise BadInputError.at(f"the model's reply has no {' and no '.join(lacking)}")
    lists = {"All of these must hold:": reply.must, "None of these may happen:": reply.must_not}
    condition = "\n".join(
        line for title, items in lists.items() for line in (title, *(f"- {item}" for item in items if item))
    )
    return Case(
        id=name,
        input=given or reply.input,
        expected=Expected(graders=(Judge(type="judge", condition=condition),)),
        likely_wrong=LikelyWrong(output=reply.wrong_result, why=storable(reply.why_wrong)),
        origin="real" if given or _is_quoted(reply.input, example) else "synthetic",
        metadata={"drafted_by": model},
    )


def _is_quoted(text: str, example: JsonValue) -> bool:
    return " ".join(text.split()) in " ".join(" ".join(texts(example)).split())


def _missing(job: Job, row: Any) -> tuple[list[EdgeCase] | None, list[str]]:
    if row is None:
        cause = "the examples have been erased"
    elif row.status != "passed":
        cause = _cause(job, row)
    else:
        try:
            listed = GapsReply.model_validate(row.record.get("output")).missing
        except ValidationError as error:
            cause = str(problems_of(error)[0])
        else:
            kept = (EdgeCase(kind=storable(one.kind, 200), why=storable(one.why, 500)) for one in listed)
            return [one for one in kept if one.kind.strip()][:_MOST_EDGE_CASES], []
    return None, [f"There is no list of missing edge cases: {cause}."]


def _cause(job: Job, row: Any) -> str:
    if row.status in ("queued", "running"):
        return "the job has not got to it yet"
    if row.status == "skipped":
        return "the budget was spent" if job.stop and job.stop.kind == "budget" else "the job ended early"
    return str(row.cause or row.category)
