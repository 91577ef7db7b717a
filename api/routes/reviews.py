"""Candidate cases, the review queue and its labels."""

from typing import Annotated

import anyio
from fastapi import APIRouter, Path, Query, Request, Response

from api.parameters import Asker, Database, Paging
from orchestrator.reviews import accepting, candidates, judges, labelling, queue, sampling
from orchestrator.reviews.judge_views import JudgeCheck
from orchestrator.reviews.spec import (
    AcceptSpec,
    CandidateSpec,
    CaseSpec,
    LabelSpec,
    RejectSpec,
    ReplySpec,
    ResolveSpec,
    SampleSpec,
)
from orchestrator.reviews.views import Candidate, CandidateStatus, Review, ReviewDetail, ReviewStatus, Sampled
from orchestrator.shapes import Name, Page
from orchestrator.versions.views import Version

router = APIRouter(tags=["reviews"])

Id = Annotated[int, Path(ge=1, lt=10**18)]


@router.post("/test-sets/{name}/candidates", status_code=201)
def post_candidate(
    name: Name, spec: CandidateSpec, response: Response, engine: Database, caller: Asker
) -> Candidate:
    """Propose a case. Posting the same again gives the same candidate, with status 200."""
    with engine.begin() as db:
        candidate, created = candidates.post(db, caller, name, spec)
    response.status_code = 201 if created else 200
    return candidate


@router.post("/test-sets/{name}/candidates/accept", status_code=201)
async def accept_candidates(
    name: Name, spec: AcceptSpec, request: Request, response: Response, engine: Database, caller: Asker
) -> Version:
    """Make a new version with these candidates. If all are in one already, it is given with status 200."""
    async with request.app.state.upload_turns:
        pushed = await anyio.to_thread.run_sync(accepting.accept, engine, caller, name, spec)
    response.status_code = 201 if pushed.created else 200
    return pushed.version


@router.get("/candidates")
def list_candidates(
    engine: Database,
    caller: Asker,
    window: Paging,
    test_set: Name | None = None,
    status: CandidateStatus | None = None,
) -> Page[Candidate]:
    """With `status=open` the oldest first, otherwise the newest. Only an admin is shown held-out ones."""
    with engine.connect() as db:
        return candidates.list_candidates(db, caller, window, test_set=test_set, status=status)


@router.get("/candidates/{candidate_id}")
def get_candidate(candidate_id: Id, engine: Database, caller: Asker) -> Candidate:
    with engine.connect() as db:
        return candidates.get(db, caller, candidate_id)


@router.put("/candidates/{candidate_id}/case")
def edit_candidate(candidate_id: Id, case: CaseSpec, engine: Database, caller: Asker) -> Candidate:
    with engine.begin() as db:
        return candidates.edit(db, caller, candidate_id, case)


@router.post("/candidates/{candidate_id}/resolve")
def resolve_candidate(candidate_id: Id, spec: ResolveSpec, engine: Database, caller: Asker) -> Candidate:
    """Make flagged values blank or uncertain, or mark them as derived."""
    with engine.begin() as db:
        return candidates.resolve(db, caller, candidate_id, spec)


@router.post("/candidates/{candidate_id}/reject")
def reject_candidate(
    candidate_id: Id, engine: Database, caller: Asker, spec: RejectSpec | None = None
) -> Candidate:
    with engine.begin() as db:
        return candidates.reject(db, caller, candidate_id, spec.reason if spec else "")


@router.post("/candidates/{candidate_id}/reopen")
def reopen_candidate(candidate_id: Id, engine: Database, caller: Asker) -> Candidate:
    """Take back a rejection."""
    with engine.begin() as db:
        return candidates.reopen(db, caller, candidate_id)


@router.post("/test-sets/{name}/replies")
def post_reply(name: Name, spec: ReplySpec, engine: Database, caller: Asker) -> Sampled:
    """Offer a live reply for review. It is queued with the chance `rate`."""
    with engine.begin() as db:
        return sampling.offer_reply(db, caller, name, spec)


@router.post("/jobs/{job_id}/reviews")
def sample_job(job_id: str, engine: Database, caller: Asker, spec: SampleSpec | None = None) -> Sampled:
    """Put a random sample of an ended job's trials in the review queue, or some of each case."""
    with engine.begin() as db:
        return sampling.sample_job(db, caller, job_id, spec or SampleSpec())


@router.post("/trials/{trial_id}/review")
def queue_trial(trial_id: Id, engine: Database, caller: Asker) -> ReviewDetail:
    """Put one trial in the review queue."""
    with engine.begin() as db:
        return queue.get(db, caller, sampling.add_trial(db, caller, trial_id, "request"))


@router.post("/trials/{trial_id}/label")
def label_trial(trial_id: Id, spec: LabelSpec, engine: Database, caller: Asker) -> ReviewDetail:
    """Label a trial outside the queue. Its grade may have been seen, so this measures no judge."""
    with engine.begin() as db:
        return labelling.label_trial(db, caller, trial_id, spec)


@router.get("/reviews")
def list_reviews(
    engine: Database,
    caller: Asker,
    window: Paging,
    test_set: Name | None = None,
    status: ReviewStatus | None = None,
) -> Page[Review]:
    """With `status=waiting` the oldest first, otherwise the newest."""
    with engine.connect() as db:
        return queue.list_reviews(db, caller, window, test_set=test_set, status=status)


@router.get("/reviews/{review_id}")
def get_review(review_id: Id, engine: Database, caller: Asker) -> ReviewDetail:
    """The grade, and the ids of the trial and its job, are given only once there is a label."""
    with engine.connect() as db:
        return queue.get(db, caller, review_id)


@router.post("/reviews/{review_id}/label")
def label_review(review_id: Id, spec: LabelSpec, engine: Database, caller: Asker) -> ReviewDetail:
    with engine.begin() as db:
        return labelling.label(db, caller, review_id, spec)


@router.post("/reviews/{review_id}/candidate")
def make_candidate(review_id: Id, engine: Database, caller: Asker) -> Candidate:
    """Make a candidate of a result that is labelled wrong."""
    with engine.begin() as db:
        return labelling.make_candidate(db, caller, review_id)


@router.get("/judges")
def list_judges(
    engine: Database,
    caller: Asker,
    test_set: Name | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Page[JudgeCheck]:
    """The judges that have the most blind labels, on one page. A job's report has all of its own."""
    with engine.connect() as db:
        return Page(items=judges.list_checked(db, caller, test_set, limit))
