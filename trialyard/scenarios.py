"""The levels of a test set's cases, and whether it discriminates."""

import uuid
from collections.abc import Iterator

from orchestrator.scenarios.discrimination_views import Discrimination, JobPair, PairedActions
from orchestrator.scenarios.spec import DiscriminationSpec
from orchestrator.scenarios.views import CaseLevel
from orchestrator.shapes import Page
from trialyard.section import Section, body_of, path_of


class Scenarios(Section):
    def levels(self, name: str, version: int) -> Iterator[CaseLevel]:
        return self._items(Page[CaseLevel], path_of("test-sets", name, "versions", version, "levels"))

    def discriminate(self, spec: DiscriminationSpec, *, idempotency_key: str | None = None) -> JobPair:
        """Start both jobs. The same key always gives the same two."""
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        return self._fetch(JobPair, "POST", path_of("discriminations"), json=body_of(spec), headers=headers)

    def compare_actions(self, job_id: str, baseline_id: str) -> PairedActions:
        return self._fetch(PairedActions, "GET", path_of("jobs", job_id, "compare", baseline_id, "actions"))

    def outcome(self, pair: JobPair) -> Discrimination:
        """Once both jobs have ended."""
        ids = pair.full_policy.id, pair.one_sentence.id
        return Discrimination(comparison=self._client.gates.compare(*ids), actions=self.compare_actions(*ids))
