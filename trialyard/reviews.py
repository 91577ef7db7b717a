"""Candidate cases, the review queue and its labels."""

from collections.abc import Iterator

import httpx2

from orchestrator.reviews.judge_views import JudgeCheck
from orchestrator.reviews.spec import (
    AcceptSpec,
    CandidateSpec,
    LabelSpec,
    RejectSpec,
    ReplySpec,
    ResolveSpec,
    SampleSpec,
)
from orchestrator.reviews.views import Candidate, CandidateStatus, Review, ReviewDetail, ReviewStatus, Sampled
from orchestrator.shapes import Page
from orchestrator.testsets.cases import Case
from orchestrator.versions.views import Version
from trialyard.section import Section, body_of, path_of

_ACCEPTING = httpx2.Timeout(1800, connect=5)
"""Accepting is a push, which may wait for a worker to check every case."""


class Reviews(Section):
    def propose(self, test_set: str, spec: CandidateSpec) -> Candidate:
        """The same again gives the same candidate."""
        return self._fetch(
            Candidate, "POST", path_of("test-sets", test_set, "candidates"), json=body_of(spec)
        )

    def candidates(
        self, *, test_set: str | None = None, status: CandidateStatus | None = None
    ) -> Iterator[Candidate]:
        return self._items(Page[Candidate], path_of("candidates"), test_set=test_set, status=status)

    def candidate(self, candidate_id: int) -> Candidate:
        return self._fetch(Candidate, "GET", path_of("candidates", candidate_id))

    def resolve(self, candidate_id: int, spec: ResolveSpec) -> Candidate:
        path = path_of("candidates", candidate_id, "resolve")
        return self._fetch(Candidate, "POST", path, json=body_of(spec), repeatable=False)

    def edit(self, candidate_id: int, case: Case) -> Candidate:
        return self._fetch(Candidate, "PUT", path_of("candidates", candidate_id, "case"), json=body_of(case))

    def reject(self, candidate_id: int, reason: str = "") -> Candidate:
        path, body = path_of("candidates", candidate_id, "reject"), body_of(RejectSpec(reason=reason))
        return self._fetch(Candidate, "POST", path, json=body, repeatable=False)

    def reopen(self, candidate_id: int) -> Candidate:
        return self._fetch(Candidate, "POST", path_of("candidates", candidate_id, "reopen"))

    def accept(self, test_set: str, spec: AcceptSpec) -> Version:
        """The new version, which has all of these candidates."""
        path = path_of("test-sets", test_set, "candidates", "accept")
        return self._fetch(Version, "POST", path, json=body_of(spec), timeout=_ACCEPTING)

    def offer_reply(self, test_set: str, spec: ReplySpec) -> Sampled:
        path = path_of("test-sets", test_set, "replies")
        return self._fetch(Sampled, "POST", path, json=body_of(spec), repeatable=spec.key is not None)

    def sample(self, job_id: str, spec: SampleSpec | None = None) -> Sampled:
        path = path_of("jobs", job_id, "reviews")
        return self._fetch(Sampled, "POST", path, json=body_of(spec or SampleSpec()), repeatable=False)

    def add(self, trial_id: int) -> ReviewDetail:
        """Put one trial in the queue."""
        return self._fetch(ReviewDetail, "POST", path_of("trials", trial_id, "review"))

    def list(self, *, test_set: str | None = None, status: ReviewStatus | None = None) -> Iterator[Review]:
        return self._items(Page[Review], path_of("reviews"), test_set=test_set, status=status)

    def get(self, review_id: int) -> ReviewDetail:
        return self._fetch(ReviewDetail, "GET", path_of("reviews", review_id))

    def label(self, review_id: int, spec: LabelSpec) -> ReviewDetail:
        path = path_of("reviews", review_id, "label")
        return self._fetch(ReviewDetail, "POST", path, json=body_of(spec), repeatable=False)

    def label_trial(self, trial_id: int, spec: LabelSpec) -> ReviewDetail:
        """Outside the queue, so that it measures no judge."""
        path = path_of("trials", trial_id, "label")
        return self._fetch(ReviewDetail, "POST", path, json=body_of(spec), repeatable=False)

    def make_candidate(self, review_id: int) -> Candidate:
        return self._fetch(Candidate, "POST", path_of("reviews", review_id, "candidate"))

    def judges(self, test_set: str | None = None) -> Iterator[JudgeCheck]:
        return self._items(Page[JudgeCheck], path_of("judges"), test_set=test_set)
