"""The client's methods for choosing a model per step."""

import time
import uuid
from collections.abc import Iterator

from orchestrator.choosing.spec import ComparisonSpec
from orchestrator.choosing.views import ComparisonDryRun, ComparisonSummary, StepComparison
from orchestrator.shapes import Page
from trialyard.section import Section, body_of, path_of

__all__ = ["ComparisonSpec", "Comparisons"]

_SECONDS_BETWEEN_LOOKS = 0.5


class Comparisons(Section):
    def dry_run(self, spec: ComparisonSpec) -> ComparisonDryRun:
        """Check a comparison and estimate its cost, without starting it."""
        return self._fetch(ComparisonDryRun, "POST", path_of("comparisons", "dry-run"), json=body_of(spec))

    def start(self, spec: ComparisonSpec, *, idempotency_key: str | None = None) -> StepComparison:
        """The same key always gives the same comparison, so a lost reply cannot start a second."""
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        return self._fetch(
            StepComparison, "POST", path_of("comparisons"), json=body_of(spec), headers=headers
        )

    def list(self) -> Iterator[ComparisonSummary]:
        """Newest first."""
        return self._items(Page[ComparisonSummary], path_of("comparisons"))

    def get(self, comparison_id: str) -> StepComparison:
        return self._fetch(StepComparison, "GET", path_of("comparisons", comparison_id))

    def watch(self, comparison_id: str) -> Iterator[StepComparison]:
        """The comparison as it progresses. The last one has ended."""
        while (comparison := self.get(comparison_id)).active:
            yield comparison
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        yield comparison

    def wait(self, comparison_id: str) -> StepComparison:
        """The comparison once it has ended."""
        return next(comparison for comparison in self.watch(comparison_id) if not comparison.active)

    def cancel(self, comparison_id: str) -> StepComparison:
        return self._fetch(StepComparison, "POST", path_of("comparisons", comparison_id, "cancel"))

    def chart(self, comparison_id: str, step: str) -> bytes:
        """A step's accuracy against cost, as SVG."""
        return self._bytes("GET", path_of("comparisons", comparison_id, "charts", step))
