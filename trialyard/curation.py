"""Drafting cases, and auditing a test set."""

import uuid
from collections.abc import Iterable

import httpx2

from orchestrator.curation.spec import DraftSpec
from orchestrator.curation.views import Check, Drafts, TestSetAudit
from orchestrator.jobs.views import Job
from trialyard.section import Section, body_of, path_of

_OVER_ALL_CASES = httpx2.Timeout(1800, connect=5)


class Curation(Section):
    def audit(self, name: str, version: int, *, skip: Iterable[Check] = ()) -> TestSetAudit:
        path = path_of("test-sets", name, "versions", version, "audit")
        return self._fetch(TestSetAudit, "GET", path, params={"skip": list(skip)}, timeout=_OVER_ALL_CASES)

    def draft(self, spec: DraftSpec, *, idempotency_key: str | None = None) -> Job:
        """Start the job that drafts. The same key always gives the same job."""
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        return self._fetch(Job, "POST", path_of("drafts"), json=body_of(spec), headers=headers)

    def collect(self, job_id: str) -> Drafts:
        """Make candidates of what that job has drafted so far. Doing it again adds nothing twice."""
        return self._fetch(Drafts, "POST", path_of("jobs", job_id, "drafts"))
