"""The rules against a baseline, which share one 5% chance of a false alarm. See docs/gates.md."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from orchestrator.comparing import wording
from orchestrator.comparing.fields import Cell, Name, inventions, risen
from orchestrator.comparing.figures import paired_rate, sensitivity
from orchestrator.comparing.pairing import Matched, tallies
from orchestrator.gates.limits import MOST_NAMED
from orchestrator.gates.spec import GatePlan
from orchestrator.gates.views import RuleResult
from orchestrator.statistics import hotspots, paired
from orchestrator.statistics.shuffling import Pair, shuffle_test

RERUN_LEVEL = 0.005
FIELD_LEVEL = 0.03
"""The most that single fields may take. Four inventions in four trials, against none, take 1/70 of it."""
DROP_LEVEL = paired.ALPHA / 2
"""At most this, so that no gate finds a drop where a comparison finds no difference."""
_DROP_SHARE = 0.8
_MOST_DESCRIBED = 3


class NewInvention(NamedTuple):
    cell: Cell
    confirmed_by: Literal["test", "rerun"] | None


class Regressions(NamedTuple):
    rules: list[RuleResult]
    new_inventions: list[NewInvention]
    """Those confirmed come first."""


def regressions(gate: GatePlan, matched: Sequence[Matched], rerun: Sequence[Matched] = ()) -> Regressions:
    """The levels depend only on each case's trials with both jobs pooled, so each test stays exact."""
    cells = inventions(matched)
    tested = gate.grades_fields and gate.rules.invention_rule != "allow"
    single = _threshold(cells, FIELD_LEVEL if tested else 0)
    left = paired.ALPHA - single.spent - RERUN_LEVEL * tested
    drops = gate.rules.drops
    drop_level = min(DROP_LEVEL, left * _DROP_SHARE) if drops else 0
    pairs = tallies(matched)
    rules = [_no_drop(pairs, k, drop_level / len(drops)) for k in drops]
    suspects = risen(cells)
    repeated = _repeated(suspects, rerun)
    new = [
        NewInvention(
            cell,
            "test"
            if hotspots.p_rise(cell.pair) <= single.p_value
            else "rerun"
            if _key(cell) in repeated
            else None,
        )
        for cell in suspects
    ]
    new.sort(key=lambda one: one.confirmed_by is None)
    if tested:
        rules.append(_inventions(cells, new, left - drop_level, zero=gate.rules.invention_rule == "zero"))
    return Regressions(rules, new)


def _no_drop(pairs: paired.Pairs, k: int, level: float) -> RuleResult:
    rule = f"no_drop.{k}"
    if (found := paired.difference(pairs, k)) is None:
        detail = f"No case has enough graded trials in both jobs for pass^{k}."
        return RuleResult(rule=rule, status="unmeasured", detail=detail)
    dropped = found.p_drop <= level and found.value < 0
    detail = f"{wording.movement(k, paired_rate(found, found.cases))}."
    if found.value < 0 and 0.5**found.cases > level:
        detail += f" Of {found.cases} cases, not even a fall of every one would be significant; set a floor."
        return RuleResult(rule=rule, status="unmeasured", detail=detail, value=found.value)
    if found.value < 0:
        detail += f" For a drop, {wording.chance(found.p_drop)}; the rule fails at {level:.3g}."
    if k == 1 and not dropped and found.value <= 0 and (limits := sensitivity(pairs, found.value)):
        detail += f" {wording.limits(limits)}"
    return RuleResult(
        rule=rule,
        status="failed" if dropped else "passed",
        detail=detail,
        value=found.value,
        p_value=found.p_drop,
        level=level,
    )


def _inventions(
    cells: Sequence[Cell], new: Sequence[NewInvention], level: float, *, zero: bool
) -> RuleResult:
    by_case: dict[str, Cell] = {}
    for cell in cells:
        so_far = by_case.get(cell.case.candidate.id, cell)
        by_case[cell.case.candidate.id] = cell._replace(
            baseline=so_far.baseline | cell.baseline, candidate=so_far.candidate | cell.candidate
        )
    pairs: Counter[Pair] = Counter(cell.pair for cell in by_case.values())
    p_value = shuffle_test(pairs, lambda pair: pair.candidate.passed).upper
    blocking = [one.cell for one in new if one.confirmed_by or (zero and not one.cell.baseline)]
    sentences = []
    if p_value <= level:
        sentences.append(f"More trials have an invention than in the baseline ({wording.chance(p_value)}).")
        blocking = blocking or [one.cell for one in new]
    if blocking:
        sentences.append(f"Invented: {describe(blocking)}.")
    elif new:
        sentences.append(f"New, but not confirmed: {describe([one.cell for one in new])}.")
    shown = dict.fromkeys(cell.case.candidate.id for cell in blocking if not cell.case.held_out)
    return RuleResult(
        rule="inventions",
        status="failed" if blocking else "passed",
        detail=" ".join(sentences) or "No new inventions.",
        value=len(new),
        p_value=p_value,
        level=level,
        case_ids=list(shown)[:MOST_NAMED],
    )


def describe(cells: Sequence[Cell]) -> str:
    parts = []
    for cell in [cell for cell in cells if not cell.case.held_out][:_MOST_DESCRIBED]:
        seen = cell.view()
        before = f", against {seen.baseline.count} of {seen.baseline.of}" if seen.baseline.of else ""
        after = f"{seen.candidate.count} of {seen.candidate.of} trials"
        parts.append(f"{seen.label} in case {seen.case_id} ({after}{before})")
    if rest := len(cells) - len(parts):
        parts.append(f"{rest:,} more" if parts else f"{rest:,} in held-out cases")
    return "; ".join(parts)


def _threshold(cells: Iterable[Cell], level: float) -> hotspots.Threshold:
    # Fields that a case invents in the very same trials stand or fall together, so they are one test.
    distinct = {(cell.case.candidate.id, cell.baseline, cell.candidate): cell.pair for cell in cells}
    return hotspots.threshold(distinct.values(), level)


def _repeated(suspects: Sequence[Cell], rerun: Sequence[Matched]) -> set[tuple[str, Name]]:
    """Judged on the fresh trials alone: the first ones picked these fields, so they would flatter them."""
    keys = set(map(_key, suspects))
    cells = [cell for cell in inventions(rerun) if _key(cell) in keys]
    bar = _threshold(cells, RERUN_LEVEL).p_value
    return {_key(cell) for cell in cells if hotspots.p_rise(cell.pair) <= bar}


def _key(cell: Cell) -> tuple[str, Name]:
    return cell.case.candidate.id, cell.name
