"""What is kept of a complete night, so that a schedule's history outlives its transcripts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from orchestrator.shapes import Value
from orchestrator.statistics.drift import Kind
from orchestrator.statistics.drift_scores import Count
from orchestrator.statistics.drift_tracks import Sample

Column = list[Count | None]
"""One figure, in the order of a record's cases. None where it could not be measured."""


class Fact(Value):
    """One part of how a job was run."""

    what: str
    step: str | None = None
    value: str


class Served(Value):
    """What the replies of one step said of the model that wrote them."""

    asked_for: str
    models: list[str]
    fingerprints: list[str]


class Record(Value):
    cases: list[str]
    """As `case_key` gives them."""
    held_out: list[str]
    figures: dict[Kind, dict[str, Column]]
    """For the job, and by step."""
    first_wrong: dict[str, Column]
    """The failures by the first step that went wrong."""
    categories: dict[str, Column]
    facts: list[Fact]
    served: dict[str, Served]

    def sample(self, column: Column) -> Sample:
        return {case: count for case, count in zip(self.cases, column, strict=True) if count}


def case_key(case_id: str, fingerprint: str) -> str:
    """A case whose input or grading is edited is a new case."""
    return f"{fingerprint} {case_id}"


def case_id_of(key: str) -> str:
    return key.partition(" ")[2]


def means_by_case(samples: Iterable[Sample]) -> dict[str, float]:
    counts: dict[str, list[Count]] = defaultdict(list)
    for sample in samples:
        for case, count in sample.items():
            counts[case].append(count)
    return {case: _mean(each) for case, each in counts.items()}


def _mean(counts: Sequence[Count]) -> float:
    return sum(count.total for count in counts) / sum(count.trials for count in counts)
