"""`client.gates`: comparing two jobs, baselines and gates."""

from collections.abc import Iterator
from decimal import Decimal

from orchestrator.comparing.views import Comparison
from orchestrator.gates.spec import DEFAULT_BASELINE
from orchestrator.gates.views import Baseline, Gate, Rerun
from orchestrator.shapes import Page
from orchestrator.text import mend
from trialyard.section import Section, path_of, query_of


class Gates(Section):
    def compare(
        self,
        job_id: str,
        baseline_id: str,
        *,
        shared_cases: bool = False,
        revision: int | None = None,
        baseline_revision: int | None = None,
    ) -> Comparison:
        """What a job gained and lost against a baseline. Both must have ended."""
        params = query_of(shared_cases=shared_cases, revision=revision, baseline_revision=baseline_revision)
        return self._fetch(Comparison, "GET", path_of("jobs", job_id, "compare", baseline_id), params=params)

    def get(self, job_id: str, *, revision: int | None = None) -> Gate:
        """The gate of a job that has ended."""
        return self._fetch(Gate, "GET", path_of("jobs", job_id, "gate"), params=query_of(revision=revision))

    def markdown(self, job_id: str, *, revision: int | None = None, public_url: str | None = None) -> str:
        return self._document("markdown", job_id, revision, public_url).decode()

    def junit(self, job_id: str, *, revision: int | None = None, public_url: str | None = None) -> bytes:
        return self._document("junit", job_id, revision, public_url)

    def override(self, job_id: str, rule: str, reason: str, *, revision: int | None = None) -> Gate:
        """With `revision`, refused if the job has moved on from it."""
        body = {"rule": mend(rule), "reason": mend(reason), "revision": revision}
        return self._fetch(Gate, "POST", path_of("jobs", job_id, "gate", "overrides"), json=body)

    def rerun(
        self, job_id: str, *, trials: int | None = None, budget_usd: Decimal | str | None = None
    ) -> Rerun:
        """Start the two jobs that try unconfirmed inventions afresh. The gate counts them once they end."""
        given = {"trials": trials, "budget_usd": None if budget_usd is None else mend(str(budget_usd))}
        body = {name: value for name, value in given.items() if value is not None}
        return self._fetch(Rerun, "POST", path_of("jobs", job_id, "gate", "rerun"), json=body)

    def promote(self, job_id: str, name: str = DEFAULT_BASELINE) -> Baseline:
        return self._fetch(Baseline, "POST", path_of("jobs", job_id, "promote"), json={"name": mend(name)})

    def baselines(self, *, test_set: str | None = None, history: bool = False) -> Iterator[Baseline]:
        """Newest first."""
        return self._items(Page[Baseline], path_of("baselines"), test_set=test_set, history=str(history))

    def _document(self, form: str, job_id: str, revision: int | None, public_url: str | None) -> bytes:
        public_url = public_url or self._client.teams.whoami().public_url or self._client.url
        params = query_of(revision=revision, public_url=public_url)
        return self._bytes("GET", path_of("jobs", job_id, "gate", form), params=params)
