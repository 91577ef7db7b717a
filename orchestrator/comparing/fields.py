"""How each field of each case fared in two jobs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from orchestrator.comparing.pairing import Matched
from orchestrator.comparing.views import MOST_LISTED, Counts, FieldChange, FieldChanges, FieldTotal, Share
from orchestrator.results.cases import BAD_QUOTE, CaseResult, Fault
from orchestrator.statistics.passes import Tally
from orchestrator.statistics.shuffling import Pair

INVENTED = "invented"
KINDS = ("wrong", "missing", "guessed", INVENTED, BAD_QUOTE)
_FAULTS, _MARKED = attrgetter("faults"), attrgetter("marked")

Name = tuple[str | None, str]
"""A step and a field."""


class Cell(NamedTuple):
    """One field of one case. A bit is set for each trial, by index, that had a fault in it."""

    case: Matched
    name: Name
    baseline: int
    candidate: int
    baseline_trials: int
    candidate_trials: int

    @property
    def pair(self) -> Pair:
        return Pair(
            Tally(self.baseline_trials, self.baseline.bit_count()),
            Tally(self.candidate_trials, self.candidate.bit_count()),
        )

    @property
    def rise(self) -> float:
        before = self.baseline.bit_count() / self.baseline_trials if self.baseline else 0
        return self.candidate.bit_count() / self.candidate_trials - before

    def view(self) -> FieldChange:
        faults = (fault for side in self.case for outcome in side.graded for fault in outcome.faults)
        return FieldChange(
            case_id=self.case.candidate.id,
            step=self.name[0],
            field=self.name[1],
            kinds=sorted({fault.kind for fault in faults if fault[:2] == self.name}),
            baseline=Share(count=self.baseline.bit_count(), of=self.baseline_trials),
            candidate=Share(count=self.candidate.bit_count(), of=self.candidate_trials),
        )


def inventions(matched: Iterable[Matched]) -> list[Cell]:
    """The fields that either job invented, out of all the graded trials."""
    cells = []
    for case in matched:
        if after := case.candidate.tally.graded:
            cells += _cells(case, INVENTED, case.baseline.tally.graded, after)
    return cells


def risen(cells: Iterable[Cell]) -> list[Cell]:
    """The greatest rise first."""
    return sorted((cell for cell in cells if cell.rise > 0), key=lambda cell: -cell.rise)


def field_changes(matched: Sequence[Matched], *, sees_held_out: bool) -> FieldChanges:
    def listed(cells: Iterable[Cell]) -> list[FieldChange]:
        shown = (cell for cell in cells if sees_held_out or not cell.case.held_out)
        return [cell.view() for cell in islice(shown, MOST_LISTED)]

    faulty = [case for case in matched if _has_faults(case)]
    changes = [(cell.rise, cell) for cell in _faulty(faulty)]
    changes.sort(key=lambda change: -abs(change[0]))
    lost = [cell for rise, cell in changes if rise > 0]
    gained = [cell for rise, cell in changes if rise < 0]
    cases_lost, cases_gained = Counter(cell.name for cell in lost), Counter(cell.name for cell in gained)
    before, after = _count(case.baseline for case in faulty), _count(case.candidate for case in faulty)
    by_field: defaultdict[Name, dict[str, Counts]] = defaultdict(dict)
    for fault in sorted(before | after, key=lambda fault: (fault.step or "", fault.field, fault.kind)):
        by_field[fault[:2]][fault.kind] = Counts(baseline=before[fault], candidate=after[fault])
    totals = [
        FieldTotal(
            step=name[0],
            field=name[1],
            faults=faults,
            cases_gained=cases_gained[name],
            cases_lost=cases_lost[name],
        )
        for name, faults in by_field.items()
    ]
    shows_fields = sees_held_out or not any(case.held_out for case in matched)
    return FieldChanges(
        faults={
            kind: Counts(baseline=_in_output(before, kind), candidate=_in_output(after, kind))
            for kind in KINDS
        },
        by_field=totals[:MOST_LISTED] if shows_fields else [],
        gained=listed(gained),
        lost=listed(lost),
        new_inventions=listed(risen(inventions(faulty))),
    )


def _has_faults(case: Matched) -> bool:
    return any(map(_FAULTS, filter(None, case.baseline.trials + case.candidate.trials)))


def _faulty(matched: Iterable[Matched]) -> Iterator[Cell]:
    """Out of the trials whose fields were graded: one that crashed has not mended its fields."""
    for case in matched:
        before = sum(map(_MARKED, case.baseline.graded))
        after = sum(map(_MARKED, case.candidate.graded))
        if before and after:
            yield from _cells(case, None, before, after)


def _cells(case: Matched, kind: str | None, baseline_trials: int, candidate_trials: int) -> list[Cell]:
    before, after = _bits(case.baseline, kind), _bits(case.candidate, kind)
    return [
        Cell(case, name, before.get(name, 0), after.get(name, 0), baseline_trials, candidate_trials)
        for name in before | after
    ]


def _bits(case: CaseResult, kind: str | None) -> dict[Name, int]:
    found: dict[Name, int] = {}
    for index, outcome in enumerate(case.trials):
        for fault in outcome.faults if outcome else ():
            if kind is None or fault.kind == kind:
                name = fault[:2]
                found[name] = found.get(name, 0) | 1 << index
    return found


def _count(cases: Iterable[CaseResult]) -> Counter[Fault]:
    return Counter(fault for case in cases for outcome in case.graded for fault in outcome.faults)


def _in_output(faults: Counter[Fault], kind: str) -> int:
    return sum(count for fault, count in faults.items() if fault.step is None and fault.kind == kind)
