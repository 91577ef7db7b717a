"""Drafting cases, and auditing a test set."""

from collections.abc import Iterable

import httpx2

from orchestrator.curation.views import Check, TestSetAudit
from trialyard.section import Section, path_of

_OVER_ALL_CASES = httpx2.Timeout(1800, connect=5)


class Curation(Section):
    def audit(self, name: str, version: int, *, skip: Iterable[Check] = ()) -> TestSetAudit:
        path = path_of("test-sets", name, "versions", version, "audit")
        return self._fetch(TestSetAudit, "GET", path, params={"skip": list(skip)}, timeout=_OVER_ALL_CASES)
