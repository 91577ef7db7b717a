"""Which cases of two jobs may be set side by side."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from orchestrator.errors import BadInputError
from orchestrator.jobs.views import StepModel
from orchestrator.pipelines.steps import GRADING_STEPS
from orchestrator.results.cases import CaseResult, Results
from orchestrator.statistics.shuffling import Pair
from orchestrator.versions.views import VersionRef


class IncomparableError(BadInputError):
    pass


class Matched(NamedTuple):
    baseline: CaseResult
    candidate: CaseResult

    @property
    def held_out(self) -> bool:
        return self.baseline.holdout or self.candidate.holdout


class Grading(NamedTuple):
    """What a job's grades depend on, which is known before it runs."""

    test_set: VersionRef
    models: Mapping[str, StepModel]
    fingerprints: Mapping[str, str]

    @classmethod
    def of(cls, results: Results) -> "Grading":
        fingerprints = {case.id: case.fingerprint for case in results.cases.values()}
        return cls(results.totals.graded_against, results.totals.plan.models, fingerprints)


def match(baseline: Results, candidate: Results, *, shared_cases: bool) -> list[Matched]:
    shared = comparable(Grading.of(baseline), Grading.of(candidate), shared_cases=shared_cases)
    return [Matched(baseline.cases[case_id], candidate.cases[case_id]) for case_id in shared]


def tallies(matched: Iterable[Matched]) -> Counter[Pair]:
    counts = Counter((before.tally, after.tally) for before, after in matched)
    return Counter({Pair(*pair): count for pair, count in counts.items()})


def comparable(baseline: Grading, candidate: Grading, *, shared_cases: bool) -> list[str]:
    """The ids of the cases to compare."""
    _require_same_graders(baseline.models, candidate.models)
    before, after = baseline.fingerprints, candidate.fingerprints
    shared = [case_id for case_id, fingerprint in after.items() if before.get(case_id) == fingerprint]
    if baseline.test_set.hash != candidate.test_set.hash:
        why = f"the baseline was graded against {baseline.test_set}, and the candidate {candidate.test_set}"
    elif not len(shared) == len(before) == len(after):
        why = f"the jobs run different cases of {candidate.test_set}"
    else:
        return shared
    if not shared:
        raise IncomparableError.at(f"{why}, and they share no case with the same input and grading")
    if not shared_cases:
        raise IncomparableError.at(
            f"{why}; ask for `shared_cases` to compare only the {len(shared):,} that they share unchanged"
        )
    return shared


def _require_same_graders(baseline: Mapping[str, StepModel], candidate: Mapping[str, StepModel]) -> None:
    for step in sorted(GRADING_STEPS & baseline.keys() & candidate.keys()):
        before, after = baseline[step], candidate[step]
        # A recording does not say which model it was made with.
        same = before.settings.as_given() == after.settings.as_given()
        if not same and not (before.recording or after.recording):
            models = sorted({before.settings.model, after.settings.model})
            how = " and ".join(models) if len(models) > 1 else f"{models[0]} with different settings"
            raise IncomparableError.at(
                f"the jobs are graded by {how}; give both the same `models.{step}`, or grade one again"
            )
