"""The review queue: marking results without seeing their grades, and what that says of judges."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Path, Query, Request, Response

from api.parameters import Database
from api.problems import status_of
from api.web.rendering import redirect, render
from api.web.sessions import SignedIn, Visitor
from orchestrator.database.pages import Window
from orchestrator.errors import BadInputError, ConflictError, validated
from orchestrator.jobs.queries import list_jobs
from orchestrator.reviews import judges, labelling, queue, sampling
from orchestrator.reviews.spec import Fault, LabelSpec, SampleSpec
from orchestrator.reviews.views import ReviewStatus

router = APIRouter(prefix="/review")

Id = Annotated[int, Path(ge=1, lt=10**18)]

_ROWS = 50
_JOBS_OFFERED = 20


@router.get("")
def review_queue_page(
    request: Request,
    visitor: Visitor,
    engine: Database,
    test_set: str = "",
    status: ReviewStatus = "waiting",
    cursor: str | None = None,
    queued: Annotated[int | None, Query(ge=0)] = None,
) -> Response:
    caller = visitor.caller
    with engine.connect() as db:
        page = queue.list_reviews(db, caller, Window(cursor, _ROWS), test_set=test_set, status=status)
        counts = queue.count_waiting(db, caller)
        checks = judges.list_checked(db, caller, test_set, _ROWS)
        first = queue.next_waiting(db, caller, test_set)
        jobs = list_jobs(db, caller, Window(None, _JOBS_OFFERED), status="finished", test_set=test_set).items
    shown = {review.test_set for review in page.items} | {check.test_set for check in checks}
    return render(
        request,
        visitor,
        "review/queue.html",
        page=page,
        waiting=counts.get(test_set, 0) if test_set else sum(counts.values()),
        names=sorted({*counts, *shown, test_set} - {""}),
        test_set=test_set,
        shown=status,
        first=first,
        checks=checks,
        jobs=jobs,
        queued=queued,
    )


@router.post("/sample")
def sample_reviews_form(
    visitor: Visitor,
    engine: Database,
    job_id: Annotated[str, Form(pattern=r"^\w+$")],
    count: Annotated[int, Form()],
    of: Annotated[Literal["trials", "per_case"], Form()],
    test_set: Annotated[str, Form()] = "",
) -> Response:
    with engine.begin() as db:
        sampled = sampling.sample_job(db, visitor.caller, job_id, validated(SampleSpec, {of: count}))
    return redirect(visitor, "review", test_set=test_set, queued=sampled.queued)


@router.get("/{review_id}")
def review_page(request: Request, visitor: Visitor, review_id: Id) -> Response:
    return _show(request, visitor, review_id)


@router.post("/{review_id}/label")
def label_review_form(
    request: Request,
    visitor: Visitor,
    engine: Database,
    review_id: Id,
    answer: Annotated[Literal["right"] | Fault, Form()],
    breaks: Annotated[list[int] | None, Form()] = None,
    breaks_none: Annotated[bool, Form()] = False,
    note: Annotated[str, Form()] = "",
) -> Response:
    note = note.replace("\r\n", "\n")
    verdict = {"verdict": "right"} if answer == "right" else {"verdict": "wrong", "fault": answer}
    said = {**verdict, "breaks": breaks or ([] if breaks_none else None), "note": note}
    try:
        with engine.begin() as db:
            labelling.label(db, visitor.caller, review_id, validated(LabelSpec, said))
    except (BadInputError, ConflictError) as error:
        return _show(request, visitor, review_id, error, note)
    return redirect(visitor, "review", review_id)


@router.post("/{review_id}/candidate")
def make_candidate_form(visitor: Visitor, engine: Database, review_id: Id) -> Response:
    with engine.begin() as db:
        candidate = labelling.make_candidate(db, visitor.caller, review_id)
    return redirect(visitor, "candidates", candidate.id)


def _show(
    request: Request,
    visitor: SignedIn,
    review_id: int,
    refusal: BadInputError | ConflictError | None = None,
    note: str = "",
) -> Response:
    with request.app.state.engine.connect() as db:
        review = queue.get(db, visitor.caller, review_id)
        following = queue.next_waiting(db, visitor.caller, review.test_set, review_id)
    return render(
        request,
        visitor,
        "review/review.html",
        status=status_of(refusal) if refusal else 200,
        review=review,
        following=following,
        refusal=refusal,
        note=note,
    )
