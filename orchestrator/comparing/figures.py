"""A comparison's figures, from two jobs' results. Nothing here reads the database."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice

from orchestrator.comparing import wording
from orchestrator.comparing.fields import field_changes
from orchestrator.comparing.pairing import Matched, match, tallies
from orchestrator.comparing.views import (
    MOST_LISTED,
    CaseChange,
    CaseChanges,
    Comparison,
    Counts,
    PairedRate,
    Sensitivity,
    SetupChange,
    Share,
    Side,
    StepChange,
    StepSide,
)
from orchestrator.results.cases import CaseResult, Results, Totals
from orchestrator.statistics import paired

_USUAL_TARGET = 0.05
_MOST_TRIALS = 1000


def figures(
    baseline: Results,
    candidate: Results,
    setup: list[SetupChange],
    *,
    shared_cases: bool,
    sees_held_out: bool,
) -> Comparison:
    matched = match(baseline, candidate, shared_cases=shared_cases)
    pairs = tallies(matched)
    deepest = min(baseline.totals.plan.trials, candidate.totals.plan.trials)
    rates = {
        k: paired_rate(found, len(matched))
        for k in sorted({1, deepest})
        if (found := paired.difference(pairs, k))
    }
    significant = 1 in rates and rates[1].p_value <= paired.ALPHA
    limits = sensitivity(pairs, rates[1].difference) if rates else None
    # A case that one job never graded would count against the other.
    both = [case for case in matched if case.baseline.tally.graded and case.candidate.tally.graded]
    before = [outcome for case in both for outcome in case.baseline.graded if not outcome.passed]
    after = [outcome for case in both for outcome in case.candidate.graded if not outcome.passed]
    sides = (
        _side(baseline.totals, [case.baseline for case in matched], [case.baseline for case in both]),
        _side(candidate.totals, [case.candidate for case in matched], [case.candidate for case in both]),
    )
    return Comparison(
        baseline=sides[0],
        candidate=sides[1],
        significant=significant,
        summary=_summary(rates.get(1), significant, limits),
        pass_hat_k=rates,
        sensitivity=limits,
        cases=case_changes(both, sees_held_out=sees_held_out),
        fields=field_changes(both, sees_held_out=sees_held_out),
        failures=_counts(
            (one.category or "other" for one in before), (one.category or "other" for one in after)
        ),
        failed_steps=_counts((one.failed_step for one in before), (one.failed_step for one in after)),
        steps={
            step: StepChange(baseline=_step(baseline.totals, step), candidate=_step(candidate.totals, step))
            for step in baseline.totals.steps | candidate.totals.steps
        },
        setup=setup,
        notes=_notes(baseline, candidate, sides, len(matched), len(both)),
    )


def paired_rate(found: paired.Difference, cases: int) -> PairedRate:
    return PairedRate(**found._asdict(), difference=found.value, left_out=cases - found.cases)


def sensitivity(pairs: paired.Pairs, seen: float) -> Sensitivity | None:
    """The difference to settle is the one seen, unless that is too small to be worth the trials."""
    detectable = paired.detectable(pairs)
    target = max(abs(seen), min(_USUAL_TARGET, (detectable or 1) / 2))
    if (needed := paired.needed(pairs, target)) is None:
        return None
    trials = needed.trials if needed.trials and needed.trials <= _MOST_TRIALS else None
    return Sensitivity(detectable=detectable, target=target, cases_needed=needed.cases, trials_needed=trials)


def case_changes(matched: Sequence[Matched], *, sees_held_out: bool) -> CaseChanges:
    moved, unchanged = [], 0
    for case in matched:
        before, after = case.baseline.tally, case.candidate.tally
        if ahead := after.passed * before.graded - before.passed * after.graded:
            moved.append((ahead / before.graded / after.graded, case))
        elif before.graded and after.graded:
            unchanged += 1
    moved.sort(key=lambda item: -abs(item[0]))
    hidden = [change for change, case in moved if case.held_out and not sees_held_out]
    gained = [case for change, case in moved if change > 0 and (sees_held_out or not case.held_out)]
    lost = [case for change, case in moved if change < 0 and (sees_held_out or not case.held_out)]
    return CaseChanges(
        gained=[case.candidate.id for case in gained],
        lost=[case.candidate.id for case in lost],
        unchanged=unchanged,
        held_out_gained=sum(change > 0 for change in hidden),
        held_out_lost=sum(change < 0 for change in hidden),
        details=[
            CaseChange(case_id=after.id, baseline=passes(before), candidate=passes(after))
            for before, after in chain(islice(lost, MOST_LISTED), islice(gained, MOST_LISTED))
        ],
    )


def passes(case: CaseResult) -> Share:
    return Share(count=case.tally.passed, of=case.tally.graded)


def _summary(rate: PairedRate | None, significant: bool, limits: Sensitivity | None) -> str:
    if rate is None or limits is None:
        return "Nothing to compare: no case was graded in both jobs."
    change = f"{wording.movement(1, rate)}, {wording.chance(rate.p_value)}."
    if significant:
        return f"The candidate is {'better' if rate.difference > 0 else 'worse'}: {change}"
    return f"No difference found: {change} {wording.limits(limits)}"


def _counts(baseline: Iterable[str | None], candidate: Iterable[str | None]) -> dict[str, Counts]:
    before, after = Counter(filter(None, baseline)), Counter(filter(None, candidate))
    names = sorted(before | after, key=lambda name: (before[name] - after[name], name))
    return {name: Counts(baseline=before[name], candidate=after[name]) for name in names}


def _side(totals: Totals, matched: Sequence[CaseResult], compared: Sequence[CaseResult]) -> Side:
    return Side(
        job_id=totals.job_id,
        revision=totals.revision,
        complete=totals.complete,
        graded=sum(case.tally.graded for case in compared),
        ungraded=len(matched) * totals.plan.trials - sum(case.tally.graded for case in matched),
        cost_per_trial_usd=totals.per_trial(),
        p95_seconds=totals.p95_seconds,
    )


def _step(totals: Totals, name: str) -> StepSide | None:
    if (step := totals.steps.get(name)) is None:
        return None
    model = totals.plan.models.get(name)
    return StepSide(
        model=model.settings.model if model else None,
        calls=step.calls,
        cost_per_trial_usd=totals.per_trial(name),
        p50_ms=step.p50_ms,
        p95_ms=step.p95_ms,
    )


def _notes(
    baseline: Results, candidate: Results, sides: Sequence[Side], matched: int, graded: int
) -> list[str]:
    notes = [
        f"Job {side.job_id} is incomplete: {side.ungraded:,} trials of these cases were not graded."
        for side in sides
        if not side.complete
    ]
    if matched < max(len(baseline.cases), len(candidate.cases)):
        notes.append(
            f"Only the {matched:,} cases that the jobs share unchanged are compared, of the baseline's "
            f"{len(baseline.cases):,} and the candidate's {len(candidate.cases):,}. "
            "Cost and latency are those of the whole jobs."
        )
    if graded < matched:
        notes.append(f"Cases left out because one job has no graded trial of them: {matched - graded:,}.")
    if sides[0].graded != sides[1].graded:
        notes.append(
            f"Counts of failures and faults are out of {sides[0].graded:,} graded trials for the baseline, "
            f"and {sides[1].graded:,} for the candidate."
        )
    return notes
