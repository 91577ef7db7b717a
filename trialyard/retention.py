"""Dropping old transcripts, and erasing a case."""

from collections.abc import Iterator

import httpx2

from orchestrator.retention.views import Erasure, ErasureSpec, Extent, RetentionPolicy, RetentionSpec
from orchestrator.shapes import Page
from trialyard.section import Section, body_of, path_of

# An erasure reads every file of the project.
_SEARCH_TIMEOUT = httpx2.Timeout(1800, connect=5)


class Retention(Section):
    def policy(self) -> RetentionPolicy:
        return self._fetch(RetentionPolicy, "GET", path_of("retention"))

    def set_policy(self, spec: RetentionSpec) -> RetentionPolicy:
        return self._fetch(RetentionPolicy, "PUT", path_of("retention"), json=body_of(spec))

    def dry_run(self, test_set: str, spec: ErasureSpec) -> Extent:
        """What `erase` would take, and what it would leave."""
        path = path_of("test-sets", test_set, "erasures", "dry-run")
        return self._fetch(Extent, "POST", path, json=body_of(spec), timeout=_SEARCH_TIMEOUT)

    def erase(self, test_set: str, spec: ErasureSpec) -> Erasure:
        path = path_of("test-sets", test_set, "erasures")
        return self._fetch(
            Erasure, "POST", path, json=body_of(spec), timeout=_SEARCH_TIMEOUT, repeatable=False
        )

    def erase_candidate(self, candidate_id: int) -> None:
        self._bytes("DELETE", path_of("candidates", candidate_id), repeatable=False)

    def erasures(self, test_set: str) -> Iterator[Erasure]:
        """Newest first."""
        return self._items(Page[Erasure], path_of("test-sets", test_set, "erasures"))
