"""What a drift alert says: how much, since when, where, and what changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean

from orchestrator.alerts.views import CaseShift, Explanation, Shift
from orchestrator.drift.changes import changes_between
from orchestrator.drift.records import Column, Record, case_id_of, means_by_case
from orchestrator.statistics.drift import JOB, Detectors, Kind

_CASES_LISTED = 20
# A slow decline can have begun a little before the CUSUM left zero.
_SLOW_LOOKBACK = 3


@dataclass(frozen=True)
class PastNight:
    job_id: str
    finished_at: datetime
    record: Record


@dataclass(frozen=True)
class Spell:
    """The nights around an alert. Lists are newest first, and never empty."""

    before: Sequence[PastNight]
    began_at: datetime
    raised: PastNight
    latest: Sequence[PastNight]
    nights: int


def explain(kind: Kind, detectors: Detectors, spell: Spell) -> tuple[Explanation, str | None]:
    """With the step that is the likely cause."""
    alarms = [track.alarm for track in detectors.alarms.values() if track.alarm]
    track = detectors.tracks[JOB]
    usual = {case: past.total / past.trials for case, past in track.baseline.items()}
    lately = _by_case(spell.latest, lambda record: record.figures[kind].get(JOB))
    steps = _growth(spell, lambda record: {k: v for k, v in record.figures[kind].items() if k != JOB})
    blamed = list(_growth(spell, lambda record: record.first_wrong)) if kind == "drift" else []
    # The steps after a broken one go wrong too, so the cause is where trials first went wrong.
    order = [step for step in dict.fromkeys([*blamed[:1], *steps]) if step in steps]
    overall = _shift(usual, lately)
    slow = bool(alarms) and all(alarm.detector == "slow" for alarm in alarms)
    earlier = spell.before[min(_SLOW_LOOKBACK * slow, len(spell.before) - 1) :]
    explanation = Explanation(
        detector="slow" if slow else "sudden" if alarms else "case",
        overall=overall and _shown(kind, overall),
        since=spell.began_at,
        nights=spell.nights,
        steps={step: _shown(kind, steps[step]) for step in order},
        cases=_cases(kind, detectors, usual, lately, spell.latest[0].record),
        categories=_growth(spell, lambda record: record.categories) if kind == "drift" else {},
        changes=changes_between([night.record for night in earlier], spell.raised.record),
        baseline_job_id=spell.before[0].job_id,
        comparison=_comparison(spell.latest[0], spell.before[0]),
    )
    alarmed = [step for step in order if step in detectors.alarms]
    suspects = [*blamed, *order] if JOB in detectors.alarms or not alarmed else alarmed
    return explanation, next(iter(suspects), None)


def _comparison(night: PastNight, baseline: PastNight) -> str:
    edited = set(night.record.cases) != set(baseline.record.cases)
    return f"/v1/jobs/{night.job_id}/compare/{baseline.job_id}" + "?shared_cases=true" * edited


def _cases(
    kind: Kind, detectors: Detectors, usual: dict[str, float], lately: dict[str, float], tonight: Record
) -> list[CaseShift]:
    for case in detectors.broken:
        usual = usual | {case: detectors.streaks[case].failures / detectors.streaks[case].trials}
    suspects = tonight.cases if detectors.alarms else detectors.broken
    worse = [case for case in suspects if case in usual and lately.get(case, 0) > usual[case]]
    worse.sort(key=lambda case: (case not in detectors.broken, usual[case] - lately[case]))
    return [
        CaseShift(
            **dict(_shown(kind, Shift(before=usual[case], after=lately[case]))),
            case_id=case_id_of(case),
            holdout=case in tonight.held_out,
        )
        for case in worse[:_CASES_LISTED]
    ]


def _growth(spell: Spell, columns: Callable[[Record], dict[str, Column]]) -> dict[str, Shift]:
    """Those that grew, the largest growth first. A night without a column had none of it."""
    shifts = {}
    for name in dict.fromkeys(name for night in spell.latest for name in columns(night.record)):

        def column(record: Record, name: str = name) -> Column:
            graded = record.figures["drift"][JOB]
            return columns(record).get(name) or [count and count._replace(total=0) for count in graded]

        shift = _shift(_by_case(spell.before, column), _by_case(spell.latest, column))
        if shift and shift.after > shift.before:
            shifts[name] = shift
    return dict(sorted(shifts.items(), key=lambda item: item[1].before - item[1].after))


def _by_case(nights: Sequence[PastNight], column: Callable[[Record], Column | None]) -> dict[str, float]:
    return means_by_case(night.record.sample(found) for night in nights if (found := column(night.record)))


def _shift(before: dict[str, float], after: dict[str, float]) -> Shift | None:
    if not (common := before.keys() & after.keys()):
        return None
    was, now = (round(fmean(means[case] for case in common), 9) for means in (before, after))
    return Shift(before=was, after=now)


def _shown(kind: Kind, shift: Shift) -> Shift:
    """The detectors count failures, and people read pass rates."""
    if kind != "drift":
        return shift
    return Shift(before=round(1 - shift.before, 9), after=round(1 - shift.after, 9))
