"""A suite run with the full policy and with one sentence, as the API and the client show it."""

from pydantic import computed_field

from orchestrator.comparing.views import Comparison, PairedRate
from orchestrator.jobs.views import Job
from orchestrator.shapes import Value
from orchestrator.testsets.cases import Party


class JobPair(Value):
    """They draw on one budget."""

    full_policy: Job
    one_sentence: Job


class PairedActions(Value):
    """The share of required actions completed in two jobs, as a mean over the cases that require any."""

    all: PairedRate | None
    by: dict[Party, PairedRate]


class Discrimination(Value):
    """The job with one sentence is the baseline, and the one with the full policy the candidate."""

    comparison: Comparison
    actions: PairedActions

    @computed_field  # type: ignore[prop-decorator]
    @property
    def complete(self) -> bool:
        return self.comparison.baseline.complete and self.comparison.candidate.complete

    @computed_field  # type: ignore[prop-decorator]
    @property
    def discriminates(self) -> bool:
        """By pass^1 alone, since a verdict that either of two tests could give would be wrong more often."""
        return self.complete and self.comparison.significant and self.comparison.pass_hat_k[1].difference > 0
